// The subnet management agent that every node has.
#pragma once

#include <madbind/wire/smp.hpp>

#include "transport/sim/fabric/hardware.hpp"
#include "transport/sim/fabric/port_control.hpp"

namespace madbind::sim {

/// Whether the Get, Set or TrapRepress may be served. One that may not starts the M_Key's lease, and the right key ends
/// that.
bool passes_m_key_check(port& end, const wire::smp& smp, time_point now) noexcept;

/// Serves the Get or Set that came in by `entry`, replacing its data with the answer.
mad_status serve_smp(port& entry, wire::smp& smp, consequences& after, violation_log& log);

}  // namespace madbind::sim
