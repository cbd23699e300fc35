#include "transport/sim/fabric/context.hpp"

namespace madbind::sim {

packet make_packet(const port& origin, const address& to, const wire::mad& mad, bool smp) {
  const unsigned path_bits = to.path_bits & ((1U << origin.lmc()) - 1);
  packet made{.source = lid{static_cast<std::uint16_t>(origin.info.lid | path_bits)},
              .destination = to.lid,
              .source_qp = queue_pair{smp ? 0U : 1U},
              .destination_qp = smp ? queue_pair{0} : to.qp,
              .qkey = to.qkey,
              .partition = smp ? default_pkey : origin.pkey_at(to.pkey_index),
              .service_level = static_cast<std::uint8_t>(to.service_level & 0xf),
              .mad = mad};
  if (to.grh && !smp) {
    made.grh = {gid_at(origin, to.grh->local_gid_index), to.grh->gid, to.grh->flow_label, to.grh->traffic_class,
                to.grh->hop_limit};
  }
  return made;
}

void context::raise_trap(port& end, const wire::smp& trap) {
  if (!end.can_send_traps()) return;
  if (const trap_table::trap* fresh = traps.raise(end, trap, now, log)) send_trap(*fresh);
}

void context::send_trap(const trap_table::trap& trap) {
  const address sm{.lid = trap.issuer->sm_lid(), .qkey = 0};
  departures.push_back(
      {trap.issuer, make_packet(*trap.issuer, sm, wire::view<wire::mad>(wire::bytes_of(trap.smp)), true)});
}

void context::train_link(port& end) {
  retrain_link(end, after);
  lids.links_changed();
  readiness.reset();
}

void context::act_on_consequences() {
  for (port* end : after.links_to_retrain) train_link(*end);
  for (const auto& [end, is_new] : after.given_lids) lids.given(*end, is_new, now);
  if (!after.changed_routes.empty()) check_for_loops(hardware.nodes, after.changed_routes, log);
  for (node* reporting : after.switches_to_report) {
    raise_trap(reporting->ports[0], link_state_trap(reporting->ports[0]));
  }
  for (const auto& [end, reregister] : after.changed_ports) {
    for (client* watching : agents.clients_at(*end)) watching->port_changed(reregister);
    if (end->host != nullptr) end->host->port_changed(reregister);
    hosts.note_changed_port(now);
  }
  after.links_to_retrain.clear();
  after.switches_to_report.clear();
  after.changed_ports.clear();
  after.given_lids.clear();
  after.changed_routes.clear();
}

}  // namespace madbind::sim
