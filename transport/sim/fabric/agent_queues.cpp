#include "transport/sim/fabric/agent_queues.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace madbind::sim {

namespace {

bool covers(const request_kind& wide, const request_kind& narrow) noexcept {
  return (!wide.mgmt_class || wide.mgmt_class == narrow.mgmt_class) && (!wide.method || wide.method == narrow.method) &&
         (!wide.attribute || wide.attribute == narrow.attribute);
}

}  // namespace

void service_times::set(const request_kind& kind, duration each) {
  std::erase_if(narrowest_first_,
                [&](const auto& old) { return each == duration{} ? covers(kind, old.first) : old.first == kind; });
  narrowest_first_.emplace_back(kind, each);
  std::ranges::sort(narrowest_first_, {}, [](const auto& next) {
    return std::tuple{!next.first.attribute, !next.first.method, !next.first.mgmt_class};
  });
}

std::optional<duration> service_times::of(const wire::mad_header& request) const noexcept {
  const request_kind exact{is_smp(request.mgmt_class) ? mgmt_class::subnet : request.mgmt_class, request.method,
                           attribute{request.attribute.value()}};
  const auto found =
      std::ranges::find_if(narrowest_first_, [&](const auto& next) { return covers(next.first, exact); });
  return found == narrowest_first_.end() ? std::nullopt : std::optional{found->second};
}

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

duration agent_queues::time_for(const node& agent, const packet& traveller, bool relaying) const noexcept {
  const auto in = [&](const timing& set) { return relaying ? set.relay : set.service.of(traveller.mad.header); };
  const auto found = agents_.find(&agent);
  const std::optional<duration> own = found == agents_.end() ? std::nullopt : in(found->second.own);
  return own ? *own : in(usual_).value_or(duration{});
}

bool agent_queues::holds_any(const node& agent) const noexcept {
  const auto found = agents_.find(&agent);
  return found != agents_.end() && found->second.held != 0;
}

bool agent_queues::enter(job&& next, time_point now) {
  const node& owner = *next.entry().node;
  agent_state& agent = agents_[&owner];
  if (next.traveller.is_smp()) {
    if (agent.smps_held > agent.own.depth.value_or(usual_.depth.value_or(UINT64_MAX))) return false;
    ++agent.smps_held;
  }
  ++agent.held;
  agent.busy_until = std::max(agent.busy_until, now) + time_for(owner, next.traveller, next.is_relayed);
  jobs_.emplace_hint(jobs_.end(), agent.busy_until, std::move(next));
  return true;
}

agent_queues::job agent_queues::take_next() {
  job done = std::move(jobs_.extract(jobs_.begin()).mapped());
  agent_state& agent = agents_[done.entry().node];
  --agent.held;
  if (done.traveller.is_smp()) --agent.smps_held;
  return done;
}

std::size_t agent_queues::discard(const node& agent) {
  if (!holds_any(agent)) return 0;
  agent_state& state = agents_[&agent];
  state = {state.own};
  return std::erase_if(jobs_, [&agent](const auto& next) { return next.second.entry().node == &agent; });
}

}  // namespace madbind::sim
