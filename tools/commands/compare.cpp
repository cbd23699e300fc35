#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include <madbind/inspect/checks.hpp>
#include <madbind/inspect/traffic.hpp>

#include "tools/cli/json.hpp"
#include "tools/cli/node_names.hpp"
#include "tools/cli/walking.hpp"
#include "tools/commands/subcommands.hpp"

namespace madbind::tools {
namespace {

using inspect::comparison;

/// Its own `saved` and `tables` are those of AFTER.
struct compare_arguments : walk_arguments {
  std::string before;
  std::vector<std::string> tables_before;
  bool json = false;
};

void print_comparison_as_json(const comparison& found) {
  json_document out;
  out.value("hosts", found.hosts);
  out.value("gained_pairs", found.gained_pairs);
  out.value("lost_pairs", found.lost_pairs);
  const bool has_routes = !found.before.links.empty() && !found.after.links.empty();
  out.value("moved_pairs", has_routes ? cell{found.moved_pairs} : cell{});
  for (const auto& [key, loads] : {std::pair{"before", &found.before}, {"after", &found.after}}) {
    out.object(
        key, json_columns("busiest_link_pairs", "idle_links"),
        loads->links.empty() ? std::vector<cell>(2) : std::vector<cell>{loads->busiest_link_pairs, loads->idle_links});
  }
  out.array("changes", json_columns("kind", "text", "count", "fails"), found.changes.size(),
            [&found](std::size_t index) {
              const comparison::change& next = found.changes[index];
              return std::vector<cell>{std::string{to_string(next.kind)}, next.text, next.count, next.fails()};
            });
  out.value("unchanged", found.unchanged);
  out.value("not_checked", names_of(found.not_checked));
  out.finish();
}

void print_changes(std::span<const comparison::change> changes) {
  constexpr std::size_t most_of_a_kind = 4;
  while (!changes.empty()) {
    const std::string_view kind = to_string(changes.front().kind);
    const auto alike =
        static_cast<std::size_t>(std::ranges::count(changes, changes.front().kind, &comparison::change::kind));
    const std::size_t printed = alike > most_of_a_kind ? most_of_a_kind - 1 : alike;
    for (const comparison::change& next : changes.first(printed)) print_text(fmt::format("{}: {}\n", kind, next.text));
    if (printed != alike) print_text(fmt::format("{}: {} more, which --json lists\n", kind, alike - printed));
    changes = changes.subspan(alike);
  }
}

/// A map lacks the GUID of a card that has just been swapped. That card takes the name of the one in its place, or the
/// two would no longer be known for one host.
void rename_both(const node_names& names, inspect::snapshot& before, inspect::snapshot& after) {
  const std::vector<inspect::node_index> twins = counterparts_of(before, after);
  names.rename(before);
  names.rename(after);
  for (std::size_t index = 0; index < twins.size(); ++index) {
    if (twins[index] == inspect::no_node) continue;
    inspect::snapshot::node& was = before.nodes[index];
    inspect::snapshot::node& is = after.nodes[twins[index]];
    if (names.has(is.guid)) {
      was.description = is.description;
    } else if (names.has(was.guid)) {
      is.description = was.description;
    }
  }
}

int compare_fabrics(compare_arguments given) {
  const bool has_map = !given.names.empty();
  const node_names names{std::exchange(given.names, {})};
  walk_arguments earlier;
  earlier.saved = given.before;
  earlier.tables = given.tables_before;
  inspect::snapshot before = walk_or_load(earlier, inspect::depth::everything);
  inspect::snapshot after = walk_or_load(given, inspect::depth::everything);
  if (has_map) rename_both(names, before, after);
  const comparison found = changes_between(before, after).value();
  const bool is_complete = before.gaps.empty() && after.gaps.empty();
  if (given.json) {
    print_comparison_as_json(found);
  } else {
    print_changes(found.changes);
    if (!found.unchanged.empty()) {
      print_text(fmt::format("{}: {}{}\n", found.changes.empty() ? "no change" : "as before",
                             fmt::join(found.unchanged, ", "), is_complete ? "" : ", as far as they could be read"));
    }
    finish_output();
    say_not_checked(found.not_checked);
  }
  for (const auto& [word, fabric] : {std::pair{"BEFORE", &before}, {"AFTER", &after}}) {
    if (fabric->gaps.empty()) continue;
    say(fmt::format("{} lacks {}{}", word, explain(*fabric, fabric->gaps.front()),
                    fabric->gaps.size() == 1 ? "" : fmt::format("; and {} more", fabric->gaps.size() - 1)));
  }
  return is_complete && std::ranges::none_of(found.changes, &comparison::change::fails) ? 0 : 1;
}

}  // namespace

void add_compare(command& top) {
  command own = top.add("compare",
                        "Show what has changed, the worst first; exit with 1 on a new finding, or if hosts that are in "
                        "both lose or gain contact",
                        "madbind compare today.fabric drained.fabric\nmadbind compare yesterday.fabric");
  auto& given = own.performs<compare_arguments>(compare_fabrics);
  const auto add_file = [&own](const std::string& name, const std::string& help, std::string& into) {
    return own.checked(name, "", help, "a file", [&into](const std::string& text) { return !(into = text).empty(); });
  };
  add_file("BEFORE", "A file of madbind save, ibnetdiscover, OpenSM or ibdiagnet", given.before).required();
  const option after = add_file("AFTER", "The same. Default: the fabric as it is now", given.saved);
  own.flag("--json", "Print one object, with an array of changes", given.json);
  own.texts("--tables-before", "FILE",
            "Forwarding tables for BEFORE, if it has none; may be repeated, or name a folder", given.tables_before);
  own.texts("--tables-after", "FILE", "The same for AFTER", given.tables).needs(after);
  add_sa_key(own, given);
  add_node_name_map(own, given.names);
  add_walk_options(own, given);
}

}  // namespace madbind::tools
