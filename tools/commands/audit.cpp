#include <fmt/ranges.h>

#include <algorithm>

#include <madbind/inspect/checks.hpp>
#include <madbind/text.hpp>

#include "tools/cli/json.hpp"
#include "tools/cli/node_names.hpp"
#include "tools/cli/record_text.hpp"
#include "tools/cli/walking.hpp"
#include "tools/commands/subcommands.hpp"
#include "transport/base/line_cursor.hpp"

namespace madbind::tools {
namespace {

struct audit_arguments : walk_arguments {
  bool json = false;
  std::vector<std::string> ignored;
};

std::vector<cell> finding_cells(const inspect::snapshot& fabric, const inspect::finding& found) {
  std::vector<std::string> guids;
  std::vector<std::string> descriptions;
  std::vector<std::uint64_t> ports;
  for (const inspect::port_ref port : found.ports) {
    guids.push_back(to_string(fabric.nodes[port.node].guid));
    descriptions.push_back(fabric.nodes[port.node].description);
    ports.push_back(port.number);
  }
  std::vector<std::uint64_t> lids(found.lids.size());
  std::ranges::transform(found.lids, lids.begin(), raw<lid>);
  return {std::string{to_string(found.kind)},
          found.text,
          std::move(guids),
          std::move(descriptions),
          std::move(ports),
          std::vector<std::uint64_t>(found.lanes.begin(), found.lanes.end()),
          std::move(lids),
          found.routes,
          found.host_pairs,
          found.is_ignored};
}

inspect::audit_options options_in(const audit_arguments& given) {
  inspect::audit_options options;
  for (const std::string& list : given.ignored) {
    for (const std::string_view name : base::line_cursor{list, {}}.words(", ")) {
      const std::optional<inspect::finding_kind> kind = inspect::parse_finding_kind(name);
      if (kind) {
        options.ignored.insert(*kind);
        continue;
      }
      std::vector<std::string_view> names;
      for (inspect::finding_kind next{}; !to_string(next).empty();
           next = static_cast<inspect::finding_kind>(raw(next) + 1))
        names.push_back(to_string(next));
      throw usage_error{fmt::format("--ignore takes one of {}, not {}", fmt::join(names, ", "), base::quote(name))};
    }
  }
  return options;
}

std::string line_for(const inspect::finding& found) {
  const std::string pairs = found.host_pairs == 0 ? ""
                                                  : fmt::format("; it cuts off {} pair{} of hosts", found.host_pairs,
                                                                found.host_pairs == 1 ? "" : "s");
  return fmt::format("{}: {}{}{}\n", to_string(found.kind), found.text, pairs, found.is_ignored ? " (ignored)" : "");
}

int audit_fabric(const audit_arguments& given) {
  const inspect::audit_options options = options_in(given);
  const inspect::snapshot fabric = walk_or_load(given, inspect::depth::everything);
  const std::vector<inspect::finding> findings = audit(fabric, options);
  const auto ignored = static_cast<std::size_t>(std::ranges::count_if(findings, &inspect::finding::is_ignored));
  std::vector<std::string> unchecked = names_of(not_checked(fabric));
  const std::size_t links = cables_of(fabric).size();
  if (given.json) {
    constexpr auto columns = json_columns("kind", "text", "node_guids", "descriptions", "ports", "vls", "lids",
                                          "routes", "host_pairs", "ignored");
    json_document out;
    out.value("nodes", std::uint64_t{fabric.nodes.size()});
    out.value("links", std::uint64_t{links});
    out.array("findings", columns, findings.size(),
              [&](std::size_t index) { return finding_cells(fabric, findings[index]); });
    out.value("not_checked", unchecked);
    out.finish();
  } else {
    for (const inspect::finding& found : findings) print_text(line_for(found));
    finish_output();
    const bool wants_key = given.saved.empty() && given.sm_key == 0 && given.sm_key_file.empty() &&
                           fabric.has(inspect::aspect::sa) && fabric.sa_failure.empty() &&
                           !fabric.has(inspect::aspect::multicast_members);
    if (wants_key)
      *std::ranges::find(unchecked, to_string(inspect::aspect::multicast_members)) +=
          fabric.members.empty() ? " (the SA tells them only for its key: see --sm-key-file)"
                                 : " other than living hosts (the SA tells them only for its key: see --sm-key-file)";
    say(fmt::format("{} finding{}{} in {} nodes and {} links{}{}",
                    findings.empty() ? "no" : std::to_string(findings.size()), findings.size() == 1 ? "" : "s",
                    ignored == 0 ? "" : fmt::format(" ({} ignored)", ignored), fabric.nodes.size(), links,
                    unchecked.empty() ? "" : "; not checked: ", fmt::join(unchecked, ", ")));
  }
  return findings.size() == ignored ? 0 : 1;
}

}  // namespace

void add_audit(command& top) {
  command own = top.add(
      "audit", "Check the SM and every link, address and route, and look for credit loops; exit with 1 on any finding",
      "madbind audit\nmadbind audit --saved today.fabric --json\n"
      "madbind audit --saved opensm-subnet.lst --tables opensm-lfts.dump");
  auto& given = own.performs<audit_arguments>(audit_fabric);
  own.flag("--json", "Print one object, with an array of findings", given.json);
  own.texts("--ignore", "KIND", "Findings of that kind do not change the exit code; may be repeated", given.ignored);
  add_saved(own, given);
  add_sa_key(own, given);
  add_node_name_map(own, given.names);
  add_walk_options(own, given);
}

}  // namespace madbind::tools
