#pragma once

#include <sched.h>

#include <algorithm>
#include <chrono>

namespace madbind::sim {

/// Waits for a moment before a sleep, since a wake-up costs more than most answers take. That pays only while each
/// side has a core to itself. Each time that it does not, it is left out for longer.
class spinner {
public:
  /// After a failure it is left out for up to `most_skipped` calls.
  spinner(std::chrono::microseconds longest, unsigned most_skipped) noexcept
      : longest_{longest}, most_skipped_{most_skipped} {}

  /// Returns whether `ready` has come to hold.
  template <class Ready>
  bool wait_for(Ready ready) {
    using clock = std::chrono::steady_clock;
    if (on_one_core_) return false;
    if (to_skip_ > 0) {
      --to_skip_;
      return false;
    }
    const auto limit = clock::now() + longest_;
    do {
      for (unsigned look = 0; look < looks_between_clocks; ++look) {
        rest();
        if (!ready()) continue;
        penalty_ -= (penalty_ + 15) / 16;
        return true;
      }
    } while (clock::now() < limit);
    to_skip_ = penalty_;
    penalty_ = std::min((2 * penalty_) + 1, most_skipped_);
    return false;
  }

private:
  // Leaves the core to its other hardware thread, and the cache line to the side that is writing it.
  static void rest() noexcept {
#if defined(__x86_64__)
    for (int count = 0; count < 4; ++count) __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }

  static bool has_one_core() noexcept {
    cpu_set_t allowed{};
    return ::sched_getaffinity(0, sizeof(allowed), &allowed) == 0 && CPU_COUNT(&allowed) == 1;
  }

  static constexpr unsigned looks_between_clocks = 8;

  std::chrono::microseconds longest_;
  unsigned most_skipped_;
  bool on_one_core_ = has_one_core();
  unsigned penalty_ = 0;
  unsigned to_skip_ = 0;
};

}  // namespace madbind::sim
