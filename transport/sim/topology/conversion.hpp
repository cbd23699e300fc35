// Between a topology, from which a fabric is built, and a snapshot. Both have the same nodes in the same order.
#pragma once

#include "transport/sim/topology/topology.hpp"

namespace madbind::sim {

/// The hardware that a saved fabric needs, with the snapshot as its `saved`.
topology topology_of(inspect::snapshot saved);

/// Its `saved` if it has one, else its cables.
inspect::snapshot snapshot_of(topology layout);

/// A node's identity and ports, with nothing about the ports.
inspect::snapshot::node bare_node(const topology::node& from);

}  // namespace madbind::sim
