#include "tools/cli/walking.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include <madbind/inspect/walk.hpp>
#include <madbind/sim.hpp>

#include "tools/cli/key_files.hpp"
#include "tools/cli/node_names.hpp"
#include "tools/cli/progress.hpp"
#include "tools/cli/record_text.hpp"
#include "transport/base/environment.hpp"

namespace madbind::tools {
namespace {

/// On a simulated fabric with no SM, the simulator says whether it is meant to have none, and which service levels it
/// was saved with. That holds also where the walk has gone through the drop-in libibumad.
void ask_simulator(inspect::snapshot& walked) {
  for (const inspect::snapshot::node& node : walked.nodes) {
    if (std::ranges::any_of(node.ports, &inspect::snapshot::port::is_sm)) return;
  }
  const result<sim::fabric> simulator = sim::fabric::connect();
  const result<inspect::snapshot> whole = simulator ? simulator->snapshot() : simulator.error();
  if (!whole) return;  // A finding that depends on the levels says that they are assumed.
  walked.is_unmanaged = whole->is_unmanaged;
  std::map<guid, const std::vector<std::uint16_t>*> levels;
  for (const inspect::snapshot::node& node : whole->nodes) {
    for (const inspect::snapshot::port& end : node.ports) {
      if (!end.service_levels.empty()) levels[end.guid] = &end.service_levels;
    }
  }
  for (inspect::snapshot::node& node : walked.nodes) {
    for (inspect::snapshot::port& end : node.ports) {
      if (const auto known = levels.find(end.guid); known != levels.end()) end.service_levels = *known->second;
    }
  }
}

bool is_simulated(const vendor& ports) {
  return ports.transport_name() == "sim" ||
         (!base::environment(base::fabric_variable).empty() &&
          std::ranges::count(base::simulated_adapters(), ports.port().device, &base::adapter::device) != 0);
}

/// An SA shows the members of groups only for its key, but living hosts know what they have joined.
class living_members {
public:
  explicit living_members(bool are_wanted) {
    if (are_wanted) before_ = ask();
  }

  /// Only those that were members all the while, since an SM programs the switches after it has answered.
  void add_to(inspect::snapshot& walked) const {
    if (before_.living == 0) return;
    std::map<guid, inspect::port_ref> by_guid;
    for (inspect::node_index index = 0; index < walked.nodes.size(); ++index) {
      for (unsigned number = 1; number <= walked.nodes[index].port_count(); ++number)
        by_guid.emplace(walked.nodes[index].ports[number].guid,
                        inspect::port_ref{index, static_cast<std::uint8_t>(number)});
    }
    std::set<inspect::snapshot::member> all{walked.members.begin(), walked.members.end()};
    const sim::host_report after = ask();
    for (const sim::host_report::failed_join& next : after.failed_joins) {
      if (const auto port = by_guid.find(next.port); port != by_guid.end())
        walked.failed_joins.push_back({port->second, next.cause});
    }
    for (const sim::host_report::membership& next : after.memberships) {
      const auto port = by_guid.find(next.port);
      if (port != by_guid.end() && std::ranges::binary_search(before_.memberships, next))
        all.insert({next.group, port->second});
    }
    walked.members.assign(all.begin(), all.end());
  }

private:
  static sim::host_report ask() {
    const result<sim::fabric> simulator = sim::fabric::connect();
    result<sim::host_report> hosts = simulator ? simulator->hosts() : simulator.error();
    return hosts ? std::move(*hosts) : sim::host_report{};
  }

