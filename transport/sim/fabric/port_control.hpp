// PortInfo, and the state machines of ports and links behind it.
#pragma once

#include <utility>
#include <vector>

#include "transport/sim/fabric/hardware.hpp"
#include "transport/sim/fabric/violation_log.hpp"

namespace madbind::sim {

/// What a change leaves to be done once the SMP that caused it has been answered.
struct consequences {
  struct port_change {
    port* end;
    bool reregister;
  };

  struct addressing {
    const port* end;
    bool is_new;
  };

  [[nodiscard]] bool empty() const noexcept {
    return changed_ports.empty() && links_to_retrain.empty() && switches_to_report.empty() && given_lids.empty() &&
           changed_routes.empty();
  }

  std::vector<port_change> changed_ports;  ///< End ports, whose clients are to be told.
  std::vector<port*> links_to_retrain;
  std::vector<node*> switches_to_report;  ///< They owe the SM a trap 128.
  std::vector<addressing> given_lids;
  bool checks_loops = false;
  std::vector<std::pair<const node*, lid>> changed_routes;  ///< Only if it checks loops.
};

/// Applies a Set, wholly or not at all.
mad_status set_port_info(port& target, const wire::port_info& wanted, std::uint32_t tid, consequences& after,
                         violation_log& log);

/// What is left of a Set whose modifier does not say that its sender knows of the extended speeds.
wire::port_info without_extended_speeds(const port& target, wire::port_info wanted, violation_log& log);

/// Takes the link of `end` down, and brings it up to Init again if both ends allow.
void retrain_link(port& end, consequences& after);

/// Leaves the hardware as a subnet manager at `sm` would, without a packet: see sim::fabric::bring_up. In bring_up.cpp.
result<void> bring_up(node_list& nodes, const port& sm, consequences& after);

}  // namespace madbind::sim
