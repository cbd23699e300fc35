#pragma once

#include <sched.h>

#include <algorithm>
#include <chrono>

namespace madbind::support {

/// Waits for a moment before a sleep, since a wake-up costs more than most answers take. Each time that this does not
/// pay it is left out for twice as long, so an idle or overloaded machine loses almost nothing.
class spinner {
public:
  /// Returns whether `ready` has come to hold.
  template <class Ready>
  bool wait_for(Ready ready) {
    if (to_skip_ > 0) {
      --to_skip_;
      return false;
    }
    const auto limit = std::chrono::steady_clock::now() + longest_spin;
    do {
      for (unsigned look = 0; look < looks_between_yields; ++look) {
        if (!ready()) continue;
        penalty_ /= 2;
        return true;
      }
      ::sched_yield();  // Whoever is to answer may be waiting for this core.
    } while (std::chrono::steady_clock::now() < limit);
    if (ready()) return true;
    to_skip_ = penalty_;
    penalty_ = std::min((2 * penalty_) + 1, most_skipped);
    return false;
  }

private:
  static constexpr std::chrono::microseconds longest_spin{40};
  static constexpr unsigned looks_between_yields = 64;
  static constexpr unsigned most_skipped = 255;

  unsigned penalty_ = 0;
  unsigned to_skip_ = 0;
};

}  // namespace madbind::support
