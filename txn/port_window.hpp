#pragma once

#include <algorithm>
#include <cstddef>

#include <madbind/types.hpp>

namespace madbind::txn {

/// How many SMPs that may still be answered a port has in flight.
///
/// That is the port's limit, unless a switch on the way relays directed routes in firmware and is overrun by the sum
/// of many devices' windows. Then SMPs to devices that are alive are lost more often than chance would explain.
class port_window {
public:
  explicit port_window(std::size_t limit) noexcept : limit_{limit}, size_{limit} {}

  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  void answered() noexcept {
    if (suspicion_ > 0) --suspicion_;
    if (size_ == limit_ || ++replies_ < rounds_per_step * size_) return;
    replies_ = 0;
    size_ = std::min(size_ + 1 + (size_ / 16), limit_);
  }

  void lost(time_point sent, std::size_t in_flight, time_point now) noexcept {
    if (sent <= shrunk_at_) return;
    suspicion_ += replies_per_loss;
    if (suspicion_ < 4 * replies_per_loss) return;
    size_ = std::min(std::max(std::min(size_, in_flight) / 2, least), limit_);
    shrunk_at_ = now;
    suspicion_ = 0;
    replies_ = 0;
  }

private:
  static constexpr std::size_t least = 4;  ///< OpenSM's default, which every fabric bears.
  static constexpr unsigned replies_per_loss = 12;
  static constexpr std::size_t rounds_per_step = 4;

  std::size_t limit_;
  std::size_t size_;
  std::size_t replies_ = 0;
  unsigned suspicion_ = 0;
  time_point shrunk_at_ = time_point::min();
};

}  // namespace madbind::txn
