#include <fmt/core.h>

#include <madbind/inspect/checks.hpp>
#include <madbind/text.hpp>

#include "tools/cli/json.hpp"
#include "tools/cli/node_names.hpp"
#include "tools/cli/record_text.hpp"
#include "tools/cli/walking.hpp"
#include "tools/commands/subcommands.hpp"

namespace madbind::tools {
namespace {

struct audit_arguments : walk_arguments {
  bool json = false;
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
          found.routes};
}

int audit_fabric(const audit_arguments& given) {
  const inspect::snapshot fabric = walk_or_load(given, inspect::depth::everything);
  const std::vector<inspect::finding> findings = audit(fabric);
  const std::size_t links = cables_of(fabric).size();
  if (given.json) {
    constexpr auto columns =
        json_columns("kind", "text", "node_guids", "descriptions", "ports", "vls", "lids", "routes");
    json_document out;
    out.value("nodes", std::uint64_t{fabric.nodes.size()});
    out.value("links", std::uint64_t{links});
    out.array("findings", columns, findings.size(),
              [&](std::size_t index) { return finding_cells(fabric, findings[index]); });
    out.finish();
  } else {
    for (const inspect::finding& found : findings)
      print_text(fmt::format("{}: {}\n", to_string(found.kind), found.text));
    finish_output();
    say(fmt::format("{} finding{} in {} nodes and {} links", findings.empty() ? "no" : std::to_string(findings.size()),
                    findings.size() == 1 ? "" : "s", fabric.nodes.size(), links));
  }
  return findings.empty() ? 0 : 1;
}

}  // namespace

void add_audit(command& top) {
  command own =
      top.add("audit", "Check every link, address and route, and look for credit loops; exit with 1 on any finding",
              "madbind audit\nmadbind audit --saved today.fabric --json");
  auto& given = own.performs<audit_arguments>(audit_fabric);
  own.flag("--json", "Print one object, with an array of findings", given.json);
  add_saved(own, given);
  add_node_name_map(own, given.names);
  add_walk_options(own, given);
}

}  // namespace madbind::tools
