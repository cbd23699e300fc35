#include "txn/pacing/retry_queue.hpp"

#include <algorithm>
#include <chrono>

#include <madbind/wire/smp.hpp>

namespace madbind::txn {
namespace {

// With OpenSM's timeout of 200 ms, an SMP is held for up to 4 s, and its route is given up after one more series.
constexpr int timeouts_held = 20;
constexpr int timeouts_of_patience = 24;

duration timeouts(int count, const operation& smp) noexcept {
  constexpr duration longest = std::chrono::hours{24};  // So that no product overflows.
  return count * std::min(smp.policy.timeout, longest);
}

// A device that was silent in the last sweep too has used up its patience.
time_point held_until(const operation& smp) noexcept {
  const route& way = *smp.state.pacing.route;
  return std::min({smp.state.first_sent, way.silent_since, way.end->silent_since}) + timeouts(timeouts_held, smp);
}

bool has_waited_a_series(const operation& smp, time_point now) noexcept {
  duration left = now - std::min(smp.state.first_sent, smp.state.pacing.sent);
  for (unsigned retry = 0; left >= duration{}; ++retry) {
    left -= smp.policy.wait_after(retry);
    if (retry == smp.policy.retries) break;
  }
  return left >= duration{};
}

// A device that is alive ignores a wrong M_Key, and perhaps an attribute that it does not know.
bool would_fare_alike(const message& one, const message& other) noexcept {
  return one.attribute() == other.attribute() && one.method() == other.method() &&
         one.headers<wire::smp>().m_key == other.headers<wire::smp>().m_key;
}

}  // namespace

void retry_queue::hold(operation& smp, time_point now) noexcept {
  smp.state.pacing.stage = smp_state::phase::held;
  smp.queue_hook.unlink();
  smp.state.pacing.route->held.push_back(smp);
  line_.insert(now >= held_until(smp) ? line_.begin() : line_.end(), smp);
}

operation* retry_queue::admit(time_point now) noexcept {
  while (!line_.empty()) {
    operation& smp = line_.front();
    route& way = *smp.state.pacing.route;
    const bool needs_place = now < held_until(smp);
    if (needs_place && places_taken_ == stock_window) break;
    line_.pop_front();
    // Past its patience a route has four places of its own, and leave() puts this SMP back in line.
    if (!needs_place && way.admitted >= stock_window) continue;
    smp.queue_hook.unlink();
    smp.state.pacing.stage = smp_state::phase::waiting;
    smp.state.pacing.is_admitted = true;
    smp.state.pacing.has_retry_place = needs_place;
    ++way.admitted;
    if (needs_place) ++places_taken_;
    return &smp;
  }
  return nullptr;
}

void retry_queue::leave(operation& smp) noexcept {
  smp_state& pacing = smp.state.pacing;
  if (pacing.stage == smp_state::phase::held) {
    smp.queue_hook.unlink();
    smp.port_hook.unlink();
    pacing.stage = smp_state::phase::waiting;
  }
  if (!pacing.is_admitted) return;
  if (pacing.has_retry_place) --places_taken_;
  pacing.is_admitted = pacing.has_retry_place = false;
  --pacing.route->admitted;
  operation_queue& held = pacing.route->held;
  const auto skipped = std::ranges::find_if(held, [](const operation& next) { return !next.port_hook.is_linked(); });
  if (skipped != held.end()) line_.push_front(*skipped);
}

bool retry_queue::would_hold(const operation& smp, time_point now) const noexcept {
  return places_taken_ == stock_window && now < held_until(smp);
}

bool retry_queue::is_for_dead_device(const operation& smp, time_point now) noexcept {
  return smp.state.pacing.route->end->silent_since <= now - timeouts(timeouts_of_patience, smp);
}

void retry_queue::give_up(const operation& expired, operation_queue& doomed, time_point now) noexcept {
  route& way = *expired.state.pacing.route;
  const auto is_out_of_patience = [&](const operation& smp) {
    return way.silent_since <= now - timeouts(timeouts_of_patience, smp);
  };
  if (!is_out_of_patience(expired)) return;
  for (auto next = way.held.begin(); next != way.held.end();) {
    operation& smp = *next++;
    if (!would_fare_alike(smp.message, expired.message) || !is_out_of_patience(smp) || !has_waited_a_series(smp, now))
      continue;
    smp.port_hook.unlink();
    smp.queue_hook.unlink();
    smp.state.pacing.stage = smp_state::phase::waiting;
    doomed.push_back(smp);
  }
}

time_point retry_queue::next_deadline() const noexcept { return line_.empty() ? never : held_until(line_.front()); }

}  // namespace madbind::txn
