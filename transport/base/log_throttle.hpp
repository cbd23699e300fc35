#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <utility>

#include <madbind/types.hpp>

namespace madbind::base {

/// Lets a burst of log lines through and then one a second, so that a lasting fault cannot fill a disk.
class log_throttle {
public:
  bool admits(time_point now) noexcept {
    if (now + (burst * interval) <= spent_until_) {
      ++withheld_;
      return false;
    }
    spent_until_ = std::max(spent_until_, now) + interval;
    return true;
  }

  /// What to add to the line that has been admitted.
  std::string note() {
    if (withheld_ == 0) return {};
    return " (" + std::to_string(std::exchange(withheld_, 0)) + " more messages were not logged)";
  }

private:
  static constexpr int burst = 100;
  static constexpr duration interval = std::chrono::seconds{1};

  time_point spent_until_{};
  std::uint64_t withheld_ = 0;
};

}  // namespace madbind::base
