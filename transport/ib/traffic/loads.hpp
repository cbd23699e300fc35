// The parts of loads_of().
#pragma once

#include <span>
#include <vector>

#include <madbind/inspect/traffic.hpp>

#include "transport/ib/audit/forwarding.hpp"

namespace madbind::inspect {

/// The hosts whose active planes lead to the same switches. From there on, their routes are the same.
struct neighborhood {
  struct host {
    port_ref end;
    std::vector<port_ref> planes;  ///< One for each of the switches.
  };

  std::vector<node_index> switches;
  std::vector<host> hosts;
};

/// Every host that has a cable.
std::vector<port_ref> hosts_of(const snapshot& fabric);
/// Hosts that are not active, or are cabled to no switch, make up one with no switches.
std::vector<neighborhood> neighborhoods_of(const forwarding& tables, std::span<const port_ref> hosts);

/// In Gb/s of data. A link whose rate is not known counts as the commonest, 4xEDR.
double capacity_of(const snapshot& fabric, port_ref exit);

/// By link_index, link_load::even_share for the links between switches.
std::vector<double> even_shares(const forwarding& tables, std::span<const neighborhood> job);

/// Each of these looks at the whole fabric, and reports on those hosts and their leaves.
std::vector<route_loads::thin_leaf> thin_leaves_of(const forwarding& tables, std::span<const port_ref> hosts);
std::vector<route_loads::stray_adapter> stray_adapters_of(const snapshot& fabric, std::span<const port_ref> hosts);

}  // namespace madbind::inspect
