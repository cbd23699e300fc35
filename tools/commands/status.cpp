#include <fmt/core.h>

#include <array>
#include <chrono>
#include <fstream>
#include <optional>

#include <madbind/text.hpp>

#include "tools/cli/common_options.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/output.hpp"
#include "tools/commands/subcommands.hpp"

namespace madbind::tools {
namespace {

struct status_arguments {
  std::string attach;
  bool json = false;
};

constexpr std::array<column, 11> client_columns{{{"pid", "PID"},
                                                 {"program", "PROGRAM"},
                                                 {"node", "NODE"},
                                                 {"port", "PORT"},
                                                 {"port_guid", ""},
                                                 {"qp", "QP"},
                                                 {"is_sm", "SM"},
                                                 {"classes", "CLASSES"},
                                                 {"sent", "SENT"},
                                                 {"received", "RECEIVED"},
                                                 {"dropped", "DROPPED"}}};

constexpr std::array<column, 3> violation_columns{{{"kind", "VIOLATION"}, {"count", "COUNT"}, {"first", "FIRST"}}};

std::vector<cell> row_of(const sim::client_info& client) {
  std::string program;
  std::getline(std::ifstream{fmt::format("/proc/{}/comm", client.process)}, program);
  std::string classes;
  for (const mgmt_class of : client.classes) classes += fmt::format("{}{:#04x}", classes.empty() ? "" : ",", raw(of));
  return {static_cast<std::uint64_t>(client.process),
          program,
          client.node,
          std::uint64_t{client.port_number},
          to_string(client.port),
          std::uint64_t{raw(client.qp)},
          client.is_sm,
          classes,
          client.sent,
          client.received,
          client.dropped};
}

constexpr auto host_columns = json_columns("living", "joined", "queries", "failed_queries", "paths", "failed_paths",
                                           "pending_paths", "last_recovery_s", "last_failure");

std::optional<double> seconds_of_recovery(const sim::host_report& hosts) {
  if (!hosts.last_recovery) return std::nullopt;
  return std::chrono::duration<double>{*hosts.last_recovery}.count();
}

std::vector<cell> row_of(const sim::host_report& hosts) {
  std::vector<cell> row{hosts.living, hosts.joined,       hosts.queries,      hosts.failed_queries,
                        hosts.paths,  hosts.failed_paths, hosts.pending_paths};
  cell& recovery = row.emplace_back();
  if (const std::optional<double> seconds = seconds_of_recovery(hosts)) recovery = *seconds;
  cell& failure = row.emplace_back();
  if (!hosts.last_failure.empty()) failure = hosts.last_failure;
  return row;
}

void print_hosts(const sim::host_report& hosts) {
  if (hosts.living == 0) return;
  fmt::print("{} of {} living hosts have joined.", hosts.joined, hosts.living);
  if (const std::optional<double> recovery = seconds_of_recovery(hosts))
    fmt::print(" The last recovery took {:.3f} s.", *recovery);
  fmt::print("\n{} of their {} queries have failed", hosts.failed_queries, hosts.queries);
  if (hosts.paths != 0) fmt::print(", and {} of the {} for paths", hosts.failed_paths, hosts.paths);
  if (hosts.pending_paths != 0) fmt::print(". They wait for {} paths", hosts.pending_paths);
  if (!hosts.last_failure.empty()) fmt::print(". The last to fail was from {}", base::printable(hosts.last_failure));
  fmt::print(".\n\n");
}

int status(const status_arguments& given) {
  const sim::fabric fabric = running_fabric(given.attach);
  const sim::statistics counts = fabric.statistics().value();
  const std::vector<sim::client_info> clients = fabric.clients().value();
  const row_maker make_row = [&clients](std::size_t index) { return row_of(clients[index]); };
  const std::vector<sim::violation> violations = fabric.violations().value();
  const row_maker violation_row = [&violations](std::size_t index) {
    const sim::violation& kind = violations[index];
    return std::vector<cell>{std::string{to_string(kind.kind)}, kind.count, kind.first};
  };
  const sim::host_report hosts = fabric.hosts().value();
  std::vector<column> causes;
  std::vector<cell> dropped;
  std::string drops;
  for (std::uint8_t number = 0; !to_string(sim::drop_cause{number}).empty(); ++number) {
    const std::string_view cause = to_string(sim::drop_cause{number});
    causes.push_back({cause, ""});
    dropped.emplace_back(counts.drops[number]);
    if (counts.drops[number] != 0) drops += fmt::format("  {:<20}{:>12}\n", cause, counts.drops[number]);
  }
  if (given.json) {
    json_document out;
    out.value("packets", counts.packets);
    out.value("smps", counts.smps);
    out.object("drops", causes, dropped);
    out.object("hosts", host_columns, row_of(hosts));
    out.array("violations", violation_columns, violations.size(), violation_row);
    out.array("clients", client_columns, clients.size(), make_row);
    out.finish();
    return 0;
  }
  fmt::print("{} packets sent, of which {} SMPs. {}\n{}\n", counts.packets, counts.smps,
             drops.empty() ? "None dropped." : "Dropped:", drops);
  print_hosts(hosts);
  if (violations.empty()) fmt::print("No violations.\n");
  if (!violations.empty()) print_table(violation_columns, violations.size(), violation_row);
  fmt::print("\n");
  if (clients.empty()) fmt::print("No clients.\n");
  if (!clients.empty()) print_table(client_columns, clients.size(), make_row);
  return 0;
}

}  // namespace

void add_status(command& top) {
  command own = top.add(
      "status", "Show a simulated fabric's clients and living hosts, its drops by cause, and what an SM has done wrong",
      "madbind status --attach lab");
  auto& given = own.performs<status_arguments>(status);
  own.flag("--json", "Print one object", given.json);
  add_attach(own, given.attach);
}

}  // namespace madbind::tools
