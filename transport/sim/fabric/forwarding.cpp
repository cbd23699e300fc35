#include "transport/sim/fabric/forwarding.hpp"

#include <boost/unordered/unordered_flat_set.hpp>

#include <madbind/detail/pkeys.hpp>

namespace madbind::sim {
namespace {

using detail::is_full_member;

bool enforces(const port& gate, wire::bits<wire::port_info, bool> direction) noexcept {
  return gate.node->is_switch() && direction.in(gate.info);
}

// Coming in, a packet must not claim more than its sender has. Going out, two limited members must not meet.
bool admits_inbound(const port& gate, pkey key) noexcept {
  if (!enforces(gate, port_bits::enforces_inbound)) return true;
  const auto entry = gate.index_of(key);
  return entry && (is_full_member(gate.pkey_at(*entry)) || !is_full_member(key));
}
bool admits_outbound(const port& gate, pkey key) noexcept {
  return !enforces(gate, port_bits::enforces_outbound) || gate.index_admitting(key);
}

/// One packet's way. Each step returns the port that it has reached, or null once it has been dropped.
class journey {
public:
  journey(packet& traveller, impairments& faults, arrival& outcome, std::vector<port*>* relays = nullptr) noexcept
      : traveller_{traveller},
        faults_{faults},
        fate_{outcome.fate},
        cause_{outcome.cause},
        gate_{outcome.gate},
        relays_{relays} {}

  port* depart(port& origin) {
    if (is_zero_hop(traveller_)) return &origin;
    faults_.on_path(traveller_, fate_);
    faults_.at_node(*origin.node, traveller_, fate_);
    if (fate_.lost) return drop(drop_cause::loss);
    if (!traveller_.is_smp() && origin.state() != port_state::active) return drop(drop_cause::port_not_active);
    return &origin;
  }

  port* reach(port* entry, const port& origin) {
    if (entry == nullptr || entry->node == origin.node) return entry;
    faults_.at_node(*entry->node, traveller_, fate_);
    if (fate_.lost) return drop(drop_cause::loss);
    return fate_.corrupt ? fail_crc(*entry) : entry;
  }

  port* unicast(port& origin) {
    const wire::mad_header& header = traveller_.mad.header;
    if (!traveller_.is_smp() || header.mgmt_class != mgmt_class::subnet_directed) return route_by_lid(origin);
    hops_ = header.hop_count;
    if (hops_ > wire::max_hops) return drop(drop_cause::bad_directed_route);
    return (header.status & wire::direction_bit) == 0 ? route_outwards(origin) : route_back(origin);
  }

  // SMPs pass as soon as a link has trained. Everything else needs the SM's permission at both ends.
  port* cross_link(port& exit, std::uint8_t in_port = 0) {
    const bool smp = traveller_.is_smp();
    if (!exit.is_up()) return discard(exit, drop_cause::link_down);
    port& entry = *exit.peer;
    if (!smp && (exit.state() != port_state::active || entry.state() < port_state::armed)) {
      return discard(exit, drop_cause::port_not_active);
    }
    if (!smp && !admits_outbound(exit, traveller_.partition))
      return turn_down(exit, port_counter::xmit_constraint_errors);
    const unsigned lane = smp ? 0 : exit.lane_for(in_port, traveller_.service_level);
    if (lane != 0 && lane >= exit.lanes_in_use()) return fail_to_map(exit, in_port);
    exit.counters.count_sent(traveller_);
    faults_.on_link(exit, traveller_, fate_);
    if (fate_.lost) return drop(drop_cause::loss);
    if (fate_.corrupt) return fail_crc(entry);
    if (lane != 0 && lane >= entry.lanes_in_use()) {
      entry.counters.add(port_counter::rcv_errors);
      return drop(drop_cause::no_lane);
    }
    entry.counters.count_received(traveller_);
    if (!smp && !admits_inbound(entry, traveller_.partition))
      return turn_down(entry, port_counter::rcv_constraint_errors);
    return &entry;
  }

