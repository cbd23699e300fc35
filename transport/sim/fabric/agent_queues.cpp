#include "transport/sim/fabric/agent_queues.hpp"

#include <algorithm>
#include <utility>

namespace madbind::sim {

agent_queues::timing& agent_queues::timing_of(const node* which) {
  in_use_ = true;
  return which == nullptr ? usual_ : agents_[which].own;
}

void agent_queues::clear_timings() noexcept {
  usual_ = {};
  for (auto& [which, agent] : agents_) agent.own = {};
  relays_slowly_ = false;
  in_use_ = !jobs_.empty();
}

duration agent_queues::time_for(const node& agent, bool relaying) const noexcept {
  const auto kind = relaying ? &timing::relay : &timing::service;
  const duration usual = (usual_.*kind).value_or(duration{});
  const auto found = agents_.find(&agent);
  return found == agents_.end() ? usual : (found->second.own.*kind).value_or(usual);
}

bool agent_queues::holds_any(const node& agent) const noexcept {
  const auto found = agents_.find(&agent);
  return found != agents_.end() && found->second.held != 0;
}

bool agent_queues::enter(job&& next, time_point now) {
  const node& owner = *next.entry().node;
  agent_state& agent = agents_[&owner];
  if (agent.held > agent.own.depth.value_or(usual_.depth.value_or(UINT64_MAX))) return false;
  ++agent.held;
  agent.busy_until = std::max(agent.busy_until, now) + time_for(owner, next.is_relayed);
  jobs_.emplace_hint(jobs_.end(), agent.busy_until, std::move(next));
  return true;
}

agent_queues::job agent_queues::take_next() {
  job done = std::move(jobs_.extract(jobs_.begin()).mapped());
  --agents_[done.entry().node].held;
  return done;
}

std::size_t agent_queues::discard(const node& agent) {
  if (!holds_any(agent)) return 0;
  agent_state& state = agents_[&agent];
  state = {state.own};
  return std::erase_if(jobs_, [&agent](const auto& next) { return next.second.entry().node == &agent; });
}

}  // namespace madbind::sim
