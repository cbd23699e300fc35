#include "transport/sim/fabric/transit.hpp"

#include <algorithm>
#include <vector>

namespace madbind::sim {
namespace {

constexpr std::size_t most_delayed_packets = std::size_t{1} << 18;

}  // namespace

void transit::launch(port& origin, packet& traveller, bool by_qp0) {
  // A MAD leaves by its agent's queue pair, and QP0 talks only to QP0.
  if (traveller.is_smp() != by_qp0 && !is_zero_hop(traveller)) {
    ++shared_.stats.packets;
    return shared_.drop(drop_cause::malformed);
  }
  check_address(origin, traveller);
  if (traveller.mad.header.method == method::trap_repress && by_qp0) shared_.traps.repress_was_sent(traveller);
  carry(origin, traveller);
  run();
}

void transit::check_address(const port& origin, const packet& traveller) {
  const wire::smp& smp = traveller.smp();
  if (smp.header.mgmt_class != mgmt_class::subnet_directed || traveller.destination == permissive_lid) return;
  if (((smp.header.status & wire::direction_bit) == 0 ? smp.dr_slid : smp.dr_dlid) != raw(permissive_lid)) return;
  shared_.log.note(violation_kind::directed_route_dlid, "{} sends a directed-route SMP to LID {}, not to 0xffff",
                   origin.name(), raw(traveller.destination));
}

time_point transit::next_deadline() const noexcept {
  return std::min({delayed_.empty() ? never : delayed_.begin()->first, shared_.smp_queues.next_deadline(),
                   shared_.reply_buffers.next_deadline(), shared_.traps.next_deadline()});
}

// Each event happens at its own time, so that what it causes is not made later by a host that is slow to call.
void transit::advance(time_point now) {
  for (time_point due = next_deadline(); due <= now; due = next_deadline()) {
    shared_.now = std::max(shared_.now, due);
    if (shared_.smp_queues.next_deadline() == due) {
      finish(shared_.smp_queues.take_next());
    } else if (shared_.reply_buffers.next_deadline() == due) {
      agent_queues::job reply = shared_.reply_buffers.take_next();
      delivery_.accept(reply.entry(), reply.traveller);
    } else if (!delayed_.empty() && delayed_.begin()->first == due) {
      auto next = delayed_.extract(delayed_.begin());
      delivery_.arrive(*next.mapped().at, next.mapped().traveller, next.mapped().is_past_hook);
    } else if (const trap_table::trap* again = shared_.traps.take_due(shared_.now)) {
      shared_.send_trap(*again);
    }
    run();
  }
  shared_.now = std::max(shared_.now, now);
}

void transit::run() {
  if (shared_.hooks.is_calling()) return;  // Whoever has brought the hook its packet goes on with this.
  do {
    while (!shared_.departures.empty()) {
      in_transit next = shared_.departures.front();
      shared_.departures.pop_front();
      carry(*next.at, next.traveller, next.is_past_hook, next.delay);
    }
    if (!shared_.after.empty()) shared_.act_on_consequences();
  } while (!shared_.departures.empty());
}

void transit::carry(port& origin, packet& traveller, bool is_past_hook, duration queued) {
  ++shared_.stats.packets;
  if (traveller.is_smp()) ++shared_.stats.smps;
  if (origin.node->silent) return shared_.drop(drop_cause::silent_node);
  if (!shared_.hooks.empty() && !is_past_hook && !passes_hook(origin, traveller, queued)) return;
  if (watcher_) watcher_(shared_.now, traveller);
  if (shared_.packet_time != duration{} && !is_zero_hop(traveller)) {
    time_point& until = shared_.sending_until[&origin];
    until = std::max(until, shared_.now) + shared_.packet_time;
    queued += until - shared_.now;
  }
  if (shared_.smp_queues.relays_slowly() && traveller.is_smp()) return carry_through_agents(origin, traveller, queued);
  if (traveller.is_smp() || !is_multicast(traveller.destination)) {
    return complete(forward(origin, traveller, shared_.impairments, nullptr), traveller, queued);
  }
  for (multicast_copy& copy : flood(origin, traveller, shared_.impairments)) complete(copy.at, copy.traveller, queued);
}

void transit::carry_through_agents(port& origin, packet& traveller, duration queued) {
  std::vector<port*> relays;
  arrival end = forward(origin, traveller, shared_.impairments, &relays);
  end.fate.delay += queued;
  std::ranges::reverse(relays);
  relay({end, traveller, std::move(relays), true});
}

void transit::relay(agent_queues::job&& next) {
  while (!next.relays.empty() && !shared_.smp_queues.delays(*next.entry().node, next.traveller, true))
    next.relays.pop_back();
  if (next.relays.empty()) return complete(next.end, next.traveller, {});
  enqueue(shared_.smp_queues, std::move(next));
}

void transit::enqueue(agent_queues& queues, agent_queues::job&& next) {
  port& entry = next.entry();
  if (queues.size() >= most_delayed_packets) return shared_.drop(drop_cause::congestion);
  if (queues.enter(std::move(next), shared_.now)) return;
  entry.counters.add(port_counter::vl15_dropped);
  shared_.drop(drop_cause::smp_overrun);
}

void transit::finish(agent_queues::job&& done) {
  if (done.entry().node->silent) return shared_.drop(drop_cause::silent_node);
  if (!done.is_relayed) return delivery_.serve(done.entry(), done.traveller);
  done.relays.pop_back();
  relay(std::move(done));
}

void transit::complete(const arrival& at, packet& traveller, duration queued) {
  if (at.gate != nullptr) shared_.raise_trap(at.gate->node->ports[0], switch_pkey_trap(*at.gate, traveller));
  if (at.entry == nullptr) return shared_.drop(at.cause);
  if (at.fate.corrupt) return shared_.drop(drop_cause::corruption);  // It has crossed no link.
  const duration delay = queued + at.fate.delay;
  if (delay == duration{} && !at.fate.doubled) return delivery_.arrive(*at.entry, traveller);
  for (unsigned copies = at.fate.doubled ? 2 : 1; copies > 0; --copies) {
    in_transit copy{at.entry, traveller};
    if (delay != duration{}) hold(copy, delay);
    if (delay == duration{}) delivery_.arrive(*copy.at, copy.traveller);
  }
}

void transit::hold(const in_transit& held, duration delay) {
  if (delayed_.size() >= most_delayed_packets) return shared_.drop(drop_cause::congestion);
  delayed_.emplace_hint(delayed_.end(), shared_.now + delay, held);
}

bool transit::passes_hook(port& origin, packet& traveller, duration& delay) {
  const address peer{.lid = traveller.destination,
                     .qp = traveller.destination_qp,
                     .qkey = traveller.qkey,
                     .service_level = traveller.service_level};
  interception seen{origin, peer, true, traveller.mad};
  shared_.hooks.call(seen);
  if (seen.drop) shared_.drop(drop_cause::hook);
  delay = seen.delay;
  return !seen.drop;
}

}  // namespace madbind::sim
