#pragma once

#include <array>
#include <boost/intrusive/list.hpp>
#include <cstddef>
#include <cstdint>
#include <memory>

#include <madbind/types.hpp>

namespace madbind::txn {

using auto_hook = boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class Item, auto_hook Item::* Hook>
using hooked_list = boost::intrusive::list<Item, boost::intrusive::member_hook<Item, auto_hook, Hook>,
                                           boost::intrusive::constant_time_size<false>>;

/// The base of whatever has a deadline. Destroying it cancels it.
struct timer {
  auto_hook timer_hook;
  time_point due = never;
};

/// Exact deadlines at a cost that does not depend on how many there are.
///
/// A timer sits at the level of the highest six-bit digit in which its deadline differs from the present, and
/// moves down when time reaches its slot: eleven moves at most, and usually it is cancelled before the first. The
/// wheel takes 17 KB, so it is made only once there are more timers than a sorted list serves well.
class timer_wheel {
public:
  /// Replaces any earlier deadline; `never` cancels.
  void set(timer& entry, time_point due) noexcept;

  /// Removes and returns a timer that is due, or null.
  timer* pop_due(time_point now) noexcept;

  /// No later than the earliest deadline. It is earlier only if a timer has been cancelled, and pop_due moves it on.
  /// It is at most `known`, a deadline of the caller's, which usually spares the search.
  [[nodiscard]] time_point next_deadline(time_point known = never) noexcept;

private:
  static constexpr unsigned digit_bits = 6;
  static constexpr unsigned slots_per_level = 1U << digit_bits;
  static constexpr unsigned levels = 11;

  struct slot {
    hooked_list<timer, &timer::timer_hook> timers;
    std::uint64_t earliest = 0;
  };

  struct wheel {
    std::array<std::array<slot, slots_per_level>, levels> slots;
    std::array<std::uint64_t, levels> occupied{};  ///< A bit outlives its slot's last timer until it is looked at.
  };

  void add_to_list(timer& entry) noexcept;
  slot* first_occupied() noexcept;

  std::unique_ptr<wheel> wheel_;
  std::size_t listed_ = 0;  ///< At least the length of the list, from which timers leave unnoticed.
  unsigned occupied_levels_ = 0;
  /// The overdue timers or, while there is no wheel, all of them by their deadlines.
  hooked_list<timer, &timer::timer_hook> list_;
  std::uint64_t present_ = 0;
  std::uint64_t quiet_until_ = 0;  ///< Nothing is due before this, which makes most calls a comparison.
};

}  // namespace madbind::txn
