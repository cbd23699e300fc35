#include "transport/sim/fabric/model.hpp"

#include <algorithm>

#include "transport/ib/audit/forwarding.hpp"
#include "transport/sim/fabric/addition.hpp"
#include "transport/sim/fabric/snapshots.hpp"

namespace madbind::sim {

model::model(topology layout, std::uint64_t seed) : shared_{layout, seed} {
  restore_snapshot(layout, shared_.hardware.nodes);
  const auto has_levels = [](const topology::node& owner) {
    return std::ranges::any_of(owner.ports, [](const topology::port& end) { return !end.service_levels.empty(); });
  };
  if (layout.depth != inspect::depth::cables && std::ranges::any_of(layout.nodes, has_levels))
    with_levels_ = static_cast<inspect::snapshot&&>(layout);
}

inspect::snapshot model::snapshot() const {
  inspect::snapshot made = take_snapshot(shared_.hardware.nodes);
  made.vantage = shared_.hardware.vantage;
  made.is_unmanaged = shared_.is_unmanaged;
  made.lacks = {inspect::aspect::sa, inspect::aspect::multicast_members, inspect::aspect::paths};
  add_members(shared_.hardware.nodes, shared_.hosts, made);
  if (inspect::has_sm(made)) made.lacks.insert(inspect::aspect::subnet_manager);
  if (with_levels_) keep_levels(*with_levels_, made);
  return made;
}

result<std::vector<violation>> model::violations() const {
  if (!hook_soundness()) return hook_soundness().error();
  violation_log so_far = shared_.log;
  shared_.lids.report(so_far);
  shared_.traps.report(so_far);
  return so_far.list();
}

result<readiness> model::readiness(std::uint32_t round) {
  if (!hook_soundness()) return hook_soundness().error();
  const node_list& nodes = hardware().nodes;
  if (!shared_.readiness)
    shared_.readiness = judge_hardware(nodes, shared_.hosts, hardware().at(hardware().find("").value()));
  const hardware_verdict& state = *shared_.readiness;
  if (!state.obstacle.empty()) return sim::readiness{state.obstacle};
  if (std::string work = shared_.hosts.unfinished_work(); !work.empty()) return sim::readiness{std::move(work)};

  roll_call& managers = shared_.roll_call;
  const auto ask = [&] { return managers.ask(nodes, shared_.agents, shared_.impairments, shared_.now, round != 0); };
  sim::readiness found{.has_leftovers = state.has_leftovers, .round = round == 0 ? ask() : round};
  found.obstacle = judge_managers(nodes, state.subnets, managers, found.round);
  if (found.obstacle.empty()) return found;
  found.awaits_answers = managers.awaits_answers(found.round);
  found.awaits_idle_program = managers.awaits_idle_program(shared_.agents, found.round);
  found.has_just_asked = round == 0 || ask() != 0;
  return found;
}

result<std::vector<port_status>> model::ports_at(std::string_view node_name) const {
  const result<port_ref> usual = shared_.hardware.find(node_name);
  if (!usual) return usual.error();
  std::vector<port_status> ports;
  for (const port& end : shared_.hardware.nodes[usual->node].ports) {
    if (end.is_end_port()) ports.insert(end.number == usual->number ? ports.begin() : ports.end(), status_of(end));
  }
  for (port_status& next : ports) next.info.is_unmanaged = shared_.is_unmanaged;
  return ports;
}

result<std::vector<base::adapter>> model::adapters_of(std::string_view server) const {
  return shared_.hardware.adapters_of(server);
}

void model::set_standing(const port& end, host_standing standing) {
  shared_.hosts.set(end, std::move(standing), shared_.now);
  shared_.readiness.reset();
}

result<void> model::attach(client& joining, std::string_view node_name, std::uint8_t number, const opening& as,
                           std::int32_t process) {
  const result<port_ref> home = hardware().find(node_name);
  if (!home) return home.error();
  port* const end = hardware().end_port({home->node, number});
  if (end == nullptr) return error{errc::no_such_port, "the simulated node has no such port"};
  return shared_.agents.attach(joining, *end, as, process);
}

void model::detach(client& leaving) {
  if (!shared_.agents.detach(leaving)) return;
  change_sm_bit(*leaving.seat.end, false);
  leaving.seat.end->sm_has_died = !leaving.seat.leaves_on_purpose;
}

result<void> model::set_sm(client& asking, bool is_sm) {
  const result<bool> changes = shared_.agents.set_sm(asking, is_sm);
  if (!changes) return changes.error();
  if (*changes) change_sm_bit(*asking.seat.end, is_sm);
  return {};
}

void model::change_sm_bit(port& end, bool is_sm) {
  shared_.readiness.reset();
  shared_.is_unmanaged = false;
  end.sm_has_died = false;
  end.info.capabilities =
      is_sm ? end.info.capabilities | capability::is_sm : end.info.capabilities & ~capability::is_sm;
  // A master that is leaving has nobody to tell.
  if (is_sm || !end.owns(end.sm_lid())) shared_.raise_trap(end, capability_trap(end));
  transit_.run();
}

bool model::send(client& sender, agent_id agent, const address& to, const wire::mad& mad) {
  const agent_table::agent* from = shared_.agents.find(agent);
  if (from == nullptr || from->owner != &sender) return false;
  port& origin = *sender.seat.end;
  if (roll_call::is_answer(mad.header)) {
    shared_.roll_call.take_answer(origin, mad);
    return true;
  }
  packet traveller = make_packet(origin, to, mad, is_smp(mad.header.mgmt_class));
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
  transit_.launch(origin, traveller, is_smp(from->spec.mgmt_class));
  return true;
}

void model::set_host(port& end, raw_host* host) {
  end.host = host;
  if (host == nullptr && end.is_sm()) change_sm_bit(end, false);
}

void model::send_raw(port& origin, queue_pair own, const address& to, const wire::mad& mad) {
  if (roll_call::is_answer(mad.header)) return shared_.roll_call.take_answer(origin, mad);
  packet traveller = make_packet(origin, to, mad, own == queue_pair{0});
  traveller.source_qp = own;
  traveller.destination_qp = to.qp;
  transit_.launch(origin, traveller, own == queue_pair{0});
}

result<void> model::apply(const fault& wanted) try {
  apply_fault(wanted, shared_);
  shared_.readiness.reset();
  shared_.lids.links_changed();
  transit_.run();
  return {};
} catch (const failure& refusal) {
  return error{refusal.code(), refusal.what()};
}

result<void> model::add(const topology& part, std::size_t most_nodes) try {
  add_part(part, most_nodes, shared_);
  shared_.hosts.note_new_cables(shared_.now);
  transit_.run();
  return {};
} catch (const failure& refusal) {
  return error{refusal.code(), refusal.what()};
}

result<void> model::set_hook(std::string_view node_name, packet_hook hook) {
  const result<port_ref> found = hardware().find(node_name);
  if (!found) return found.error();
  shared_.hooks.set(node_name.empty() ? nullptr : &hardware().nodes[found->node], std::move(hook));
  return {};
}

}  // namespace madbind::sim
