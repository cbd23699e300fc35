// Whether a subnet manager has done its work. The checks are those of an audit.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "transport/sim/fabric/hardware.hpp"
#include "transport/sim/fabric/host_register.hpp"
#include "transport/sim/fabric/roll_call.hpp"
#include "transport/sim/fabric/violation_log.hpp"

namespace madbind::sim {

struct readiness {
  std::string obstacle{};  ///< The first reason why the subnet is not up. Empty if it is.
  /// It has an SM, and a table still leads into a link that is down. Most SMs are about to remove that.
  bool has_leftovers = false;
  /// The first round of the roll call whose answers count, or 0 if the SMs have not been asked.
  std::uint32_t round = 0;
  bool has_just_asked = false;
  bool awaits_answers = false;
  /// Only an SM in this very process has not answered, and that is not being run: it has not read the question.
  bool awaits_idle_program = false;
};

/// What the hardware and the living hosts say. What is hung or cut off does not count.
struct hardware_verdict {
  std::string obstacle{};
  bool has_leftovers = false;
  std::vector<const port*> subnets{};  ///< For each, a port of an SM that runs or has died, or else the vantage point.
};

/// Judges the subnet of each SM, or if there is none that of `vantage`.
hardware_verdict judge_hardware(const node_list& nodes, const host_register& hosts, const port& vantage);
/// The first obstacle among the SMs of those subnets, by their answers since that round.
std::string judge_managers(const node_list& nodes, std::span<const port* const> subnets, const roll_call& answers,
                           std::uint32_t since);

/// Notes each route from a switch to a LID that comes back to that switch.
void check_for_loops(const node_list& nodes, std::span<const std::pair<const node*, lid>> changed, violation_log& log);

}  // namespace madbind::sim
