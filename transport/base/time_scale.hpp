#pragma once

#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include <madbind/types.hpp>

namespace madbind::base {

/// Clocks that have run faster than real time since `start`. It is all inline, for the library that is preloaded.
struct time_scale {
  /// Holds the two numbers, with a space between.
  static constexpr const char* variable = "MADBIND_TIME_SCALE";
  static constexpr std::int64_t highest_factor = 1000;

  std::int64_t factor = 1;
  std::int64_t start = 0;  ///< In nanoseconds of the real monotonic clock.

  [[nodiscard]] static time_scale of_this_process() noexcept {
    const char* const set = ::secure_getenv(variable);
    const std::string_view text = set == nullptr ? "" : set;
    const std::size_t space = text.find(' ');
    time_scale read;
    if (set == nullptr || space == std::string_view::npos) return read;
    std::from_chars(set, set + space, read.factor);
    std::from_chars(set + space + 1, set + text.size(), read.start);
    return read.factor >= 1 && read.factor <= highest_factor ? read : time_scale{};
  }

  /// By how much they are ahead.
  [[nodiscard]] duration lead_at(time_point real) const noexcept {
    return (real.time_since_epoch() - duration{start}) * (factor - 1);
  }
  [[nodiscard]] time_point scaled(time_point real) const noexcept { return real + lead_at(real); }

  /// real_span and real_time round up, so that no wait ends early.
  [[nodiscard]] duration real_span(duration span) const noexcept {
    return span / factor + duration{span.count() % factor > 0 ? 1 : 0};
  }
  [[nodiscard]] time_point real_time(time_point when) const noexcept {
    return when == never ? never : time_point{duration{start} + real_span(when.time_since_epoch() - duration{start})};
  }
};

}  // namespace madbind::base