  sim::host_report before_;
};

/// A message about a wrong value would show the key.
option add_key(command& to, const std::string& name, const std::string& help,
               const std::function<void(std::uint64_t)>& take) {
  return to.checked(name, "KEY", help + ". Other users of this machine can see it", "",
                    [name, take](const std::string& text) {
                      const auto key = base::parse_number<std::uint64_t>(text);
                      if (!key)
                        throw usage_error{name + " takes a number of up to 64 bits, decimal or hexadecimal after 0x"};
                      take(*key);
                      return true;
                    });
}

}  // namespace

void add_walk_options(command& to, walk_arguments& into) {
  to.number<std::size_t>("--window", "N", "At most this many requests in flight", into.window, 1, 4096);
  add_key(to, "--m-key", "The M_Key that protects the fabric", [&into](std::uint64_t key) { into.m_key = key; });
  to.text("--m-key-file", "FILE", "Take the M_Keys from OpenSM's guid2mkey, and use its neighbors if that is beside it",
          into.m_key_file);
  add_port_options(to, into.port);
}

void add_saved(command& to, walk_arguments& into) {
  const option saved =
      to.text("--saved", "FILE", "Look at a file of madbind save, ibnetdiscover, OpenSM or ibdiagnet, and send nothing",
              into.saved);
  add_tables(to, into.tables).needs(saved);
}

void add_sa_key(command& to, walk_arguments& into) {
  const option key = add_key(to, "--sm-key", "The key for which the SA tells the members of multicast groups",
                             [&into](std::uint64_t given) { into.sm_key = given; });
  to.text("--sm-key-file", "FILE", "The same, from a file that has it alone, or from an opensm.conf", into.sm_key_file)
      .excludes(key);
}

inspect::snapshot walk_fabric(const vendor& ports, const walk_arguments& given, inspect::depth how_deep,
                              const std::set<inspect::aspect>& skipped) {
  const node_names names{given.names};
  inspect::walk_options options{.depth = how_deep, .requests = given.port.requests, .skipped = skipped};
  options.sm_key = given.sm_key_file.empty() ? given.sm_key : sa_key_in(given.sm_key_file);
  if (given.window) options.window = *given.window;
  if (!given.m_key_file.empty()) take_m_keys(given.m_key_file, options);
  if (given.m_key) {
    std::erase(options.m_keys, *given.m_key);
    options.m_keys.insert(options.m_keys.begin(), *given.m_key);
  }
  std::pair<std::size_t, std::size_t> progress;
  options.on_progress = [&progress](std::size_t nodes, std::size_t questions) { progress = {nodes, questions}; };

  const living_members hosts{how_deep == inspect::depth::everything &&
                             !skipped.contains(inspect::aspect::multicast_routes) && is_simulated(ports)};
  std::optional<result<inspect::snapshot>> outcome;
  inspect::async_walk(ports, options, [&outcome](result<inspect::snapshot> ended) { outcome = std::move(ended); });
  bind_handle clock = ports.bind({.watch_only = true}).value();
  run_with_progress(
      clock, [&outcome] { return outcome.has_value(); },
      [&progress] { return fmt::format("{} nodes found, {} questions left", progress.first, progress.second); });
  inspect::snapshot found = std::move(*outcome).value();
  if (found.has(inspect::aspect::subnet_manager) && is_simulated(ports)) ask_simulator(found);
  hosts.add_to(found);
  names.rename(found);
  return found;
}

inspect::snapshot walk_or_load(const walk_arguments& given, inspect::depth how_deep,
                               const std::set<inspect::aspect>& skipped) {
  if (given.saved.empty()) return walk_fabric(local_ports{given.port}, given, how_deep, skipped);
  inspect::snapshot found = inspect::load(given.saved, given.tables).value();
  std::ranges::for_each(found.warnings, say);
  node_names{given.names}.rename(found);
  return found;
}

std::set<inspect::aspect> all_but_unicast() {
  return {inspect::aspect::multicast_routes, inspect::aspect::virtual_lanes, inspect::aspect::subnet_manager};
}

std::vector<std::string> names_of(std::span<const inspect::aspect> sides) {
  std::vector<std::string> names;
  for (const inspect::aspect side : sides) names.emplace_back(to_string(side));
  return names;
}

void say_not_checked(std::span<const inspect::aspect> sides) {
  if (sides.empty()) return;
  say(fmt::format("not checked: {}", fmt::join(names_of(sides), ", ")));
  if (sides.back() == inspect::aspect::adaptive_routing)
    say("these are the static routes; switches that route adaptively spread the load");
}

bool say_gaps(const inspect::snapshot& fabric) {
  for (const inspect::gap& missing : fabric.gaps) say(explain(fabric, missing));
  return fabric.gaps.empty();
}

cell guid_cell(const inspect::snapshot::node& node) { return node.guid_is_invented ? cell{} : shown(node.guid); }

std::vector<cell> port_cells(const inspect::snapshot& fabric, inspect::port_ref port) {
  const inspect::snapshot::node& node = fabric.nodes[port.node];
  return {guid_cell(node), node.description, shown(port.number)};
}

}  // namespace madbind::tools
