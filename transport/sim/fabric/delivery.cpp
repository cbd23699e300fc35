#include "transport/sim/fabric/delivery.hpp"

#include <algorithm>
#include <utility>

#include <madbind/wire/sa.hpp>

#include "transport/sim/fabric/congestion_agent.hpp"
#include "transport/sim/fabric/performance_agent.hpp"
#include "transport/sim/fabric/subnet_agent.hpp"
#include "transport/sim/fabric/transit.hpp"

namespace madbind::sim {
namespace {

bool is_get_or_set(const wire::mad_header& header) noexcept {
  return header.method == method::get || header.method == method::set;
}

bool is_for_subnet_agent(const wire::mad_header& header) noexcept {
  return header.method == method::trap_repress ||
         (is_get_or_set(header) && header.attribute != raw(smp_attribute::sm_info));
}

/// An adapter's firmware takes these before any program can. It refuses the vendor classes.
bool is_for_firmware(const wire::mad_header& header) noexcept {
  const mgmt_class of = header.mgmt_class;
  return is_get_or_set(header) && (of == mgmt_class::performance || of == mgmt_class{0x09} || of == mgmt_class{0x0a} ||
                                   of == mgmt_class::congestion_control);
}

bool is_invalid_cm_mad(const wire::mad_header& header) noexcept {
  return header.mgmt_class == mgmt_class::communication && header.method != method::send &&
         header.attribute != raw(attribute::class_port_info);
}

void make_response(wire::mad_header& header, mad_status status) noexcept {
  header.method = method::get_response;
  header.status = static_cast<std::uint16_t>(
      raw(status) | (header.mgmt_class == mgmt_class::subnet_directed ? wire::direction_bit : 0));
}

std::optional<std::uint8_t> gid_index(const port& end, const gid& wanted) {
  if (wanted.guid == wire::sa_guid && end.is_sm()) return 0;
  for (std::uint8_t index = 0; index < guids_per_port; ++index) {
    const gid own = gid_at(end, index);
    if (own != gid{} && own.guid == wanted.guid && (own == wanted || wanted.prefix == default_subnet_prefix)) {
      return index;
    }
  }
  return std::nullopt;
}

void count_violation(wire::be16& violations) noexcept {
  if (violations != 0xffff) ++violations;
}

}  // namespace

bool delivery::passes_hook(port& entry, packet& traveller) {
  port& end = entry.node->end_port_for(entry);
  interception seen{entry, source_of(traveller, end), false, traveller.mad};
  shared_.hooks.call(seen);
  if (seen.drop) {
    shared_.drop(drop_cause::hook);
    return false;
  }
  if (seen.answer) {
    traveller.mad = *seen.answer;
    if (const auto own = end.index_of(traveller.partition)) traveller.partition = end.pkey_at(*own);
    turn_round(traveller);
    shared_.departures.push_back({&end, traveller, true, seen.delay});
    return false;
  }
  if (seen.delay == duration{}) return true;
  transit_.hold({&entry, traveller, true}, seen.delay);
  return false;
}

void delivery::arrive(port& entry, packet& traveller, bool is_past_hook) {
  port& end = entry.node->end_port_for(entry);
  if (entry.node->silent) return shared_.drop(drop_cause::silent_node);
  // A delayed packet dies with its link. One that a port sends to itself needs none.
  if (!entry.is_up() && traveller.source != permissive_lid && !end.owns(traveller.source)) {
    return shared_.drop(drop_cause::link_down);
  }
  if (!shared_.hooks.empty() && !is_past_hook) {
    // The hook may have changed the node or its link.
    if (passes_hook(entry, traveller)) arrive(entry, traveller, true);
    return;
  }
  if (shared_.reply_buffers.delays(*entry.node, traveller, false) && traveller.is_smp() &&
      traveller.mad.header.method == method::get_response) {
    return transit_.enqueue(shared_.reply_buffers, {{&entry}, traveller});
  }
  accept(entry, traveller);
}

void delivery::accept(port& entry, packet& traveller) {
  port& end = entry.node->end_port_for(entry);
  const wire::mad_header& header = traveller.mad.header;
  if (header.method == method::trap && traveller.is_smp() && end.is_sm()) shared_.traps.reached_sm(header.tid);
  if (traveller.is_smp() ? end.host_has_qp0() : end.host != nullptr) return arrive_at_host(end, traveller);
  if (header.base_version != wire::base_version || traveller.is_smp() != is_smp(header.mgmt_class)) {
    return shared_.drop(drop_cause::malformed);
  }
  if (traveller.is_smp()) return arrive_at_qp0(entry, traveller);
  if (is_multicast(traveller.destination)) return arrive_at_group(end, traveller);
  if (entry.node->type == node_type::router && traveller.grh && !gid_index(end, traveller.grh->destination)) {
    return cross_router(entry, traveller);
  }

  std::optional<pkey> qp_partition;
  if (traveller.destination_qp != queue_pair{1}) {
    const std::span<client* const> here = shared_.agents.clients_at(end);
    const auto owner =
        std::ranges::find(here, traveller.destination_qp, [](const client* one) { return one->seat.qp; });
    if (owner == here.end()) return shared_.drop(drop_cause::unclaimed);
    qp_partition = (*owner)->seat.as.private_partition;
  }
  const std::optional<address> source = admit(end, traveller, qp_partition);
  if (!source) return;
  if (!qp_partition && is_invalid_cm_mad(header)) return shared_.drop(drop_cause::malformed);
  if (!qp_partition && is_for_firmware(header))
    return header.mgmt_class == mgmt_class::performance ? serve_in_turn(entry, traveller) : serve(entry, traveller);
  if (hand_over(end, traveller.destination_qp, *source, traveller.mad)) return;
  if (!is_get_or_set(header)) return shared_.drop(drop_cause::unclaimed);
  answer(end, traveller, mad_status::unsupported_attribute);
}

void delivery::arrive_at_qp0(port& entry, packet& traveller) {
  const wire::mad_header& header = traveller.mad.header;
  if (is_for_subnet_agent(header)) return serve_in_turn(entry, traveller);
  port& end = entry.node->end_port_for(entry);
  if (hand_over(end, queue_pair{0}, source_of(traveller, end), traveller.mad)) return;
  // Linux refuses only what has come off the wire.
  if (!is_get_or_set(header) || is_zero_hop(traveller)) return shared_.drop(drop_cause::unclaimed);
  answer(end, traveller, mad_status::unsupported_attribute);
}

void delivery::serve_in_turn(port& entry, packet& traveller) {
  if (!shared_.smp_queues.delays(*entry.node, traveller, false)) return serve(entry, traveller);
  transit_.enqueue(shared_.smp_queues, {{&entry}, traveller});
}

void delivery::serve(port& entry, packet& traveller) {
  const auto status = traveller.is_smp() ? serve_in_agent(entry, traveller) : serve_in_firmware(entry, traveller.mad);
  if (status) answer(entry.node->end_port_for(entry), traveller, *status);
}

std::optional<mad_status> delivery::serve_in_firmware(port& entry, wire::mad& mad) {
  if (mad.header.mgmt_class == mgmt_class::performance) return serve_performance(entry, mad, shared_.log);
  if (mad.header.mgmt_class != mgmt_class::congestion_control) return mad_status::unsupported_attribute;
  if (passes_cc_key_check(entry, mad, shared_.now)) return serve_congestion_control(entry, mad, shared_.now);
  shared_.drop(drop_cause::wrong_mkey);
  return std::nullopt;
}

std::optional<mad_status> delivery::serve_in_agent(port& entry, packet& traveller) {
  port& end = entry.node->end_port_for(entry);
  const wire::mad_header& header = traveller.mad.header;
  if (!passes_m_key_check(end, traveller.smp(), shared_.now)) {
    count_violation(end.info.m_key_violations);
    shared_.raise_trap(end, bad_mkey_trap(end, traveller));
    shared_.drop(drop_cause::wrong_mkey);
    if (header.method == method::trap_repress) shared_.traps.repress_was_refused(header.tid);
    return std::nullopt;
  }
  if (header.method == method::trap_repress) {
    shared_.traps.repress(end, header.tid);
    return std::nullopt;
  }
  if (header.method == method::set) shared_.readiness.reset();
  return serve_smp(entry, traveller.smp(), shared_.after, shared_.log);
}

void delivery::arrive_at_host(port& end, packet& traveller) {
  const auto source = traveller.is_smp() ? source_of(traveller, end) : admit(end, traveller, std::nullopt);
  if (source) end.host->receive(traveller, *source);
}

agent_verdict delivery::ask_agent(port& end, lid source, wire::mad& mad) {
  packet request{.source = source, .mad = mad};
  std::optional<mad_status> status;
  if (is_for_firmware(mad.header)) {
    status = serve_in_firmware(end, request.mad);
  } else if (is_smp(mad.header.mgmt_class) && is_for_subnet_agent(mad.header)) {
    status = serve_in_agent(end, request);
  } else {
    return agent_verdict::passed;
  }
  transit_.run();
  if (!status) return agent_verdict::consumed;
  mad = request.mad;
  make_response(mad.header, *status);
  return agent_verdict::answered;
}

void delivery::arrive_at_group(port& end, packet& traveller) {
  if (!traveller.grh || traveller.destination_qp != multicast_qp) return shared_.drop(drop_cause::malformed);
  const std::pair group{traveller.grh->destination, traveller.destination};
  bool taken = false;
  for (const client* member : shared_.agents.clients_at(end)) {
    if (std::ranges::count(member->seat.groups, group) == 0) continue;
    packet copy = traveller;
    const std::optional<address> source = admit(end, copy, member->seat.as.private_partition);
    taken = !source || hand_over(end, member->seat.qp, *source, copy.mad) || taken;
  }
  // The sender's own port gets a copy whether or not it has asked for one.
  if (!taken && !end.owns(traveller.source)) shared_.drop(drop_cause::unclaimed);
}

// A router reaches the subnets on its own ports, and needs no table for that.
void delivery::cross_router(port& entry, packet& traveller) {
  capture::global_header& grh = *traveller.grh;
  const auto in_that_subnet = [&grh](const port& end) {
    return end.is_end_port() && end.info.subnet_prefix == grh.destination.prefix;
  };
  const auto exit = std::ranges::find_if(entry.node->ports, in_that_subnet);
  if (exit == entry.node->ports.end() || &*exit == &entry) return shared_.drop(drop_cause::no_route);
  if (grh.hop_limit < 2) return shared_.drop(drop_cause::routing_loop);
  for (const node& candidate : shared_.hardware.nodes) {
    const auto target = std::ranges::find(candidate.ports, grh.destination.guid, &port::guid);
    if (target == candidate.ports.end() || !in_that_subnet(*target)) continue;
    --grh.hop_limit;
    traveller.source = exit->lid();
    traveller.destination = target->lid();
    return shared_.departures.push_back({&*exit, traveller});
  }
  shared_.drop(drop_cause::no_route);
}

/// Checks the keys and the GID. The packet is left with the port's own form of its P_Key, for an answer.
std::optional<address> delivery::admit(port& end, packet& traveller, std::optional<pkey> qp_partition) {
  const auto refuse = [this](drop_cause cause) {
    shared_.drop(cause);
    return std::nullopt;
  };
  address source = source_of(traveller, end);
  const auto index = end.index_admitting(traveller.partition);
  if (!index || !same_partition(qp_partition.value_or(traveller.partition), traveller.partition)) {
    count_violation(end.info.pkey_violations);
    shared_.raise_trap(end, bad_pkey_trap(end, traveller));
    return refuse(drop_cause::wrong_partition);
  }
  if (traveller.qkey != general_services_qkey && end.host == nullptr) {
    count_violation(end.info.qkey_violations);
    shared_.raise_trap(end, bad_qkey_trap(end, traveller));
    return refuse(drop_cause::wrong_qkey);
  }
  source.pkey_index = *index;
  traveller.partition = end.pkey_at(*index);
  if (const auto& grh = traveller.grh) {
    const auto own = is_multicast(traveller.destination) ? std::uint8_t{0} : gid_index(end, grh->destination);
    if (!own) return refuse(drop_cause::wrong_destination);
    source.grh = {grh->source, grh->flow_label, grh->traffic_class, 0xff, *own};
  }
  return source;
}

/// False if no agent claims it.
bool delivery::hand_over(const port& end, queue_pair qp, const address& source, const wire::mad& mad) {
  const agent_table::agent* recipient = shared_.agents.recipient(end, qp, mad);
  // The planes of a port have one QP1 between them.
  for (const port& plane : end.node->ports) {
    if (recipient != nullptr || qp == queue_pair{0} || end.number == 0) break;
    if (plane.is_plane_of(end)) recipient = shared_.agents.recipient(plane, qp, mad);
  }
  if (recipient == nullptr) return false;
  client& owner = *recipient->owner;
  if (wire::is_response(mad.header) && !owner.seat.as.private_partition &&
      !owner.seat.with_grh.admits(mad, source.grh.has_value())) {
    shared_.drop(drop_cause::wrong_grh);
    return true;
  }
  const bool had_room = owner.deliver(recipient->id, source, mad);
  ++(had_room ? owner.seat.received : owner.seat.dropped);
  if (!had_room) shared_.drop(drop_cause::client_overrun);
  return true;
}

void delivery::answer(port& end, packet& request, mad_status status) {
  make_response(request.mad.header, status);
  turn_round(request);
  if (shared_.departures.empty()) return transit_.carry(end, request);
  shared_.departures.push_back({&end, request});
}

}  // namespace madbind::sim
