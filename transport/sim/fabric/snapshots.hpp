// The state of a simulated fabric, out of a snapshot and into one.
#pragma once

#include <vector>

#include "transport/sim/fabric/hardware.hpp"

namespace madbind::sim {

/// `nodes` are those of `layout`.
inspect::snapshot take_snapshot(const topology& layout, const node_list& nodes);

/// `nodes` have just been powered on, from the topology of that snapshot.
void restore_snapshot(const inspect::snapshot& saved, node_list& nodes);

}  // namespace madbind::sim
