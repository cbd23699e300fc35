// The state of a simulated fabric, out of a snapshot and into one.
#pragma once

#include <span>

#include "transport/sim/fabric/hardware.hpp"
#include "transport/sim/fabric/host_register.hpp"

namespace madbind::sim {

inspect::snapshot take_snapshot(const node_list& nodes);
/// Of those ports alone, and with no SL-to-VL tables. A link to a hung node is a gap.
inspect::snapshot snapshot_of(const node_list& nodes, std::span<const port* const> ports, inspect::depth how_deep);

/// Only an SA knows the service levels of paths. `now` gets the saved ones, unless the routes have been changed.
void keep_levels(const inspect::snapshot& saved, inspect::snapshot& now);

/// `nodes` have just been powered on, from the topology of that snapshot.
void restore_snapshot(const inspect::snapshot& saved, node_list& nodes);

/// Its identity, and blank ports.
inspect::snapshot::node without_ports(const node& from);

/// Adds the groups that the living hosts are in, and their failures to join, to a snapshot of those nodes.
void add_members(const node_list& nodes, const host_register& hosts, inspect::snapshot& made);

}  // namespace madbind::sim
