#include "transport/sim/fabric/roll_call.hpp"

#include <algorithm>
#include <chrono>

#include <madbind/wire/sa.hpp>

#include "transport/sim/fabric/context.hpp"
#include "transport/sim/fabric/forwarding.hpp"

namespace madbind::sim {
namespace {

// OpenSM drops a query during its first sweep, so a question has to be repeated.
constexpr duration between_rounds = std::chrono::milliseconds{50};

/// False if no program takes it.
bool hand_to_program(const port& manager, const packet& question, const agent_table& agents) {
  const address source = [&] {
    address sender = source_of(question, manager);
    sender.pkey_index = manager.index_of(default_pkey).value_or(0);
    return sender;
  }();
  if (question.is_smp() ? manager.host_has_qp0() : manager.host != nullptr) {
    manager.host->receive(question, source);
    return true;
  }
  const agent_table::agent* recipient = agents.recipient(manager, question.destination_qp, question.mad);
  return recipient != nullptr && recipient->owner->deliver(recipient->id, source, question.mad);
}

bool is_idle_program(const client* tenant) noexcept {
  return !tenant->seat.is_living_host && tenant->has_unread_packets();
}

}  // namespace

packet roll_call::question_for(const port& manager, mgmt_class of) const {
  wire::mad mad{};
  mad.header.base_version = wire::base_version;
  mad.header.mgmt_class = of;
  mad.header.class_version = usual_version(of);
  mad.header.method = method::get;
  mad.header.tid = own_tids << 32 | round_;
  mad.header.attribute = raw(is_smp(of) ? smp_attribute::sm_info : sa_attribute::node_record);
  packet made = make_packet(manager, {.lid = manager.lid(), .pkey_index = manager.index_of(default_pkey).value_or(0)},
                            mad, is_smp(of));
  if (is_smp(of)) {
    made.qkey = 0;
    made.smp().m_key = manager.info.m_key;
  } else {
    wire::view<wire::sa_header>(wire::bytes_of(made.mad)).component_mask = 1;  // The LID, which comes first.
    wire::view<wire::be16>(wire::bytes_of(made.mad).subspan(sizeof(wire::sa_header))) = manager.info.lid;
  }
  if (of == mgmt_class::subnet_directed) {
    made.source = made.destination = permissive_lid;
    made.smp().dr_slid = made.smp().dr_dlid = raw(permissive_lid);
  }
  return made;
}

std::uint32_t roll_call::ask(const node_list& nodes, const agent_table& agents, const impairments& faults,
                             time_point now, bool unless_recent) {
  if (unless_recent && (now - began_ < between_rounds || awaits_idle_program(agents, round_))) return 0;
  ++round_;
  began_ = now;
  for (const node& owner : nodes) {
    for (const port& manager : owner.ports) {
      if (!manager.is_sm() || owner.silent) continue;
      const auto put = [&](mgmt_class of) {
        const packet question = question_for(manager, of);
        return !faults.loses_every(question.mad.header, owner) && hand_to_program(manager, question, agents);
      };
      record& so_far = records_[&manager];
      if (put(mgmt_class::subnet) || (!manager.host_has_qp0() && put(mgmt_class::subnet_directed)))
        so_far.sm.asked = round_;
      if (put(mgmt_class::subnet_admin)) so_far.sa.asked = round_;
    }
  }
  return round_;
}

void roll_call::take_answer(const port& from, const wire::mad& reply) {
  const auto known = records_.find(&from);
  const auto round = static_cast<std::uint32_t>(reply.header.tid);
  if (known == records_.end() || round > round_) return;
  record& so_far = known->second;
  const auto status = static_cast<mad_status>(reply.header.status & ~wire::direction_bit);
  if (!is_smp(reply.header.mgmt_class)) {
    // A raw host's kernel says that when no program is there.
    if (from.host == nullptr || status != mad_status::unsupported_attribute)
      so_far.sa.answered = std::max(so_far.sa.answered, round);
  } else if (status == mad_status::ok && round >= so_far.sm.answered) {
    const auto& info = wire::view<wire::sm_info>(std::span{wire::view<wire::smp>(wire::bytes_of(reply)).data});
    so_far.state = std::min(static_cast<smp::sm_state>(wire::sm_bits::state.in(info)), smp::sm_state::master);
    so_far.sm.answered = round;
  }
}

roll_call::answers roll_call::of(const port& manager, std::uint32_t since) const {
  const auto known = records_.find(&manager);
  if (known == records_.end()) return {};
  const record& so_far = known->second;
  return {so_far.sm.answered >= since ? std::optional{so_far.state} : std::nullopt, so_far.sa.answered >= since};
}

bool roll_call::awaits_answers(std::uint32_t since) const {
  return std::ranges::any_of(records_, [since](const auto& entry) { return entry.second.is_open(since); });
}

bool roll_call::awaits_idle_program(const agent_table& agents, std::uint32_t since) const {
  return awaits_answers(since) && std::ranges::all_of(records_, [&](const auto& entry) {
           return !entry.second.is_open(since) || std::ranges::any_of(agents.clients_at(*entry.first), is_idle_program);
         });
}

}  // namespace madbind::sim
