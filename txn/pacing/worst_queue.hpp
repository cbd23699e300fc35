#pragma once

#include <algorithm>
#include <chrono>

#include "txn/operation.hpp"

namespace madbind::txn {

[[nodiscard]] inline duration timeouts(int count, const operation& smp) noexcept {
  constexpr duration longest = std::chrono::hours{24};  // So that no product overflows.
  return count * std::min(smp.policy.timeout, longest);
}

/// The longest queue that our unanswered packets could make.
///
/// Silence does not tell a dead device from a slow one that we have flooded, since Linux drops the replies that come
/// late. The slowest device that stock OpenSM bears answers four SMPs in one timeout, and this queue moves at that
/// pace.
class worst_queue {
public:
  /// One of the SMP's packets is overdue, or is a repeat.
  void add(const operation& smp, time_point sent, time_point now) noexcept {
    const time_point longer = std::max(empty_at_, sent) + time_per_packet(smp);
    empty_at_ = std::max(empty_at_, std::min(longer, now + (most_packets * time_per_packet(smp))));
  }
  /// A quick reply to its repeat has shown that these packets are in no queue.
  void remove(const operation& smp, int packets) noexcept {
    empty_at_ = std::max(empty_at_ - (packets * time_per_packet(smp)), time_point{});
  }

  [[nodiscard]] time_point empty_at() const noexcept { return empty_at_; }
  /// From then on, it is no longer than the stock library could have made it.
  [[nodiscard]] time_point short_at(const operation& smp) const noexcept {
    return empty_at_ - (stock_packets * time_per_packet(smp));
  }

private:
  static constexpr int stock_packets = stock_window;
  /// Half of the patience, so that the other half is left for the retries.
  static constexpr int most_packets = 48;

  static duration time_per_packet(const operation& smp) noexcept { return timeouts(1, smp) / stock_packets; }

  time_point empty_at_{};
};

}  // namespace madbind::txn
