#pragma once

#include "transport/sim/fabric/hardware.hpp"

namespace madbind::sim {

/// Whether a congestion-control MAD has the port's CC_Key, or needs none. If not, it is counted and must be dropped.
bool passes_cc_key_check(port& entry, const wire::mad& mad, time_point now);

/// Turns a Get or Set into its answer. Settings are kept, and have no effect: there is no traffic to congest.
mad_status serve_congestion_control(port& entry, wire::mad& mad, time_point now);

}  // namespace madbind::sim
