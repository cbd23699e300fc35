#include "txn/pacing/retry_queue.hpp"

#include <algorithm>

#include <madbind/wire/smp.hpp>

namespace madbind::txn {
namespace {

// With OpenSM's timeout of 200 ms, an SMP is held for up to 4 s, and its route is given up after one more series.
constexpr int timeouts_held = 20;
constexpr int timeouts_of_patience = 24;

// A device that was silent in the last sweep too has used up its patience.
time_point held_until(const operation& smp) noexcept {
  const route& way = *smp.state.pacing.route;
  return std::min({smp.state.first_sent, way.silent_since, way.end->silent_since}) + timeouts(timeouts_held, smp);
}

/// The time that its first `tries` take, or anything over `enough`.
duration time_of_tries(const operation& smp, std::uint64_t tries, duration enough) noexcept {
  duration sum{};
  for (unsigned retry = 0; retry < tries && sum <= enough; ++retry) sum += smp.policy.wait_after(retry);
  return sum;
}

bool is_hopeless(const operation& smp, time_point now) noexcept {
  const duration waited = now - smp.state.pacing.submitted;
  return smp.state.pacing.route->silent_since <= now - timeouts(timeouts_of_patience, smp) &&
         time_of_tries(smp, smp.policy.retries + std::uint64_t{1}, waited) <= waited;
}

bool has_no_retry_left(const operation& smp) noexcept { return smp.state.retries_used == smp.policy.retries; }

// A device that is alive ignores a wrong M_Key, and perhaps an attribute that it does not know.
bool would_fare_alike(const message& one, const message& other) noexcept {
  return one.attribute() == other.attribute() && one.method() == other.method() &&
         one.headers<wire::smp>().m_key == other.headers<wire::smp>().m_key;
}

}  // namespace

void retry_queue::hold(operation& smp, time_point now) noexcept {
  smp.state.pacing.enter(smp_state::phase::held);
  smp.queue_hook.unlink();
  smp.state.pacing.route->held.push_back(smp);
  line_.insert(now >= held_until(smp) ? line_.begin() : line_.end(), smp);
}

time_point retry_queue::place_free_at(const operation& smp) const noexcept {
  if (places_taken_ == stock_window) return never;
  if (!has_no_retry_left(smp)) return places_taken_ == 0 ? time_point::min() : queue_.short_at(smp);
  const duration earlier_tries = time_of_tries(smp, smp.policy.retries, timeouts(timeouts_held, smp));
  return std::max(stock_failures_[last_tries_] + earlier_tries, queue_.empty_at());
}

operation* retry_queue::admit(time_point now) noexcept {
  while (!line_.empty()) {
    operation& smp = line_.front();
    route& way = *smp.state.pacing.route;
    const bool needs_place = now < held_until(smp);
    if (needs_place && now < place_free_at(smp)) break;
    line_.pop_front();
    // Past its patience a route has four places of its own, and leave() puts this SMP back in line.
    if (!needs_place && way.admitted >= stock_window) continue;
    smp.queue_hook.unlink();
    smp.state.pacing.enter(smp_state::phase::waiting);
    smp.state.pacing.is_admitted = true;
    smp.state.pacing.has_retry_place = needs_place;
    smp.state.pacing.is_last_try = needs_place && has_no_retry_left(smp);
    ++way.admitted;
    if (needs_place) ++places_taken_;
    if (smp.state.pacing.is_last_try) ++last_tries_;
    return &smp;
  }
  return nullptr;
}

void retry_queue::leave(operation& smp) noexcept {
  smp_state& pacing = smp.state.pacing;
  if (pacing.is(smp_state::phase::held)) {
    smp.queue_hook.unlink();
    smp.port_hook.unlink();
    pacing.enter(smp_state::phase::waiting);
  }
  if (!pacing.is_admitted) return;
  if (pacing.has_retry_place) --places_taken_;
  if (pacing.is_last_try) --last_tries_;
  pacing.is_admitted = pacing.has_retry_place = pacing.is_last_try = false;
  --pacing.route->admitted;
  operation_queue& held = pacing.route->held;
  const auto skipped = std::ranges::find_if(held, [](const operation& next) { return !next.port_hook.is_linked(); });
  if (skipped != held.end()) line_.push_front(*skipped);
}

bool retry_queue::waits_for_worst_queue(const operation& smp, time_point now) const noexcept {
  return smp.message.tries() != 0 && has_no_retry_left(smp) && now < std::min(queue_.empty_at(), held_until(smp));
}

bool retry_queue::is_for_dead_device(const operation& smp, time_point now) noexcept {
  return smp.state.pacing.route->end->silent_since <= now - timeouts(timeouts_of_patience, smp);
}

void retry_queue::expired(operation& smp, operation_queue& doomed, time_point now) noexcept {
  if (smp.state.pacing.is_last_try) {
    const time_point began = std::max(stock_failures_.front(), smp.state.pacing.submitted);
    stock_failures_.front() =
        std::min(began + time_of_tries(smp, smp.policy.retries + std::uint64_t{1}, now - began), now);
    std::ranges::sort(stock_failures_);
  }
  route& way = *smp.state.pacing.route;
  if (way.silent_since <= now - timeouts(timeouts_of_patience, smp)) {
    for (auto next = way.held.begin(); next != way.held.end();) {
      operation& other = *next++;
      if (!would_fare_alike(other.message, smp.message) || !is_hopeless(other, now)) continue;
      leave(other);
      doomed.push_back(other);
    }
    if (!has_no_retry_left(smp) && is_hopeless(smp, now)) doomed.push_back(smp);
  }
  leave(smp);
}

time_point retry_queue::next_deadline() const noexcept {
  return line_.empty() ? never : std::min(held_until(line_.front()), place_free_at(line_.front()));
}

}  // namespace madbind::txn
