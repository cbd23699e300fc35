#include "transport/sim/fabric/model.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "transport/sim/fabric/forwarding.hpp"
#include "transport/sim/fabric/subnet_agent.hpp"
#include "transport/sim/fabric/traps.hpp"

namespace madbind::sim {
namespace {

bool is_get_or_set(const wire::mad_header& header) noexcept {
  return header.method == method::get || header.method == method::set;
}

/// The entry of the port's table that admits `key`. Two limited members cannot talk; a full one is preferred.
std::optional<std::uint16_t> admitting_index(const port& end, pkey key) noexcept {
  std::optional<std::uint16_t> limited;
  if (same_partition(key, pkey{0})) return std::nullopt;
  for (std::uint16_t index = 0; index < std::max<std::size_t>(end.pkeys.size(), 1); ++index) {
    const pkey own = end.pkey_at(index);
    if (!same_partition(own, key)) continue;
    if (raw(own) >= 0x8000) return index;
    if (raw(key) >= 0x8000 && !limited) limited = index;
  }
  return limited;
}

std::optional<std::uint8_t> gid_index(const port& end, const gid& wanted) {
  for (std::uint8_t index = 0; index < guids_per_port; ++index) {
    const gid own = gid_at(end, index);
    if (own != gid{} && own.guid == wanted.guid && (own == wanted || wanted.prefix == default_subnet_prefix))
      return index;
  }
  return std::nullopt;
}

packet wrap(const port& origin, const address& to, const wire::mad& mad) {
  const bool smp = is_smp(mad.header.mgmt_class);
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
    : layout_{std::move(layout)}, nodes_{power_on(layout_)}, random_{seed} {}

port* model::end_port(port_ref at) noexcept {
  if (at.node >= nodes_.size() || at.number >= nodes_[at.node].ports.size()) return nullptr;
  port& found = nodes_[at.node].ports[at.number];
  return found.is_end_port() ? &found : nullptr;
}

port_info model::describe(const port& end) {
  port_info info{.device = std::string{device_name},
                 .number = end.number,
                 .guid = end.guid,
                 .node_guid = end.node->description->guid,
                 .state = end.state(),
                 .lid = end.lid(),
                 .lmc = end.lmc(),
                 .sm_lid = lid{end.info.sm_lid.value()},
                 .sm_service_level = static_cast<std::uint8_t>(end.info.neighbor_mtu_sm_sl & 0xf),
                 .gid = gid_at(end, 0)};
  for (std::size_t index = 0; index < pkeys_per_port; ++index) info.pkeys.push_back(end.pkey_at(index));
  return info;
}

std::vector<port_info> model::ports_at(port_ref preferred) const {
  std::vector<port_info> ports;
  for (const port& end : nodes_.at(preferred.node).ports) {
    if (end.is_end_port()) ports.insert(end.number == preferred.number ? ports.begin() : ports.end(), describe(end));
  }
  return ports;
}

void model::detach(client& leaving, port& end) {
  if (agents_.detach(leaving, end)) change_sm_bit(end, false);
}

result<void> model::set_sm(client& asking, port& end, bool is_sm) {
  const result<bool> changes = agents_.set_sm(asking, end, is_sm);
  if (!changes) return changes.error();
  if (*changes) change_sm_bit(end, is_sm);
  return {};
}

void model::change_sm_bit(port& end, bool is_sm) {
  end.info.capabilities =
      is_sm ? end.info.capabilities | capability::is_sm : end.info.capabilities & ~capability::is_sm;
  // A master that is leaving has nobody to tell.
  if (is_sm || !end.owns(lid{end.info.sm_lid.value()})) send_trap(end, capability_trap(end));
  run();
}

result<void> model::set_loss(double probability) {
  if (std::isnan(probability) || probability < 0 || probability > 1) {
    return error{errc::invalid_argument, fmt::format("a loss of {} is not a probability from 0 to 1", probability)};
  }
  loss_ = probability;
  return {};
}

bool model::send(const client& sender, agent_id agent, const address& to, const wire::mad& mad) {
  const agent_table::agent* from = agents_.find(agent);
  if (from == nullptr || from->owner != &sender) return false;
  packet traveller = wrap(*from->end, to, mad);
  wire::mad_header& header = traveller.mad.header;
  if (!wire::is_response(header)) header.tid = std::uint64_t{raw(agent)} << 32 | (header.tid & 0xffffffffU);
  carry(*from->end, traveller);
  run();
  return true;
}

void model::run() {
  do {
    while (!departures_.empty()) {
      departure next = departures_.front();
      departures_.pop_front();
      carry(*next.origin, next.traveller);
    }
    act_on_consequences();
  } while (!departures_.empty());
}

void model::carry(port& origin, packet& traveller) {
  ++stats_.packets;
  if (traveller.is_smp()) ++stats_.smps;
  // The top 53 bits, so that the same seed loses the same packets with any standard library.
  if (loss_ > 0 && static_cast<double>(random_() >> 11) * 0x1p-53 < loss_) return drop(drop_cause::loss);
  const arrival at = forward(origin, traveller);
  if (at.entry == nullptr) return drop(at.cause);
  arrive(*at.entry, traveller);
}

void model::arrive(port& entry, packet& traveller) {
  port& end = entry.node->end_port_for(entry);
  const wire::mad_header& header = traveller.mad.header;
  if (header.base_version != wire::base_version || traveller.is_smp() != is_smp(header.mgmt_class)) {
    return drop(drop_cause::malformed);
  }
  if (traveller.is_smp()) {
    if (header.method == method::trap_repress && header.tid >> 32 == 0) return;
    if (is_get_or_set(header) && header.attribute != raw(smp_attribute::sm_info)) {
      return answer(end, traveller, serve_smp(entry, traveller.smp(), after_));
    }
  } else if (traveller.destination_qp != queue_pair{1}) {
    return drop(drop_cause::unclaimed);
  } else if (traveller.qkey != general_services_qkey) {
    return drop(drop_cause::wrong_qkey);
  }
  hand_to_client(end, traveller);
}

void model::hand_to_client(port& end, packet& traveller) {
  address source{.lid = traveller.source,
                 .qp = traveller.source_qp,
                 .qkey = traveller.qkey,
                 .service_level = traveller.service_level};
  if (end.owns(traveller.destination)) {
    source.path_bits = static_cast<std::uint8_t>(raw(traveller.destination) & ((1U << end.lmc()) - 1));
  }
  if (!traveller.is_smp()) {
    const auto index = admitting_index(end, traveller.partition);
    if (!index) return drop(drop_cause::wrong_partition);
    source.pkey_index = *index;
    traveller.partition = end.pkey_at(*index);
  }
  if (const auto& grh = traveller.grh) {
    const auto index = gid_index(end, grh->destination);
    if (!index) return drop(drop_cause::wrong_destination);
    source.grh = {grh->source, grh->flow_label, grh->traffic_class, 0xff, *index};
  }

  if (const agent_table::agent* recipient = agents_.recipient(end, traveller.mad)) {
    if (!recipient->owner->deliver(recipient->id, source, traveller.mad)) drop(drop_cause::client_overrun);
  } else if (is_get_or_set(traveller.mad.header)) {
    answer(end, traveller, mad_status::unsupported_attribute);
  } else {
    drop(drop_cause::unclaimed);
  }
}

void model::answer(port& end, packet& request, mad_status status) {
  wire::mad_header& header = request.mad.header;
  header.method = method::get_response;
  header.status = static_cast<std::uint16_t>(
      raw(status) | (header.mgmt_class == mgmt_class::subnet_directed ? wire::direction_bit : 0));
  std::swap(request.source, request.destination);
  std::swap(request.source_qp, request.destination_qp);
  if (request.grh) std::swap(request.grh->source, request.grh->destination);
  departures_.push_back({&end, request});
}

void model::send_trap(port& end, const wire::smp& trap) {
  const lid sm{end.info.sm_lid.value()};
  if (!is_unicast(sm) || !is_unicast(end.lid())) return;
  packet traveller = wrap(end, {.lid = sm}, wire::view<wire::mad>(wire::bytes_of(trap)));
  traveller.mad.header.tid = ++last_trap_tid_;
  departures_.push_back({&end, traveller});
}

void model::act_on_consequences() {
  for (port* end : after_.links_to_retrain) retrain_link(*end, after_);
  for (node* reporting : after_.switches_to_report)
    send_trap(reporting->ports[0], link_state_trap(reporting->ports[0]));
  for (const auto& [end, reregister] : after_.changed_ports) {
    for (client* watching : agents_.clients_at(*end)) watching->port_changed(reregister);
  }
  after_.links_to_retrain.clear();
  after_.switches_to_report.clear();
  after_.changed_ports.clear();
}

}  // namespace madbind::sim
