#include "transport/sim/fabric/agent_table.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace madbind::sim {
namespace {

constexpr std::size_t most_agents_per_client = 1024;

}  // namespace

void agent_table::attach(client& joining, port& end) { ports_[&end].clients.push_back(&joining); }

bool agent_table::detach(client& leaving, const port& end) {
  if (const auto owned = by_owner_.find(&leaving); owned != by_owner_.end()) {
    while (!owned->second.empty()) remove(leaving, owned->second.back());
    by_owner_.erase(owned);
  }
  tenants& here = ports_[&end];
  const bool was_sm = here.sm == &leaving;
  if (was_sm) here.sm = nullptr;
  std::erase(here.clients, &leaving);
  if (here.clients.empty()) ports_.erase(&end);
  return was_sm;
}

std::span<client* const> agent_table::clients_at(const port& end) const {
  const auto here = ports_.find(&end);
  return here == ports_.end() ? std::span<client* const>{} : here->second.clients;
}

result<agent_id> agent_table::add(client& owner, port& end, const agent_spec& spec) {
  std::vector<agent_id>& owned = by_owner_[&owner];
  if (owned.size() == most_agents_per_client) {
    return error{errc::queue_full, fmt::format("one opening of a port has at most {} binds", most_agents_per_client)};
  }
  std::vector<agent_id>& responders = ports_[&end].responders;
  for (const agent_id other : responders) {
    if (agents_.at(other).spec.conflicts_with(spec)) {
      return error{errc::in_use, "another bind on this port already receives one of those methods"};
    }
  }
  const agent_id id{++last_id_};
  agents_.emplace(id, agent{id, &owner, &end, spec});
  owned.push_back(id);
  if (!spec.methods.empty()) responders.push_back(id);
  return id;
}

void agent_table::remove(const client& owner, agent_id id) {
  const auto found = agents_.find(id);
  if (found == agents_.end() || found->second.owner != &owner) return;
  std::erase(ports_.at(found->second.end).responders, id);
  std::erase(by_owner_.at(&owner), id);
  agents_.erase(found);
}

const agent_table::agent* agent_table::find(agent_id id) const noexcept {
  const auto found = agents_.find(id);
  return found == agents_.end() ? nullptr : &found->second;
}

const agent_table::agent* agent_table::recipient(const port& end, const wire::mad& mad) const noexcept {
  const wire::mad_header& header = mad.header;
  if (wire::is_response(header)) {
    const agent* asker = find(agent_id{static_cast<std::uint32_t>(header.tid >> 32)});
    return asker != nullptr && asker->end == &end ? asker : nullptr;
  }
  const auto here = ports_.find(&end);
  if (here == ports_.end()) return nullptr;
  for (const agent_id id : here->second.responders) {
    if (const agent* candidate = find(id); candidate->spec.claims(mad)) return candidate;
  }
  return nullptr;
}

result<bool> agent_table::set_sm(client& asking, const port& end, bool is_sm) {
  client*& holder = ports_[&end].sm;
  if (is_sm && holder != nullptr && holder != &asking) {
    return error{errc::in_use, "another subnet manager is running on this port"};
  }
  if (is_sm == (holder == &asking)) return false;
  holder = is_sm ? &asking : nullptr;
  return true;
}

}  // namespace madbind::sim
