// The traps that a subnet management agent sends.
#pragma once

#include <madbind/wire/smp.hpp>

#include "transport/sim/fabric/hardware.hpp"

namespace madbind::sim {

/// Trap 128, from port 0 of a switch on which a link has changed state.
wire::smp link_state_trap(const port& issuer);

/// Trap 144, from a port whose capabilities have changed.
wire::smp capability_trap(const port& issuer);

}  // namespace madbind::sim
