#include "txn/timer_wheel.hpp"

#include <algorithm>
#include <bit>
#include <iterator>
#include <new>

namespace madbind::txn {
namespace {

constexpr std::size_t longest_list = 32;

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
  if (!wheel_) return add_to_list(entry);
  if (when <= present_) return list_.push_back(entry);

  const auto level = static_cast<unsigned>(63 - std::countl_zero(when ^ present_)) / digit_bits;
  const std::uint64_t index = (when >> (level * digit_bits)) % slots_per_level;
  slot& home = wheel_->slots[level][index];
  home.earliest = home.timers.empty() ? when : std::min(home.earliest, when);
  home.timers.push_back(entry);
  wheel_->occupied[level] |= std::uint64_t{1} << index;
  occupied_levels_ |= 1U << level;
}

void timer_wheel::add_to_list(timer& entry) noexcept {
  auto place = list_.end();
  while (place != list_.begin() && std::prev(place)->due > entry.due) --place;
  list_.insert(place, entry);
  if (++listed_ <= 2 * longest_list) return;
  listed_ = list_.size();
  if (listed_ <= longest_list) return;
  wheel_.reset(new (std::nothrow) wheel);
  if (!wheel_) return;
  hooked_list<timer, &timer::timer_hook> moving;
  moving.swap(list_);
  while (!moving.empty()) set(moving.front(), moving.front().due);
}

timer_wheel::slot* timer_wheel::first_occupied() noexcept {
  for (; occupied_levels_ != 0; occupied_levels_ &= occupied_levels_ - 1) {
    const auto level = static_cast<unsigned>(std::countr_zero(occupied_levels_));
    for (std::uint64_t& bits = wheel_->occupied[level]; bits != 0; bits &= bits - 1) {
      slot& candidate = wheel_->slots[level][static_cast<unsigned>(std::countr_zero(bits))];
      if (!candidate.timers.empty()) return &candidate;
    }
  }
  return nullptr;
}

timer* timer_wheel::pop_due(time_point now) noexcept {
  if (ticks(now) < quiet_until_) return nullptr;
  if (!wheel_ && !list_.empty() && list_.front().due > now) {
    quiet_until_ = ticks(list_.front().due);
    return nullptr;
  }
  while (list_.empty()) {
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
  timer& entry = list_.front();
  list_.pop_front();
  return &entry;
}

time_point timer_wheel::next_deadline(time_point known) noexcept {
  if (known <= time_of(quiet_until_)) return known;
  if (!list_.empty()) return std::min(known, list_.front().due);
  const slot* first = first_occupied();
  return first == nullptr ? known : std::min(known, time_of(first->earliest));
}

}  // namespace madbind::txn
