// Whether a subnet manager has done its work, by the state of the hardware alone.
#pragma once

#include <span>
#include <string>
#include <utility>

#include "transport/sim/fabric/hardware.hpp"
#include "transport/sim/fabric/violation_log.hpp"

namespace madbind::sim {

struct readiness {
  std::string obstacle{};  ///< The first reason why the subnet is not up. Empty if it is.
  /// It is up and has an SM, but a table still leads into a link that is down. Most SMs are about to remove that.
  bool has_leftovers = false;
};

/// Judges the subnet of each SM, or if there is none that of `vantage`. What is hung or cut off does not count.
readiness assess(const node_list& nodes, const port& vantage);

/// Notes each route from a switch to a LID that comes back to that switch.
void check_for_loops(const node_list& nodes, std::span<const std::pair<const node*, lid>> changed, violation_log& log);

}  // namespace madbind::sim
