#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include <madbind/inspect/checks.hpp>
#include <madbind/text.hpp>

#include "tools/cli/json.hpp"
#include "tools/cli/node_names.hpp"
#include "tools/cli/record_text.hpp"
#include "tools/cli/walking.hpp"
#include "tools/commands/discover/formats.hpp"
#include "tools/commands/discover/subnets.hpp"
#include "tools/commands/subcommands.hpp"

namespace madbind::tools {
namespace {

using inspect::cable;
using inspect::difference;
using inspect::gap;
using inspect::snapshot;

struct discover_arguments : walk_arguments {
  bool json = false;
  bool dot = false;
  std::string expected;
};

std::string rate_text(const cable& link) { return link.rate ? to_string(*link.rate) : "unknown"; }

template <class... Parts>
std::vector<cell> one_row(Parts... parts) {
  std::vector<cell> row;
  (row.insert(row.end(), parts.begin(), parts.end()), ...);
  return row;
}

void print_json(const snapshot& fabric) {
  constexpr auto node_columns =
      json_columns("node_guid", "type", "description", "ports", "lid", "system_image_guid", "vendor_id", "device_id");
  constexpr auto link_columns =
      json_columns("from_guid", "from_description", "from_port", "to_guid", "to_description", "to_port",
                   "from_port_guid", "from_lid", "to_port_guid", "to_lid", "rate", "rate_gbps");
  constexpr auto gap_columns = json_columns("node_guid", "description", "port", "beyond", "cause");

  json_document out;
  out.value("vantage",
            fabric.vantage.node == inspect::no_node ? cell{} : shown(fabric.nodes[fabric.vantage.node].guid));
  out.array("nodes", node_columns, fabric.nodes.size(), [&](std::size_t index) -> std::vector<cell> {
    const snapshot::node& node = fabric.nodes[index];
    const auto addressed =
        std::ranges::find_if(node.ports, [](const snapshot::port& end) { return end.guid != guid{}; });
    return {shown(node.guid),
            shown(node.type),
            node.description,
            shown(node.port_count()),
            shown(addressed == node.ports.end() ? lid{} : addressed->lid),
            shown(node.system_guid),
            shown(node.vendor_id),
            shown(node.device_id)};
  });
  const std::vector<cable> cables = cables_of(fabric);
  out.array("links", link_columns, cables.size(), [&](std::size_t index) {
    const cable& link = cables[index];
    const snapshot::port& one = fabric.end_port(link.one);
    const snapshot::port& other = fabric.end_port(link.other);
    return one_row(port_cells(fabric, link.one), port_cells(fabric, link.other),
                   std::vector<cell>{shown(one.guid), shown(one.lid), shown(other.guid), shown(other.lid),
                                     rate_text(link), link.rate ? gigabits(*link.rate) : 0});
  });
  out.array("problems", gap_columns, fabric.gaps.size(), [&](std::size_t index) {
    const gap& missing = fabric.gaps[index];
    const bool beyond = missing.what == gap::subject::neighbor || missing.what == gap::subject::duplicate_guid;
    return one_row(port_cells(fabric, missing.at), std::vector<cell>{beyond, missing.cause});
  });
  out.finish();
}

std::vector<cell> cable_cells(const snapshot& fabric, const std::optional<cable>& link) {
  if (!link) return std::vector<cell>(7);
  return one_row(port_cells(fabric, link->one), port_cells(fabric, link->other), std::vector<cell>{rate_text(*link)});
}

/// A name that several nodes have tells nothing without the GUID.
class cable_texts {
public:
  explicit cable_texts(const snapshot& fabric) : fabric_{fabric} {
    for (const snapshot::node& node : fabric.nodes) ++uses_[node.description];
  }

  [[nodiscard]] cell of(const std::optional<cable>& link, bool with_guids) const {
    if (!link) return {};
    return fmt::format("{} - {} {}", end_text(link->one, with_guids), end_text(link->other, with_guids),
                       rate_text(*link));
  }

private:
  [[nodiscard]] std::string end_text(inspect::port_ref end, bool with_guid) const {
    const snapshot::node& node = fabric_.nodes[end.node];
    const bool shows_guid = !node.guid_is_invented && (with_guid || uses_.at(node.description) > 1);
    return fmt::format("{}{}[{}]", node.description, shows_guid ? " (" + to_string(node.guid) + ")" : "", end.number);
  }

