// Carries a packet hop by hop, by its directed route and by the tables that the SM has programmed.
#pragma once

#include "transport/sim/fabric/hardware.hpp"
#include "transport/sim/fabric/packet.hpp"

namespace madbind::sim {

struct arrival {
  /// Where the packet entered its last node: on a switch, 0 only if it started there. Null if it was dropped.
  port* entry = nullptr;
  drop_cause cause{};
};

/// Takes `traveller` from the end port `origin` to where it is for, updating a directed route on the way.
arrival forward(port& origin, packet& traveller);

}  // namespace madbind::sim
