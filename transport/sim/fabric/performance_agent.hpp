// The performance management agent that every node has.
#pragma once

#include "transport/sim/fabric/hardware.hpp"
#include "transport/sim/fabric/violation_log.hpp"

namespace madbind::sim {

/// Serves the Get or Set that came in by `entry`, replacing its data with the answer.
mad_status serve_performance(port& entry, wire::mad& mad, violation_log& log);

/// Sets the counter in every attribute that shows it.
void set_counter(port& of, port_counter which, std::uint64_t value);

/// As PortCountersExtended shows it.
std::uint64_t extended_counter(const port& of, tally which);

}  // namespace madbind::sim