  const snapshot& fabric_;
  std::map<std::string_view, std::size_t> uses_;
};

/// Returns whether the fabric has every link that was expected.
bool print_differences(const snapshot& expected, const snapshot& found, std::span<const port_info> local, bool json) {
  std::vector<difference> changes = compare(expected, found);
  const std::vector<std::vector<cable>> unwalked =
      take_other_subnets(expected, found, changes, local_ports_down(expected, found, local));
  for (const std::vector<cable>& subnet : unwalked) {
    const cable& link = subnet.front();
    const snapshot::node& example =
        expected.nodes[(expected.nodes[link.one.node].is_switch() ? link.one : link.other).node];
    say(fmt::format("left out another subnet of the file, which this port does not reach: that of {}, with {} link{}",
                    base::quote(example.description), subnet.size(), subnet.size() == 1 ? "" : "s"));
  }
  constexpr auto for_programs =
      json_columns("change", "expected_from_guid", "expected_from_description", "expected_from_port",
                   "expected_to_guid", "expected_to_description", "expected_to_port", "expected_rate", "from_guid",
                   "from_description", "from_port", "to_guid", "to_description", "to_port", "rate");
  constexpr std::array<column, 4> for_people{{{"", "CHANGE"}, {"", "FIRST NODE"}, {"", "EXPECTED"}, {"", "FOUND"}}};
  if (json) {
    print_json_array(for_programs, changes.size(), [&](std::size_t index) {
      const difference& next = changes[index];
      return one_row(std::vector<cell>{std::string{to_string(next.kind)}}, cable_cells(expected, next.expected),
                     cable_cells(found, next.found));
    });
  } else if (changes.empty()) {
    say(!found.gaps.empty() ? "the links that could be read are as expected, but there may be others"
        : unwalked.empty()  ? "every link is as expected"
                            : "in this subnet, every link is as expected");
  } else {
    const cable_texts in_plan{expected};
    const cable_texts in_fabric{found};
    print_table(for_people, changes.size(), [&](std::size_t index) -> std::vector<cell> {
      const difference& next = changes[index];
      const bool is_planned =
          next.expected && (!next.found || !expected.nodes[next.expected->one.node].guid_is_invented);
      const snapshot::node& first =
          is_planned ? expected.nodes[next.expected->one.node] : found.nodes[next.found->one.node];
      const bool with_guids = next.kind == difference::change::replaced ||
                              in_plan.of(next.expected, false) == in_fabric.of(next.found, false);
      const bool differs_in_node = next.kind == difference::change::replaced || next.kind == difference::change::moved;
      return {std::string{to_string(next.kind)}, guid_cell(first),
              in_plan.of(next.expected, with_guids && differs_in_node),
              in_fabric.of(next.found, with_guids && differs_in_node)};
    });
  }
  return std::ranges::none_of(
      changes, [](const difference& next) { return next.expected && next.kind != difference::change::unidentified; });
}

/// A plan with no GUIDs may call a node by its own description, or by its name in the map.
void rename_plan(snapshot& plan, const node_names& names, const snapshot& unnamed) {
  std::multimap<std::string_view, guid> described;
  for (const snapshot::node& node : unnamed.nodes) described.emplace(node.description, node.guid);
  for (snapshot::node& node : plan.nodes) {
    const guid own = node.guid_is_invented ? guid{} : node.guid;
    const guid known = described.count(node.description) == 1 ? described.find(node.description)->second : own;
    node.description = names.name_of(known, node.description);
  }
}

int check_against_plan(discover_arguments given) {
  const node_names names{std::exchange(given.names, {})};
  snapshot plan = inspect::load(given.expected).value();
  std::ranges::for_each(plan.warnings, say);
  if (!plan.gaps.empty()) say(given.expected + " was saved from an incomplete walk, so it may lack links");
  std::optional<local_ports> ports;
  snapshot found = given.saved.empty() ? walk_fabric(ports.emplace(given.port), given, inspect::depth::links)
                                       : walk_or_load(given, inspect::depth::links);
  rename_plan(plan, names, found);
  names.rename(found);
  const bool is_complete = say_gaps(found);
  return print_differences(plan, found, ports ? ports->ports().value() : std::vector<port_info>{}, given.json) &&
                 is_complete
             ? 0
             : 1;
}

int discover(const discover_arguments& given) {
  if (!given.expected.empty()) return check_against_plan(given);
  const snapshot found = walk_or_load(given, inspect::depth::links);
  const bool is_complete = say_gaps(found);
  if (given.json) {
    print_json(found);
  } else if (given.dot) {
    print_text(picture_of(found));
  } else {
    print_topology_file(found);
  }
  return is_complete ? 0 : 1;
}

}  // namespace

void add_discover(command& top) {
  command own = top.add("discover", "Walk the fabric, with or without an SM, and print it as ibnetdiscover does",
                        "madbind discover >good.topo\nmadbind discover --diff good.topo\n"
                        "madbind discover --dot | dot -Tsvg >fabric.svg");
  auto& given = own.performs<discover_arguments>(discover);
  const option json = own.flag("--json", "Print one object; with --diff, one array", given.json);
  const option dot = own.flag("--dot", "Print a picture for Graphviz", given.dot).excludes(json);
  own.text("--diff", "FILE",
           "List the links that differ from this topology or CSV table of cables; exit with 1 if one is not as it says",
           given.expected)
      .excludes(dot);
  add_saved(own, given);
  add_node_name_map(own, given.names);
  add_walk_options(own, given);
}

}  // namespace madbind::tools
