// How packets leave and travel. How they arrive is in model_delivery.cpp.
#include "transport/sim/fabric/model.hpp"

#include <algorithm>
#include <utility>

#include "transport/sim/fabric/snapshots.hpp"

namespace madbind::sim {
namespace {

constexpr std::size_t most_delayed_packets = std::size_t{1} << 18;

packet wrap(const port& origin, const address& to, const wire::mad& mad, bool smp) {
  const unsigned path_bits = to.path_bits & ((1U << origin.lmc()) - 1);
  packet wrapped{.source = lid{static_cast<std::uint16_t>(origin.info.lid | path_bits)},
                 .destination = to.lid,
                 .source_qp = queue_pair{smp ? 0U : 1U},
                 .destination_qp = smp ? queue_pair{0} : to.qp,
                 .qkey = to.qkey,
                 .partition = smp ? default_pkey : origin.pkey_at(to.pkey_index),
                 .service_level = static_cast<std::uint8_t>(to.service_level & 0xf),
                 .mad = mad};
  if (to.grh && !smp) {
    wrapped.grh = {gid_at(origin, to.grh->local_gid_index), to.grh->gid, to.grh->flow_label, to.grh->traffic_class,
                   to.grh->hop_limit};
  }
  return wrapped;
}

}  // namespace

model::model(topology layout, std::uint64_t seed)
    : layout_{std::move(layout)}, nodes_{power_on(layout_)}, impairments_{seed} {
  if (layout_.saved) restore_snapshot(*layout_.saved, nodes_);
}

inspect::snapshot model::snapshot() const { return take_snapshot(layout_, nodes_); }

std::vector<violation> model::violations() const {
  violation_log so_far = log_;
  lids_.report(so_far);
  traps_.report(so_far);
  return so_far.list();
}

const readiness& model::readiness() {
  if (readiness_) return *readiness_;
  const port_ref usual = layout_.find("").value();
  return readiness_.emplace(assess(nodes_, nodes_[usual.node].ports[usual.number]));
}

port* model::end_port(port_ref at) noexcept {
  if (at.node >= nodes_.size() || at.number >= nodes_[at.node].ports.size()) return nullptr;
  port& found = nodes_[at.node].ports[at.number];
  return found.is_end_port() ? &found : nullptr;
}

std::vector<const port*> model::ports_at(port_ref preferred) const {
  std::vector<const port*> ports;
  for (const port& end : nodes_.at(preferred.node).ports) {
    if (end.is_end_port()) ports.insert(end.number == preferred.number ? ports.begin() : ports.end(), &end);
  }
  return ports;
}

void model::detach(client& leaving) {
  if (agents_.detach(leaving)) change_sm_bit(*leaving.seat.end, false);
}

result<void> model::set_sm(client& asking, bool is_sm) {
  const result<bool> changes = agents_.set_sm(asking, is_sm);
  if (!changes) return changes.error();
  if (*changes) change_sm_bit(*asking.seat.end, is_sm);
  return {};
}

void model::change_sm_bit(port& end, bool is_sm) {
  readiness_.reset();
  end.info.capabilities =
      is_sm ? end.info.capabilities | capability::is_sm : end.info.capabilities & ~capability::is_sm;
  // A master that is leaving has nobody to tell.
  if (is_sm || !end.owns(lid{end.info.sm_lid.value()})) raise_trap(end, capability_trap(end));
  run();
}

bool model::send(client& sender, agent_id agent, const address& to, const wire::mad& mad) {
  const agent_table::agent* from = agents_.find(agent);
  if (from == nullptr || from->owner != &sender) return false;
  port& origin = *sender.seat.end;
  packet traveller = wrap(origin, to, mad, is_smp(mad.header.mgmt_class));
  if (const auto& partition = sender.seat.as.private_partition) {
    if (traveller.is_smp()) return false;
    traveller.source_qp = sender.seat.qp;
    traveller.partition = origin.pkey_at(origin.index_of(*partition).value_or(most_pkeys));
  }
  wire::mad_header& header = traveller.mad.header;
  if (!wire::is_response(header)) {
    header.tid = std::uint64_t{raw(agent)} << 32 | (header.tid & 0xffffffffU);
    if (!sender.seat.as.private_partition) sender.seat.with_grh.note(traveller);
  }
  ++sender.seat.sent;
  launch(origin, traveller, is_smp(from->spec.mgmt_class));
  return true;
}

void model::launch(port& origin, packet& traveller, bool by_qp0) {
  // A MAD leaves by its agent's queue pair, and QP0 talks only to QP0.
  if (traveller.is_smp() != by_qp0 && !is_zero_hop(traveller)) {
    ++stats_.packets;
    return drop(drop_cause::malformed);
  }
  check_address(origin, traveller);
  if (traveller.mad.header.method == method::trap_repress && by_qp0) traps_.repress_was_sent(traveller);
  carry(origin, traveller);
  run();
}

void model::check_address(const port& origin, const packet& traveller) {
  const wire::smp& smp = traveller.smp();
  if (smp.header.mgmt_class != mgmt_class::subnet_directed || traveller.destination == permissive_lid) return;
  if (((smp.header.status & wire::direction_bit) == 0 ? smp.dr_slid : smp.dr_dlid) != raw(permissive_lid)) return;
  log_.note(violation_kind::directed_route_dlid, "{} sends a directed-route SMP to LID {}, not to 0xffff",
            origin.name(), raw(traveller.destination));
}

void model::set_host(port& end, raw_host* host) {
  end.host = host;
  if (host == nullptr && end.is_sm()) change_sm_bit(end, false);
}

void model::send_raw(port& origin, queue_pair own, const address& to, const wire::mad& mad) {
  packet traveller = wrap(origin, to, mad, own == queue_pair{0});
  traveller.source_qp = own;
  traveller.destination_qp = to.qp;
  launch(origin, traveller, own == queue_pair{0});
}

time_point model::next_deadline() const noexcept {
  return std::min({delayed_.empty() ? never : delayed_.begin()->first, agent_queues_.next_deadline(),
                   reply_buffers_.next_deadline(), traps_.next_deadline()});
}

// Each event happens at its own time, so that what it causes is not made later by a host that is slow to call.
void model::advance(time_point now) {
  for (time_point due = next_deadline(); due <= now; due = next_deadline()) {
    now_ = std::max(now_, due);
    if (agent_queues_.next_deadline() == due) {
      finish(agent_queues_.take_next());
    } else if (reply_buffers_.next_deadline() == due) {
      agent_queues::job reply = reply_buffers_.take_next();
      accept(reply.entry(), reply.traveller);
    } else if (!delayed_.empty() && delayed_.begin()->first == due) {
      auto next = delayed_.extract(delayed_.begin());
      arrive(*next.mapped().at, next.mapped().traveller, next.mapped().is_past_hook);
    } else if (const trap_table::trap* again = traps_.take_due(now_)) {
      send_trap(*again);
    }
    run();
  }
  now_ = std::max(now_, now);
}

void model::run() {
  if (is_in_hook_) return;  // Whoever has brought the hook its packet goes on with this.
  do {
    while (!departures_.empty()) {
      in_transit next = departures_.front();
      departures_.pop_front();
      carry(*next.at, next.traveller, next.is_past_hook, next.delay);
    }
    act_on_consequences();
  } while (!departures_.empty());
}

void model::carry(port& origin, packet& traveller, bool is_past_hook, duration queued) {
  ++stats_.packets;
  if (traveller.is_smp()) ++stats_.smps;
  if (origin.node->silent) return drop(drop_cause::silent_node);
  if (!hooks_.empty() && !is_past_hook && !passes_hook_leaving(origin, traveller, queued)) return;
  if (watcher_) watcher_(now_, traveller);
  if (packet_time_ != duration{} && !is_zero_hop(traveller)) {
    time_point& until = sending_until_[&origin];
    until = std::max(until, now_) + packet_time_;
    queued += until - now_;
  }
  if (agent_queues_.relays_slowly() && traveller.is_smp()) return carry_through_agents(origin, traveller, queued);
  if (traveller.is_smp() || !is_multicast(traveller.destination)) {
    return complete(forward(origin, traveller, impairments_, nullptr), traveller, queued);
  }
  for (multicast_copy& copy : flood(origin, traveller, impairments_)) complete(copy.at, copy.traveller, queued);
}

void model::carry_through_agents(port& origin, packet& traveller, duration queued) {
  std::vector<port*> relays;
  arrival end = forward(origin, traveller, impairments_, &relays);
  end.fate.delay += queued;
  std::ranges::reverse(relays);
  relay({end, traveller, std::move(relays), true});
}

void model::relay(agent_queues::job&& next) {
  while (!next.relays.empty() && !agent_queues_.delays(*next.entry().node, true)) next.relays.pop_back();
  if (next.relays.empty()) return complete(next.end, next.traveller, {});
  enqueue(agent_queues_, std::move(next));
}

void model::enqueue(agent_queues& queues, agent_queues::job&& next) {
  port& entry = next.entry();
  if (queues.size() >= most_delayed_packets) return drop(drop_cause::congestion);
  if (queues.enter(std::move(next), now_)) return;
  entry.counters.add(port_counter::vl15_dropped);
  drop(drop_cause::smp_overrun);
}

void model::finish(agent_queues::job&& done) {
  if (done.entry().node->silent) return drop(drop_cause::silent_node);
  if (!done.is_relayed) return serve_at_qp0(done.entry(), done.traveller);
  done.relays.pop_back();
  relay(std::move(done));
}

void model::complete(const arrival& at, packet& traveller, duration queued) {
  if (at.entry == nullptr) return drop(at.cause);
  if (at.fate.corrupt) return drop(drop_cause::corruption);  // It has crossed no link.
  const duration delay = queued + at.fate.delay;
  if (delay == duration{} && !at.fate.doubled) return arrive(*at.entry, traveller);
  for (unsigned copies = at.fate.doubled ? 2 : 1; copies > 0; --copies) {
    in_transit copy{at.entry, traveller};
    delay == duration{} ? arrive(*copy.at, copy.traveller) : hold(copy, delay);
  }
}

void model::hold(const in_transit& held, duration delay) {
  if (delayed_.size() >= most_delayed_packets) return drop(drop_cause::congestion);
  delayed_.emplace_hint(delayed_.end(), now_ + delay, held);
}

void model::raise_trap(port& end, const wire::smp& trap) {
  if (!is_unicast(lid{end.info.sm_lid.value()}) || !is_unicast(end.lid())) return;
  if (const trap_table::trap* fresh = traps_.raise(end, trap, now_, log_)) send_trap(*fresh);
}

void model::send_trap(const trap_table::trap& trap) {
  const address sm{.lid = lid{trap.issuer->info.sm_lid.value()}, .qkey = 0};
  departures_.push_back({trap.issuer, wrap(*trap.issuer, sm, wire::view<wire::mad>(wire::bytes_of(trap.smp)), true)});
}

void model::train_link(port& end) {
  retrain_link(end, after_);
  lids_.links_changed();
  readiness_.reset();
}

void model::act_on_consequences() {
  for (port* end : after_.links_to_retrain) train_link(*end);
  for (const auto& [end, is_new] : after_.given_lids) lids_.given(*end, is_new, now_);
  for (const auto& [start, to] : after_.changed_routes) check_for_loop(*start, to, nodes_.size(), log_);
  for (node* reporting : after_.switches_to_report) {
    raise_trap(reporting->ports[0], link_state_trap(reporting->ports[0]));
  }
  for (const auto& [end, reregister] : after_.changed_ports) {
    for (client* watching : agents_.clients_at(*end)) watching->port_changed(reregister);
    if (end->host != nullptr) end->host->port_changed(reregister);
  }
  after_.links_to_retrain.clear();
  after_.switches_to_report.clear();
  after_.changed_ports.clear();
  after_.given_lids.clear();
  after_.changed_routes.clear();
}

}  // namespace madbind::sim
