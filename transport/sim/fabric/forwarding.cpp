#include "transport/sim/fabric/forwarding.hpp"

namespace madbind::sim {
namespace {

constexpr arrival dropped(drop_cause cause) noexcept { return {nullptr, cause}; }

// SMPs pass as soon as a link has trained. Everything else needs the SM's permission at both ends.
arrival cross_link(port& exit, const packet& traveller) noexcept {
  if (exit.peer == nullptr || exit.physical() != physical_state::link_up) return dropped(drop_cause::link_down);
  if (!traveller.is_smp() && (exit.state() != port_state::active || exit.peer->state() < port_state::armed)) {
    return dropped(drop_cause::port_not_active);
  }
  return {exit.peer};
}

arrival leave_by(node& from, std::uint8_t number, const packet& traveller) noexcept {
  if (number == 0 || number >= from.ports.size()) return dropped(drop_cause::bad_directed_route);
  return cross_link(from.ports[number], traveller);
}

arrival route_by_lid(port& origin, const packet& traveller) noexcept {
  if (origin.owns(traveller.destination)) return {&origin};
  arrival at = origin.node->is_switch() ? arrival{&origin} : cross_link(origin, traveller);
  // Brent's method: forwarding depends on nothing but the switch, so meeting a marked one again is a loop.
  const node* marked = nullptr;
  for (unsigned hops = 1; at.entry != nullptr && at.entry->node->is_switch(); ++hops) {
    node& here = *at.entry->node;
    if (&here == marked) return dropped(drop_cause::routing_loop);
    if ((hops & (hops - 1)) == 0) marked = &here;
    const std::uint8_t exit = here.route_to(traveller.destination);
    if (exit == 0) break;
    if (exit == no_route || exit >= here.ports.size()) return dropped(drop_cause::no_route);
    at = cross_link(here.ports[exit], traveller);
  }
  if (at.entry != nullptr && !at.entry->node->end_port_for(*at.entry).owns(traveller.destination)) {
    return dropped(drop_cause::wrong_destination);
  }
  return at;
}

arrival lid_leg(port& origin, packet& traveller, lid destination) noexcept {
  traveller.source = origin.lid();
  traveller.destination = destination;
  return route_by_lid(origin, traveller);
}

/// The directed part, outwards or back. Only a switch passes a packet on, and a CA sends by its own port only.
template <class Step>
arrival walk(arrival at, packet& traveller, const port& origin, Step next_exit) noexcept {
  for (unsigned hop = 0; hop < traveller.smp().header.hop_count && at.entry != nullptr; ++hop) {
    const std::uint8_t exit = next_exit(hop, *at.entry);
    if (!at.entry->node->is_switch() && (hop != 0 || at.entry != &origin || exit != origin.number)) {
      return dropped(drop_cause::bad_directed_route);
    }
    traveller.source = permissive_lid;
    traveller.destination = permissive_lid;
    at = leave_by(*at.entry->node, exit, traveller);
  }
  return at;
}

arrival route_outwards(port& origin, packet& traveller) noexcept {
  wire::smp& smp = traveller.smp();
  const std::uint8_t hops = smp.header.hop_count;
  if (smp.header.hop_pointer != 0) return dropped(drop_cause::bad_directed_route);
  arrival at{&origin};
  if (smp.dr_slid == raw(permissive_lid)) {
    traveller.source = permissive_lid;
  } else {
    at = route_by_lid(origin, traveller);
  }
  at = walk(at, traveller, origin, [&smp](unsigned hop, const port& entry) {
    if (hop != 0) smp.return_path[hop] = entry.number;
    return smp.initial_path[hop + 1];
  });
  if (at.entry == nullptr) return at;
  if (hops != 0) smp.return_path[hops] = at.entry->number;
  smp.header.hop_pointer = static_cast<std::uint8_t>(hops + 1);
  if (smp.dr_dlid == raw(permissive_lid)) return at;
  if (hops != 0 && !at.entry->node->is_switch()) return dropped(drop_cause::bad_directed_route);
  return lid_leg(at.entry->node->end_port_for(*at.entry), traveller, lid{smp.dr_dlid.value()});
}

arrival route_back(port& origin, packet& traveller) noexcept {
  wire::smp& smp = traveller.smp();
  const std::uint8_t hops = smp.header.hop_count;
  if (smp.header.hop_pointer != hops + 1) return dropped(drop_cause::bad_directed_route);
  arrival at = smp.dr_dlid == raw(permissive_lid) ? arrival{&origin} : route_by_lid(origin, traveller);
  at = walk(at, traveller, origin, [&smp, hops](unsigned hop, const port&) { return smp.return_path[hops - hop]; });
  if (at.entry == nullptr) return at;
  smp.header.hop_pointer = 0;
  if (smp.dr_slid == raw(permissive_lid)) return at;
  if (hops != 0 && !at.entry->node->is_switch()) return dropped(drop_cause::bad_directed_route);
  return lid_leg(at.entry->node->end_port_for(*at.entry), traveller, lid{smp.dr_slid.value()});
}

}  // namespace

arrival forward(port& origin, packet& traveller) {
  const wire::mad_header& header = traveller.mad.header;
  if (traveller.is_smp() && header.mgmt_class == mgmt_class::subnet_directed) {
    if (header.hop_count > wire::max_hops) return dropped(drop_cause::bad_directed_route);
    return (header.status & wire::direction_bit) == 0 ? route_outwards(origin, traveller)
                                                      : route_back(origin, traveller);
  }
  if (!traveller.is_smp() && origin.state() != port_state::active) return dropped(drop_cause::port_not_active);
  return route_by_lid(origin, traveller);
}

}  // namespace madbind::sim
