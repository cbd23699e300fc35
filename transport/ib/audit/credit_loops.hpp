// A packet that waits for room on its next link holds its place on the last. If such waits can form a cycle on some
// virtual lanes, the fabric can deadlock: that is a credit loop. Only the routes between hosts count.
#pragma once

#include <vector>

#include <madbind/inspect/checks.hpp>

#include "transport/ib/audit/forwarding.hpp"

namespace madbind::inspect {

/// With all lanes of a link taken as one. If not, there is no credit loop, whatever the service levels are.
bool links_wait_in_a_cycle(const forwarding& tables);
/// Whether some port has no lane for one of the service levels below that.
bool drops_a_level(const snapshot& fabric, unsigned below = 16);

/// Finds the credit loops, and the ports whose SL-to-VL tables drop a service level that is in use.
void audit_lanes(const forwarding& tables, std::vector<finding>& found);

}  // namespace madbind::inspect
