#include "txn/timer_wheel.hpp"

#include <algorithm>
#include <bit>

namespace madbind::txn {
namespace {

std::uint64_t ticks(time_point when) noexcept {
  return static_cast<std::uint64_t>(std::max<duration::rep>(when.time_since_epoch().count(), 0));
}

time_point time_of(std::uint64_t ticks) noexcept { return time_point{duration{static_cast<duration::rep>(ticks)}}; }

}  // namespace

void timer_wheel::set(timer& entry, time_point due) noexcept {
  entry.timer_hook.unlink();
  entry.due = due;
  if (due == never) return;
  const std::uint64_t when = ticks(due);
  quiet_until_ = std::min(quiet_until_, when);
  if (when <= present_) return overdue_.push_back(entry);

  const auto level = static_cast<unsigned>(63 - std::countl_zero(when ^ present_)) / digit_bits;
  const std::uint64_t index = (when >> (level * digit_bits)) % slots_per_level;
  slot& home = slots_[level][index];
  home.earliest = home.timers.empty() ? when : std::min(home.earliest, when);
  home.timers.push_back(entry);
  occupied_[level] |= std::uint64_t{1} << index;
  occupied_levels_ |= 1U << level;
}

timer_wheel::slot* timer_wheel::first_occupied() noexcept {
  for (; occupied_levels_ != 0; occupied_levels_ &= occupied_levels_ - 1) {
    const auto level = static_cast<unsigned>(std::countr_zero(occupied_levels_));
    for (std::uint64_t& bits = occupied_[level]; bits != 0; bits &= bits - 1) {
      slot& candidate = slots_[level][static_cast<unsigned>(std::countr_zero(bits))];
      if (!candidate.timers.empty()) return &candidate;
    }
  }
  return nullptr;
}

timer* timer_wheel::pop_due(time_point now) noexcept {
  if (ticks(now) < quiet_until_) return nullptr;
  while (overdue_.empty()) {
    slot* first = first_occupied();
    if (first == nullptr || first->earliest > ticks(now)) {
      quiet_until_ = first == nullptr ? ticks(never) : first->earliest;
      return nullptr;
    }
    // The present moves only into the first slot, so every other timer stays at its right level.
    present_ = first->earliest;
    hooked_list<timer, &timer::timer_hook> moving;
    moving.swap(first->timers);
    while (!moving.empty()) set(moving.front(), moving.front().due);
  }
  timer& entry = overdue_.front();
  overdue_.pop_front();
  return &entry;
}

time_point timer_wheel::next_deadline(time_point known) noexcept {
  if (known <= time_of(quiet_until_)) return known;
  if (!overdue_.empty()) return std::min(known, overdue_.front().due);
  const slot* first = first_occupied();
  return first == nullptr ? known : std::min(known, time_of(first->earliest));
}

}  // namespace madbind::txn
