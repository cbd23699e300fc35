#include <fmt/ranges.h>

#include <algorithm>

#include <madbind/inspect/traffic.hpp>

#include "tools/cli/json.hpp"
#include "tools/cli/node_names.hpp"
#include "tools/cli/record_text.hpp"
#include "tools/cli/walking.hpp"
#include "tools/commands/subcommands.hpp"

namespace madbind::tools {
namespace {

using inspect::partitioning;

struct partitions_arguments : walk_arguments {
  std::string expected;
  bool json = false;
};

std::vector<std::string> keys_as_text(std::span<const pkey> keys) {
  std::vector<std::string> texts;
  for (const pkey key : keys) texts.push_back(std::get<std::string>(shown(key)));
  return texts;
}

std::string_view word_for(const partitioning::mismatch& wrong) {
  if (wrong.is_harmless) return "harmless";
  return wrong.is_leak ? "leak" : "missing";
}

void print_partitions_as_json(const inspect::snapshot& fabric, const partitioning& found) {
  // Each list of ports is two arrays in step.
  const auto row_of = [&fabric](std::vector<cell> row,
                                std::initializer_list<const std::vector<inspect::port_ref>*> lists) {
    for (const std::vector<inspect::port_ref>* ports : lists) {
      std::vector<std::string> guids;
      std::vector<std::string> descriptions;
      for (const inspect::port_ref end : *ports) {
        guids.push_back(to_string(fabric.at(end).guid));
        descriptions.push_back(fabric.nodes[end.node].description);
      }
      row.insert(row.end(), {std::move(guids), std::move(descriptions)});
    }
    return row;
  };
  json_document out;
  out.array("partitions",
            json_columns("pkey", "name", "full", "full_descriptions", "limited", "limited_descriptions", "kept_out",
                         "kept_out_descriptions"),
            found.partitions.size(), [&](std::size_t index) {
              const partitioning::partition& own = found.partitions[index];
              return row_of({shown(own.key), own.name.empty() ? cell{} : own.name},
                            {&own.full, &own.limited, &own.kept_out});
            });
  out.array("groups", json_columns("pkeys", "talks_to", "port_guids", "descriptions"), found.groups.size(),
            [&](std::size_t index) {
              const partitioning::group& own = found.groups[index];
              return row_of(
                  {keys_as_text(own.keys), std::vector<std::uint64_t>(own.talks_to.begin(), own.talks_to.end())},
                  {&own.hosts});
            });
  out.array("mismatches", json_columns("kind", "pkey", "text", "port_guids", "descriptions"), found.mismatches.size(),
            [&](std::size_t index) {
              const partitioning::mismatch& own = found.mismatches[index];
              return row_of({std::string{word_for(own)}, shown(own.key), own.text}, {&own.ports});
            });
  std::vector<std::string> absent(found.absent.size());
  std::ranges::transform(found.absent, absent.begin(), [](guid port) { return to_string(port); });
  out.value("absent", std::move(absent));
  out.value("warnings", found.warnings);
  out.finish();
}

/// The hosts by name, and the rest by their number.
cell members_cell(const inspect::snapshot& fabric, const inspect::name_index& names,
                  std::vector<inspect::port_ref> ports) {
  const std::size_t switches = std::erase_if(ports, [](inspect::port_ref end) { return end.number == 0; });
  const std::size_t parts =
      std::erase_if(ports, [&fabric](inspect::port_ref end) { return fabric.nodes[end.node].is_aggregation_node(); });
  std::vector<std::string> texts;
  if (!ports.empty()) texts.push_back(names.list_of(ports, 28));
  if (switches != 0) texts.push_back(fmt::format("{} switch{}", switches, switches == 1 ? "" : "es"));
  if (parts != 0) texts.push_back(fmt::format("{} aggregation node{}", parts, parts == 1 ? "" : "s"));
  return texts.empty() ? cell{} : fmt::format("{}", fmt::join(texts, ", "));
}

std::string peers_text(const inspect::name_index& names, const partitioning& found, std::size_t index) {
  const partitioning::group& own = found.groups[index];
  std::vector<inspect::port_ref> others;
  bool among_themselves = false;
  for (const std::uint32_t other : own.talks_to) {
    const std::vector<inspect::port_ref>& hosts = found.groups[other].hosts;
    if (other != index) others.insert(others.end(), hosts.begin(), hosts.end());
    among_themselves = among_themselves || (other == index && hosts.size() > 1);
  }
  const bool with_all_others =
      own.talks_to.size() - static_cast<std::size_t>(std::ranges::count(own.talks_to, index)) + 1 ==
      found.groups.size();
  if (with_all_others && (among_themselves || own.hosts.size() == 1)) return "all";
  if (others.empty()) return among_themselves ? "each other" : "none";
  return (among_themselves ? "each other, " : "") + names.list_of(others, 28);
}

void print_partitions(const inspect::snapshot& fabric, const partitioning& found) {
  const inspect::name_index names{fabric};
  const auto if_any = [&found](std::string_view heading, auto has) {
    return std::ranges::any_of(found.partitions, has) ? heading : std::string_view{};
  };
  const std::array<column, 5> columns{
      {{"", "P_KEY"},
       {"", if_any("NAME", [](const auto& own) { return !own.name.empty(); })},
       {"", "FULL"},
       {"", "LIMITED"},
       {"", if_any("KEPT OUT BY THEIR SWITCH", [](const auto& own) { return !own.kept_out.empty(); })}}};
  print_table(columns, found.partitions.size(), [&](std::size_t index) -> std::vector<cell> {
    const partitioning::partition& own = found.partitions[index];
    return {shown(own.key), own.name.empty() ? cell{} : own.name, members_cell(fabric, names, own.full),
            members_cell(fabric, names, own.limited), members_cell(fabric, names, own.kept_out)};
  });
  print_text("\n");
  constexpr std::array<column, 3> group_columns{{{"", "HOSTS"}, {"", "CAN TALK TO"}, {"", "P_KEYS"}}};
  print_table(group_columns, found.groups.size(), [&](std::size_t index) -> std::vector<cell> {
    const partitioning::group& own = found.groups[index];
    return {names.list_of(own.hosts, 28), peers_text(names, found, index), keys_as_text(own.keys)};
  });
  if (!found.mismatches.empty() || !found.absent.empty()) print_text("\n");
  for (const partitioning::mismatch& wrong : found.mismatches)
    print_text(fmt::format("{}: {}\n", word_for(wrong), wrong.text));
  if (found.absent.empty()) return;
  std::vector<std::string> first(std::min<std::size_t>(found.absent.size(), 3));
  std::ranges::transform(std::span{found.absent}.first(first.size()), first.begin(),
                         [](guid port) { return to_string(port); });
  print_text(fmt::format("absent: no port here has {}{}; a host is off, or has another card than the file says\n",
                         fmt::join(first, ", "),
                         found.absent.size() == first.size()
                             ? ""
                             : fmt::format(" or {} more of the GUIDs", found.absent.size() - first.size())));
}

int report_partitions(const partitions_arguments& given) {
  inspect::snapshot fabric = walk_or_load(given, inspect::depth::everything, all_but_unicast());
  const partitioning found = partitions_of(fabric, given.expected).value();
  given.json ? print_partitions_as_json(fabric, found) : print_partitions(fabric, found);
  finish_output();
  std::ranges::for_each(found.warnings, say);
  using enum inspect::gap::subject;
  std::erase_if(fabric.gaps, [](const inspect::gap& next) {
    return next.what == routes || next.what == service_levels || next.what == sa;
  });
  const bool is_complete = say_gaps(fabric) && found.unread.empty();
  if (!found.unread.empty()) say("the P_Keys are not known of " + inspect::name_index{fabric}.list_of(found.unread));
  const bool is_as_expected = std::ranges::all_of(found.mismatches, &partitioning::mismatch::is_harmless);
  if (!given.expected.empty() && is_as_expected) {
    const std::string_view which = found.absent.empty() ? "all ports" : "the ports that are here";
    say(fmt::format("{} can talk as {} says, and in no other way", is_complete ? which : "the ports that could be read",
                    given.expected));
  }
  return is_complete && is_as_expected ? 0 : 1;
}

}  // namespace

void add_partitions(command& top) {
  command own = top.add("partitions", "Show each partition's members, and which hosts can talk",
                        "madbind partitions\nmadbind partitions --expect /etc/opensm/partitions.conf");
  auto& given = own.performs<partitions_arguments>(report_partitions);
  own.checked("--expect", "FILE", "OpenSM's partitions.conf; exit with 1 on a leak or a missing member", "a file",
              [&given](const std::string& text) { return !(given.expected = text).empty(); });
  own.flag("--json", "Print one object, with arrays of partitions, groups and mismatches", given.json);
  add_saved(own, given);
  add_node_name_map(own, given.names);
  add_walk_options(own, given);
}

}  // namespace madbind::tools
