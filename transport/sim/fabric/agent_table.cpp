#include "transport/sim/fabric/agent_table.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace madbind::sim {
namespace {

constexpr std::size_t most_agents_per_client = 1024;
constexpr std::size_t most_groups_per_client = 16384;
constexpr std::uint32_t first_private_qp = 0x100;
constexpr std::size_t grh_requests_kept = 32768;

bool may_share(const client& one, const client& other) noexcept {
  return &one != &other &&
         (one.seat.qp != other.seat.qp || (one.seat.as.family != 0 && one.seat.as.family == other.seat.as.family));
}

}  // namespace

void grh_requests::note(const packet& request) {
  if (!request.grh && recent_.empty() && older_.empty()) return;
  const key which{request.mad.header.tid, raw(request.mad.header.mgmt_class)};
  if (request.grh) {
    if (recent_.size() == grh_requests_kept) older_ = std::exchange(recent_, {});
    recent_.insert(which);
  } else {
    recent_.erase(which);
    older_.erase(which);
  }
}

// RMPP runs in the clients, and the kernel passes such segments on unmatched.
bool grh_requests::admits(const wire::mad& reply, bool has_grh) const {
  if (!has_grh && recent_.empty() && older_.empty()) return true;
  const key which{reply.header.tid, raw(reply.header.mgmt_class)};
  return wire::is_rmpp(reply) || has_grh == (recent_.contains(which) || older_.contains(which));
}

result<void> agent_table::attach(client& joining, port& end, const opening& as, std::int32_t process) {
  if (end.host != nullptr) return error{errc::in_use, "the port belongs to a guest's kernel"};
  if (as.private_partition && !end.index_of(*as.private_partition)) {
    return error{errc::unsupported,
                 fmt::format("the port is not a member of the partition {:#06x}", raw(*as.private_partition))};
  }
  joining.seat = {.end = &end, .as = as, .process = process};
  if (as.private_partition) {
    joining.seat.qp = queue_pair{first_private_qp + (queue_pairs_made_++ % (raw(multicast_qp) - first_private_qp))};
  }
  ports_[&end].clients.push_back(&joining);
  clients_.push_back(&joining);
  return {};
}

void agent_table::attach_host(client& joining, port& end) {
  joining.seat = {.end = &end, .is_living_host = true};
  ports_[&end].clients.push_back(&joining);
}

bool agent_table::detach(client& leaving) {
  while (!leaving.seat.agents.empty()) remove(leaving, leaving.seat.agents.back());
  tenants& here = ports_[leaving.seat.end];
  const bool was_sm = here.sm == &leaving;
  if (was_sm) here.sm = nullptr;
  std::erase(here.clients, &leaving);
  std::erase(clients_, &leaving);
  if (here.clients.empty()) ports_.erase(leaving.seat.end);
  return was_sm;
}

std::span<client* const> agent_table::clients_at(const port& end) const {
  const auto here = ports_.find(&end);
  return here == ports_.end() ? std::span<client* const>{} : here->second.clients;
}

std::vector<client_info> agent_table::describe_clients() const {
  std::vector<client_info> all;
  all.reserve(clients_.size());
  for (const client* next : clients_) {
    const client::tenancy& seat = next->seat;
    client_info info{.process = seat.process,
                     .node = seat.end->node->description,
                     .port = seat.end->guid,
                     .port_number = seat.end->number,
                     .qp = seat.qp,
                     .is_sm = ports_.at(seat.end).sm == next,
                     .sent = seat.sent,
                     .received = seat.received,
                     .dropped = seat.dropped};
    for (const agent_id id : seat.agents) info.classes.push_back(agents_.at(id).spec.mgmt_class);
    std::ranges::sort(info.classes);
    info.classes.erase(std::ranges::unique(info.classes).begin(), info.classes.end());
    all.push_back(std::move(info));
  }
  return all;
}

