// Carries a packet hop by hop, by its directed route and by the tables that the SM has programmed.
#pragma once

#include <vector>

#include "transport/sim/fabric/hardware.hpp"
#include "transport/sim/fabric/impairments.hpp"

namespace madbind::sim {

struct arrival {
  /// Where the packet entered its last node: on a switch, 0 only if it started there. Null if it was dropped.
  port* entry = nullptr;
  drop_cause cause{};
  sim::fate fate{};
};

/// Takes `traveller` from the end port `origin` to where it is for. On the way it updates a directed route, and the
/// counters of the ports that it passes. If `relays` is given, it gets the entry of each switch that passes a directed
/// route on.
arrival forward(port& origin, packet& traveller, impairments& faults, std::vector<port*>* relays);

struct multicast_copy {
  arrival at;
  packet traveller;
};

/// The same for a multicast packet, which ends in many places. The first is `origin` itself.
std::vector<multicast_copy> flood(port& origin, const packet& traveller, impairments& faults);

}  // namespace madbind::sim
