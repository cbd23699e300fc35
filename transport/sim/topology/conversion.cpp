#include "transport/sim/topology/conversion.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace madbind::sim {
namespace {

using inspect::snapshot;

/// The best that the link can do. If it ran slower, that is restored as a fault of its cable.
link_rate rate_to_build(const snapshot::port& near, const snapshot::port& far) {
  const link_rate active = near.rate.value_or(far.rate.value_or(link_rate{}));
  if (!near.best_rate || !far.best_rate || near.rate != far.rate) return active;
  const link_rate best = base::shared_rate(*near.best_rate, *far.best_rate);
  return {std::max(best.lanes, active.lanes), std::max(best.speed, active.speed)};
}

topology::node node_to_build(const snapshot& saved, const snapshot::node& from) {
  topology::node made{from.type, from.enhanced_port0, from.device_id, from.vendor_id, from.guid, from.system_guid};
  made.name = fmt::format("{}-{:016x}", std::string_view{"HSR"}[raw(from.type) - 1U], raw(from.guid));
  made.description = from.description.substr(0, sizeof(wire::node_description));
  for (const snapshot::port& end : from.ports) {
    if (end.pkeys.size() > made.capacities.pkeys) made.capacities.pkeys = most_pkeys;
    const bool is_end_port = from.is_switch() == made.ports.empty();
    // A walk learns nothing of a port that it cannot reach. Its number goes where no vendor counts.
    const guid made_up{raw(from.guid) ^ std::uint64_t{made.ports.size()} << 32};
    made.ports.push_back({.guid = !is_end_port         ? guid{}
                                  : end.guid != guid{} ? end.guid
                                                       : std::max(made_up, guid{1}),
                          .peer = end.peer,
                          .lid = end.lid,
                          .lmc = end.lmc,
                          .rate = end.linked() ? rate_to_build(end, saved.at(end.peer)) : link_rate{}});
  }
  return made;
}

}  // namespace

topology topology_of(snapshot saved) {
  topology made;
  bool loses_pkeys = false;
  for (const snapshot::node& node : saved.nodes) {
    made.nodes.push_back(node_to_build(saved, node));
    for (const snapshot::port& end : node.ports) loses_pkeys = loses_pkeys || end.pkeys.size() > most_pkeys;
  }
  made.vantage = saved.vantage;
  if (!saved.gaps.empty())
    made.warnings.push_back(
        fmt::format("{} parts of this fabric could not be read when it was saved", saved.gaps.size()));
  if (loses_pkeys)
    made.warnings.push_back(
        fmt::format("a simulated port holds {} P_Keys, so those after them are left out", most_pkeys));
  made.saved = std::make_shared<const snapshot>(std::move(saved));
  return made;
}

snapshot::node bare_node(const topology::node& from) {
  return {.type = from.type,
          .guid = from.guid,
          .system_guid = from.system_guid,
          .vendor_id = from.vendor_id,
          .device_id = from.device_id,
          .description = from.description,
          .ports = std::vector<snapshot::port>(from.ports.size()),
          .enhanced_port0 = from.enhanced_port0};
}

snapshot snapshot_of(topology layout) {
  if (layout.saved) return *layout.saved;
  snapshot made{.vantage = layout.vantage, .warnings = std::move(layout.warnings)};
  for (const topology::node& from : layout.nodes) {
    std::vector<snapshot::port>& ports = made.nodes.emplace_back(bare_node(from)).ports;
    for (std::size_t number = 0; number < ports.size(); ++number) {
      const topology::port& end = from.ports[number];
      ports[number] = {.peer = end.peer, .guid = end.guid, .lid = end.lid, .lmc = end.lmc};
      if (end.linked() && !end.rate_is_guess) ports[number].rate = end.rate;
    }
  }
  return made;
}

}  // namespace madbind::sim
