#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "tools/cli/json.hpp"
#include "tools/cli/record_text.hpp"
#include "tools/commands/discover/fabric_diff.hpp"
#include "tools/commands/discover/picture.hpp"
#include "tools/commands/discover/walk.hpp"
#include "tools/commands/subcommands.hpp"
#include "transport/base/environment.hpp"
#include "transport/sim/topology/write.hpp"

namespace madbind::tools {
namespace {

using sim::topology;

struct discover_arguments : walk_arguments {
  bool json = false;
  bool dot = false;
  std::string expected;
};

void print_topology_file(const findings& found) {
  std::string text = sim::file_heading(found.fabric);
  for (const sim::node_index index : found.order) {
    sim::write_record(text, found.fabric, found.fabric.nodes[index]);
    print_text(text);
    text.clear();
  }
}

std::vector<cell> end_cells(const topology& fabric, sim::port_ref port) {
  const topology::node& node = fabric.nodes[port.node];
  return {shown(node.guid), node.description, shown(port.number)};
}

template <class... Parts>
std::vector<cell> one_row(Parts... parts) {
  std::vector<cell> row;
  (row.insert(row.end(), parts.begin(), parts.end()), ...);
  return row;
}

void print_json(const findings& found) {
  const topology& fabric = found.fabric;
  constexpr std::array<column, 8> node_columns{{{"node_guid", ""},
                                                {"type", ""},
                                                {"description", ""},
                                                {"ports", ""},
                                                {"lid", ""},
                                                {"system_image_guid", ""},
                                                {"vendor_id", ""},
                                                {"device_id", ""}}};
  constexpr std::array<column, 12> link_columns{{{"from_guid", ""},
                                                 {"from_description", ""},
                                                 {"from_port", ""},
                                                 {"to_guid", ""},
                                                 {"to_description", ""},
                                                 {"to_port", ""},
                                                 {"from_port_guid", ""},
                                                 {"from_lid", ""},
                                                 {"to_port_guid", ""},
                                                 {"to_lid", ""},
                                                 {"rate", ""},
                                                 {"rate_gbps", ""}}};
  constexpr std::array<column, 5> gap_columns{
      {{"node_guid", ""}, {"description", ""}, {"port", ""}, {"beyond", ""}, {"cause", ""}}};

  json_document out;
  out.value("vantage", shown(fabric.nodes[fabric.vantage.node].guid));
  out.array("nodes", node_columns, found.order.size(), [&](std::size_t index) -> std::vector<cell> {
    const topology::node& node = fabric.nodes[found.order[index]];
    const auto addressed =
        std::ranges::find_if(node.ports, [](const topology::port& end) { return end.guid != guid{}; });
    return {shown(node.guid),
            shown(node.type),
            node.description,
            shown(node.port_count()),
            shown(addressed == node.ports.end() ? lid{} : addressed->lid),
            shown(node.system_guid),
            shown(node.vendor_id),
            shown(node.device_id)};
  });
  const std::vector<cable> cables = cables_of(fabric, found.order);
  out.array("links", link_columns, cables.size(), [&](std::size_t index) {
    const cable& link = cables[index];
    const topology::port& one = fabric.nodes[link.one.node].end_port(link.one.number);
    const topology::port& other = fabric.nodes[link.other.node].end_port(link.other.number);
    return one_row(end_cells(fabric, link.one), end_cells(fabric, link.other),
                   std::vector<cell>{shown(one.guid), shown(one.lid), shown(other.guid), shown(other.lid),
                                     to_string(link.rate), sim::gigabits(link.rate)});
  });
  out.array("problems", gap_columns, found.gaps.size(), [&](std::size_t index) {
    const gap& missing = found.gaps[index];
    return one_row(end_cells(fabric, missing.at), std::vector<cell>{missing.beyond, missing.cause});
  });
  out.finish();
}

std::vector<cell> cable_cells(const topology& fabric, const std::optional<cable>& link) {
  if (!link) return std::vector<cell>(7);
  return one_row(end_cells(fabric, link->one), end_cells(fabric, link->other),
                 std::vector<cell>{to_string(link->rate)});
}

cell cable_text(const topology& fabric, const std::optional<cable>& link) {
  if (!link) return {};
  return fmt::format("{}[{}] - {}[{}] {}", fabric.nodes[link->one.node].description, link->one.number,
                     fabric.nodes[link->other.node].description, link->other.number, to_string(link->rate));
}

/// Returns whether the fabric has every link that was expected.
bool print_differences(const topology& expected, const findings& found, bool json) {
  const std::vector<difference> changes = compare(expected, found.fabric, found.order);
  constexpr std::array<column, 15> for_programs{{{"change", ""},
                                                 {"expected_from_guid", ""},
                                                 {"expected_from_description", ""},
                                                 {"expected_from_port", ""},
                                                 {"expected_to_guid", ""},
                                                 {"expected_to_description", ""},
                                                 {"expected_to_port", ""},
                                                 {"expected_rate", ""},
                                                 {"from_guid", ""},
                                                 {"from_description", ""},
                                                 {"from_port", ""},
                                                 {"to_guid", ""},
                                                 {"to_description", ""},
                                                 {"to_port", ""},
                                                 {"rate", ""}}};
  constexpr std::array<column, 4> for_people{{{"", "CHANGE"}, {"", "FIRST NODE"}, {"", "EXPECTED"}, {"", "FOUND"}}};
  if (json) {
    print_json_array(for_programs, changes.size(), [&](std::size_t index) {
      const difference& next = changes[index];
      return one_row(std::vector<cell>{std::string{next.kind}}, cable_cells(expected, next.expected),
                     cable_cells(found.fabric, next.found));
    });
  } else if (changes.empty()) {
    say("every link is as expected");
  } else {
    print_table(for_people, changes.size(), [&](std::size_t index) -> std::vector<cell> {
      const difference& next = changes[index];
      const guid first =
          next.expected ? expected.nodes[next.expected->one.node].guid : found.fabric.nodes[next.found->one.node].guid;
      return {std::string{next.kind}, shown(first), cable_text(expected, next.expected),
              cable_text(found.fabric, next.found)};
    });
  }
  return std::ranges::none_of(changes, [](const difference& next) { return next.expected.has_value(); });
}

int discover(const discover_arguments& given) {
  std::optional<topology> expected;
  if (!given.expected.empty()) {
    expected = sim::load_topology(given.expected, base::effective_limits({}).value()).value();
    std::ranges::for_each(expected->warnings, say);
  }
  port_arguments with_qp0 = given.port;
  with_qp0.vendor.needs.qp0 = true;
  const findings found = walk(local_ports{with_qp0}, given);
  for (const gap& missing : found.gaps) say(sentence_for(found, missing));
  if (expected) return print_differences(*expected, found, given.json) && found.gaps.empty() ? 0 : 1;
  if (given.json) {
    print_json(found);
  } else if (given.dot) {
    print_text(picture_of(found));
  } else {
    print_topology_file(found);
  }
  return found.gaps.empty() ? 0 : 1;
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
           "List the links that differ from this topology; exit with 1 if one is missing, moved or degraded",
           given.expected)
      .excludes(dot);
  add_walk_options(own, given);
}

}  // namespace madbind::tools
