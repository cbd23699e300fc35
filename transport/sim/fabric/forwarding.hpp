// Carries a packet hop by hop, by its directed route and by the tables that the SM has programmed.
#pragma once

#include <utility>
#include <vector>

#include "transport/sim/fabric/hardware.hpp"
#include "transport/sim/fabric/impairments.hpp"

namespace madbind::sim {

struct arrival {
  /// Where the packet entered its last node: on a switch, 0 only if it started there. Null if it was dropped.
  port* entry = nullptr;
  drop_cause cause{};
  sim::fate fate{};
  port* gate = nullptr;  ///< The port of a switch that has dropped it for its P_Key.
};

/// A directed route of no hops, which never leaves its node.
inline bool is_zero_hop(const packet& traveller) noexcept {
  const wire::smp& smp = traveller.smp();
  return smp.header.mgmt_class == mgmt_class::subnet_directed && smp.header.hop_count == 0 && traveller.is_smp() &&
         smp.dr_slid == raw(permissive_lid) && smp.dr_dlid == raw(permissive_lid);
}

/// The sender of a packet that has reached `end`, but for its P_Key and GRH.
inline address source_of(const packet& traveller, const port& end) noexcept {
  const unsigned path_bits = end.owns(traveller.destination) ? raw(traveller.destination) & ((1U << end.lmc()) - 1) : 0;
  return {.lid = traveller.source,
          .qp = traveller.source_qp,
          .qkey = traveller.qkey,
          .service_level = traveller.service_level,
          .path_bits = static_cast<std::uint8_t>(path_bits)};
}

/// Addresses a packet to its sender.
inline void turn_round(packet& request) noexcept {
  std::swap(request.source, request.destination);
  std::swap(request.source_qp, request.destination_qp);
  if (!request.grh) return;
  std::swap(request.grh->source, request.grh->destination);
  request.grh->hop_limit = 0xff;
}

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
