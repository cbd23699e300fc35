#include "txn/admission/sweep_gate.hpp"

#include <algorithm>
#include <chrono>

namespace madbind::txn::admission {
namespace {

// The sweep's turn is as long, and a query that waits for it still has most of the second that Linux gives it.
constexpr duration turn_of_sa = std::chrono::milliseconds{200};
constexpr duration longest_turn_of_sweep = std::chrono::seconds{2};
// These are parts of the SA's turn. The first is what a sweep that has not begun gets to send its first SMP, and is
// lost to the SA if there is no sweep. The second is the silence after which a sweep is taken to need no more.
constexpr int part_for_pause = 64;
constexpr int part_for_silence = 4;

}  // namespace

bool sweep_gate::turn::yield(time_point last_smp_reply, time_point now) noexcept {
  if (stage == phase::draining) drained = now;
  stage = phase::yielding;
  const duration busy = std::min(drained - busy_since, longest_turn_of_sweep);
  due = std::clamp(last_smp_reply + busy / part_for_silence, drained + busy / part_for_pause, drained + busy);
  if (now < due) return false;
  *this = {};
  return true;
}

void sweep_gate::update(const hold_list& held, const load& present, time_point now) noexcept {
  const bool is_empty = held.size() == 0;
  if (is_empty && !present.has_waiting && all_.stage != phase::yielding) all_ = {};
  if (present.has_waiting) all_.busy_since = std::min(all_.busy_since, now);
  if (is_open() && present.has_waiting && now - all_.busy_since >= turn_of_sa) {
    all_ = {.stage = phase::draining, .busy_since = now - turn_of_sa};
  }
  if (all_.stage == phase::draining) all_.due = is_empty ? now : held.newest() + long_hold;
  const bool yields = all_.stage == phase::yielding || (all_.stage == phase::draining && now >= all_.due);
  if (yields && all_.yield(present.last_smp_reply, now) && present.has_waiting) all_.busy_since = now;

  if (is_open_to_long() && present.is_behind && held.has_long() && now - held.oldest() >= long_hold)
    long_ = {.stage = phase::draining, .busy_since = held.oldest()};
  // Short queries may overlap without end, so the pause that all make is enough once the long ones have gone.
  const bool has_drained = is_empty || (!held.has_long() && all_.stage == phase::yielding);
  if (long_.stage == phase::yielding || (long_.stage == phase::draining && has_drained))
    long_.yield(present.last_smp_reply, now);
}

}  // namespace madbind::txn::admission
