#pragma once

#include "transport/sim/fabric/hardware.hpp"
#include "transport/sim/fabric/port_control.hpp"

namespace madbind::sim {

/// Leaves the hardware as a subnet manager at `sm` would, without a packet: see sim::fabric::bring_up.
result<void> bring_up(node_list& nodes, const port& sm, consequences& after);

}  // namespace madbind::sim