  port* fail_to_relay(port& entry, drop_cause cause) {
    entry.counters.add(port_counter::rcv_switch_relay_errors);
    entry.counters.add(cause == drop_cause::routing_loop ? tally::looping_errors : tally::dlid_mapping_errors);
    return drop(cause);
  }

private:
  port* drop(drop_cause cause) noexcept {
    cause_ = cause;
    return nullptr;
  }

  port* turn_down(port& gate, port_counter counted_in) {
    gate.counters.add(counted_in);
    gate_ = &gate;
    return drop(drop_cause::wrong_partition);
  }

  port* fail_crc(port& entry) {
    entry.counters.add(port_counter::symbol_errors);
    entry.counters.add(port_counter::rcv_errors);
    entry.counters.add(tally::local_physical_errors);
    return drop(drop_cause::corruption);
  }

  port* fail_to_map(port& exit, std::uint8_t in_port) {
    if (!exit.node->is_switch()) exit.counters.add(port_counter::xmit_discards);
    if (exit.node->is_switch()) {
      exit.node->ports[in_port].counters.add(port_counter::rcv_switch_relay_errors);
      exit.node->ports[in_port].counters.add(tally::vl_mapping_errors);
    }
    return drop(drop_cause::no_lane);
  }

  // A directed route is often tried on ports that are down, and real switches do not hold that against them.
  port* discard(port& exit, drop_cause cause) {
    if (traveller_.destination != permissive_lid) {
      exit.counters.add(port_counter::xmit_discards);
      exit.counters.add(tally::inactive_discards);
    }
    return drop(cause);
  }

  port* route_by_lid(port& origin) {
    const lid destination = traveller_.destination;
    if (origin.owns(destination)) return &origin;
    port* at = origin.node->is_switch() ? &origin : cross_link(origin);
    // Brent's method: forwarding depends on nothing but the switch, so meeting a marked one again is a loop.
    const node* marked = nullptr;
    for (unsigned hops = 1; at != nullptr && at->node->is_switch(); ++hops) {
      node& here = *at->node;
      if (&here == marked) return fail_to_relay(*at, drop_cause::routing_loop);
      if ((hops & (hops - 1)) == 0) marked = &here;
      const std::uint8_t exit = here.route_to(destination);
      if (exit == 0) break;
      if (exit == no_route || exit >= here.ports.size()) return fail_to_relay(*at, drop_cause::no_route);
      at = cross_link(here.ports[exit], at->number);
    }
    if (at != nullptr && !at->node->end_port_for(*at).owns(destination)) return drop(drop_cause::wrong_destination);
    return at;
  }

  /// The LID-routed part that follows the directed one.
  port* last_leg(port& entry, lid destination) {
    if (destination == permissive_lid) return &entry;
    if (hops_ != 0 && !entry.node->is_switch()) return drop(drop_cause::bad_directed_route);
    port& origin = entry.node->end_port_for(entry);
    traveller_.source = origin.lid();
    traveller_.destination = destination;
    return route_by_lid(origin);
  }

  /// The directed part, outwards or back. Only a switch passes a packet on, and a CA sends by its own port only.
  template <class Step>
  port* walk(port* at, const port& origin, Step next_exit) {
    for (unsigned hop = 0; hop < hops_ && at != nullptr; ++hop) {
      node& here = *at->node;
      const std::uint8_t exit = next_exit(hop, *at);
      if (here.silent) return drop(drop_cause::silent_node);  // It is the switch's agent that passes these on.
      if (exit == 0 || exit >= here.ports.size() ||
          (!here.is_switch() && (hop != 0 || at != &origin || exit != origin.number))) {
        return drop(drop_cause::bad_directed_route);
      }
      if (relays_ != nullptr && at != &origin) relays_->push_back(at);
      traveller_.source = permissive_lid;
      traveller_.destination = permissive_lid;
      at = cross_link(here.ports[exit]);
    }
    return at;
  }

  /// Whether a raw host's kernel moves the hop pointer at this end of the route.
  [[nodiscard]] bool host_steps(const port& end, std::uint16_t its_dr_lid) const noexcept {
    return end.host_has_qp0() && hops_ != 0 && its_dr_lid == raw(permissive_lid);
  }

