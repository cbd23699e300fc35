#include <fmt/ranges.h>

#include <algorithm>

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

void print_what_is_the_same(const comparison& found) {
  using enum comparison::change::subject;
  const auto is_compared = [&found](inspect::aspect side) { return std::ranges::count(found.not_checked, side) == 0; };
  std::vector<std::string_view> same;
  const auto add = [&](std::string_view word, bool is_known, std::initializer_list<comparison::change::subject> kinds) {
    if (is_known &&
        std::ranges::find_first_of(found.changes, kinds, {}, &comparison::change::kind) == found.changes.end())
      same.push_back(word);
  };
  add("cables", true, {cables});
  add("LIDs", true, {lids});
  add("partitions", is_compared(inspect::aspect::partitions), {partitions});
  add("routes", is_compared(inspect::aspect::routes), {routes, contact_gained, contact_lost, hosts_gone, nodes_added});
  add("the busiest link's load", is_compared(inspect::aspect::routes), {load_worse, load_better});
  add("findings", true, {new_finding, finding_gone});
  if (!same.empty())
    print_text(fmt::format("{}: {}\n", found.changes.empty() ? "no change" : "as before", fmt::join(same, ", ")));
}

int compare_fabrics(const compare_arguments& given) {
  walk_arguments earlier = given;
  earlier.saved = given.before;
  earlier.tables = given.tables_before;
  const inspect::snapshot before = walk_or_load(earlier, inspect::depth::everything);
  const inspect::snapshot after = walk_or_load(given, inspect::depth::everything);
  const comparison found = changes_between(before, after).value();
  if (given.json) {
    print_comparison_as_json(found);
  } else {
    print_changes(found.changes);
    print_what_is_the_same(found);
    finish_output();
    say_not_checked(found.not_checked);
  }
  return std::ranges::any_of(found.changes, &comparison::change::fails) ? 1 : 0;
}

}  // namespace

void add_compare(command& top) {
  command own =
      top.add("compare",
              "Show what has changed, the worst first; exit with 1 if hosts lose or gain contact, or on a new finding",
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
