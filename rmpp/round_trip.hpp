#pragma once

#include <algorithm>
#include <chrono>

#include <madbind/types.hpp>

namespace madbind::rmpp {

/// A smoothed round-trip time and its variation, with the gains of RFC 6298.
class round_trip {
public:
  void add(duration sample) noexcept {
    if (!measured_) {
      mean_ = sample;
      variation_ = sample / 2;
      measured_ = true;
      return;
    }
    variation_ += (std::chrono::abs(sample - mean_) - variation_) / 4;
    mean_ += (sample - mean_) / 8;
  }

  /// How long an answer may take before something is presumed lost.
  [[nodiscard]] duration timeout() const noexcept {
    return measured_ ? std::max(shortest, mean_ + std::max(mean_ / 2, 4 * variation_)) : unmeasured;
  }

private:
  // Anything shorter mostly measures the scheduler.
  static constexpr duration shortest = std::chrono::microseconds{250};
  static constexpr duration unmeasured = std::chrono::milliseconds{20};

  duration mean_{};
  duration variation_{};
  bool measured_ = false;
};

}  // namespace madbind::rmpp