  port* route_outwards(port& origin) {
    wire::smp& smp = traveller_.smp();
    const bool starts_directed = smp.dr_slid == raw(permissive_lid);
    const unsigned steps_made = host_steps(origin, smp.dr_slid) ? 1 : 0;
    if (smp.header.hop_pointer != steps_made) return drop(drop_cause::bad_directed_route);
    if (starts_directed) traveller_.source = permissive_lid;
    port* at = walk(starts_directed ? &origin : route_by_lid(origin), origin, [&smp](unsigned hop, const port& entry) {
      if (hop != 0) smp.return_path[hop] = entry.number;
      return smp.initial_path[hop + 1];
    });
    if (at == nullptr) return nullptr;
    const unsigned steps_left = host_steps(*at, smp.dr_dlid) ? 1 : 0;
    if (hops_ != 0 && steps_left == 0) smp.return_path[hops_] = at->number;
    smp.header.hop_pointer = static_cast<std::uint8_t>(hops_ + 1 - steps_left);
    return last_leg(*at, lid{smp.dr_dlid.value()});
  }

  port* route_back(port& origin) {
    wire::smp& smp = traveller_.smp();
    const unsigned steps_made = host_steps(origin, smp.dr_dlid) ? 1 : 0;
    if (smp.header.hop_pointer != hops_ + 1 - steps_made) return drop(drop_cause::bad_directed_route);
    port* at = walk(smp.dr_dlid == raw(permissive_lid) ? &origin : route_by_lid(origin), origin,
                    [this, &smp](unsigned hop, const port&) { return smp.return_path[hops_ - hop]; });
    if (at == nullptr) return nullptr;
    smp.header.hop_pointer = host_steps(*at, smp.dr_slid) ? 1 : 0;
    return last_leg(*at, lid{smp.dr_slid.value()});
  }

  packet& traveller_;
  impairments& faults_;
  fate& fate_;
  drop_cause& cause_;
  port*& gate_;
  std::vector<port*>* relays_;
  unsigned hops_ = 0;  ///< A copy, since a fault may flip a bit of the packet's on the way.
};

}  // namespace

arrival forward(port& origin, packet& traveller, impairments& faults, std::vector<port*>* relays) {
  arrival outcome;
  journey way{traveller, faults, outcome, relays};
  if (way.depart(origin) != nullptr) outcome.entry = way.reach(way.unicast(origin), origin);
  return outcome;
}

std::vector<multicast_copy> flood(port& origin, const packet& traveller, impairments& faults) {
  std::vector<multicast_copy> ends{{{}, traveller}};
  ends.front().at.entry = journey{ends.front().traveller, faults, ends.front().at}.depart(origin);
  if (ends.front().at.entry == nullptr) return ends;

  std::vector<multicast_copy> at_switches;
  const auto send_on = [&](multicast_copy copy, port& exit) {
    journey way{copy.traveller, faults, copy.at};
    copy.at.entry = way.cross_link(exit, exit.node->is_switch() ? copy.at.entry->number : std::uint8_t{0});
    if (copy.at.entry != nullptr && !copy.at.entry->node->is_switch()) copy.at.entry = way.reach(copy.at.entry, origin);
    (copy.at.entry != nullptr && copy.at.entry->node->is_switch() ? at_switches : ends).push_back(copy);
  };
  if (origin.node->is_switch()) at_switches.push_back(ends.front());
  if (!origin.node->is_switch()) send_on(ends.front(), origin);

  for (boost::unordered_flat_set<const node*> reached; !at_switches.empty();) {
    multicast_copy copy = at_switches.back();
    at_switches.pop_back();
    port& entry = *copy.at.entry;
    const std::bitset<256> exits = entry.node->multicast_exits(traveller.destination);
    if (const bool again = !reached.insert(entry.node).second; again || exits.none()) {
      copy.at = {};
      journey{copy.traveller, faults, copy.at}.fail_to_relay(entry,
                                                             again ? drop_cause::routing_loop : drop_cause::no_route);
      ends.push_back(copy);
      continue;
    }
    for (port& exit : entry.node->ports) {
      if (!exits[exit.number] || &exit == &entry) continue;
      if (exit.number == 0) ends.push_back(copy);
      if (exit.number != 0) send_on(copy, exit);
    }
  }
  return ends;
}

}  // namespace madbind::sim