result<agent_id> agent_table::add(client& owner, const agent_spec& spec) {
  if (owner.seat.agents.size() == most_agents_per_client) {
    return error{errc::queue_full, fmt::format("one opening of a port has at most {} binds", most_agents_per_client)};
  }
  if (owner.seat.as.private_partition && is_smp(spec.mgmt_class)) {
    return error{errc::unsupported, "SMPs need QP0, and this is a private queue pair"};
  }
  if (!owner.seat.as.private_partition && spec.conflicts_with({mgmt_class::communication, 2, {method::send}}))
    return error{errc::in_use, "the kernel's connection manager receives the Sends of that class"};
  std::vector<agent_id>& responders = ports_[owner.seat.end].responders;
  for (const agent_id id : responders) {
    if (const agent& other = agents_.at(id); other.spec.conflicts_with(spec) && !may_share(owner, *other.owner)) {
      return error{errc::in_use, "another bind on this port already receives one of those methods"};
    }
  }
  const agent_id id{++last_id_};
  last_found_ = nullptr;
  agents_.emplace(id, agent{id, &owner, spec});
  owner.seat.agents.push_back(id);
  if (!spec.methods.empty()) responders.push_back(id);
  return id;
}

void agent_table::remove(client& owner, agent_id id) {
  if (std::erase(owner.seat.agents, id) == 0) return;
  std::erase(ports_.at(owner.seat.end).responders, id);
  last_found_ = nullptr;
  agents_.erase(id);
}

const agent_table::agent* agent_table::find(agent_id id) const noexcept {
  if (last_found_ != nullptr && last_found_->id == id) return last_found_;
  const auto found = agents_.find(id);
  return last_found_ = found == agents_.end() ? nullptr : &found->second;
}

void agent_table::prefer(const client& owner) {
  std::ranges::partition(ports_.at(owner.seat.end).responders,
                         [this, &owner](agent_id id) { return agents_.at(id).owner == &owner; });
}

const agent_table::agent* agent_table::recipient(const port& end, queue_pair qp, const wire::mad& mad) const noexcept {
  const auto listens_there = [&end, qp](const agent& one) {
    return one.owner->seat.end == &end && one.owner->seat.qp == std::max(qp, queue_pair{1});
  };
  if (wire::is_response(mad.header)) {
    const agent* asker = find(agent_id{static_cast<std::uint32_t>(mad.header.tid >> 32)});
    return asker != nullptr && listens_there(*asker) ? asker : nullptr;
  }
  const auto here = ports_.find(&end);
  if (here == ports_.end()) return nullptr;
  for (const agent_id id : here->second.responders) {
    if (const agent* candidate = find(id); listens_there(*candidate) && candidate->spec.claims(mad)) return candidate;
  }
  return nullptr;
}

result<bool> agent_table::set_sm(client& asking, bool is_sm) {
  if (asking.seat.as.private_partition) {
    return error{errc::unsupported, "a subnet manager needs QP0, and this is a private queue pair"};
  }
  client*& holder = ports_[asking.seat.end].sm;
  if (is_sm && holder != nullptr && holder != &asking) {
    return error{errc::in_use, "another subnet manager is running on this port"};
  }
  if (is_sm == (holder == &asking)) return false;
  holder = is_sm ? &asking : nullptr;
  return true;
}

result<void> agent_table::attach_group(client& member, const gid& group, lid group_lid) {
  if (!member.seat.as.private_partition) return error{errc::unsupported, "multicast needs a private queue pair"};
  if (!is_multicast(group) || !is_multicast(group_lid)) {
    return error{errc::invalid_argument, "a group needs a multicast GID and a multicast LID"};
  }
  if (member.seat.groups.size() == most_groups_per_client) {
    return error{errc::queue_full, fmt::format("a queue pair has at most {} groups", most_groups_per_client)};
  }
  member.seat.groups.emplace_back(group, group_lid);
  return {};
}

void agent_table::detach_group(client& member, const gid& group, lid group_lid) {
  auto& groups = member.seat.groups;
  if (const auto found = std::ranges::find(groups, std::pair{group, group_lid}); found != groups.end()) {
    groups.erase(found);
  }
}

}  // namespace madbind::sim
