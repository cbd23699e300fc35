#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include <madbind/types.hpp>

#include "txn/pacing/smp_state.hpp"

namespace madbind::txn {

/// How many SMPs a port may expect replies to at once.
///
/// They all pass our own adapter, and most pass the same few switches, which may relay them in firmware. Either drops
/// what it cannot hold. So the window grows while it is full and nothing is lost, and each overrun makes it slower to
/// grow again.
class port_window {
public:
  explicit port_window(std::size_t limit) noexcept : limit_{limit}, size_{std::min(stock_window, limit)} {}

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  /// Whether the fabric has lost packets that nothing of ours had crowded out.
  [[nodiscard]] bool is_fabric_lossy() const noexcept { return lossy_for_ > 0; }

  /// `in_flight` includes this one.
  void sent(std::size_t in_flight) noexcept { peak_ = std::max(peak_, in_flight); }

  /// `may_grow` is false while an overrun would cost a whole timeout.
  void answered(bool may_grow) noexcept {
    if (suspicion_ > 0) --suspicion_;
    if (lossy_for_ == 1) suspicion_ = 0;
    if (lossy_for_ > 0) --lossy_for_;
    const bool has_been_tried = size_ <= peak_ + (peak_ / untried_share) + 1;
    if (!may_grow || ++replies_ < replies_per_step_ || !has_been_tried) return;
    replies_ = 0;
    size_ = std::min(size_ + 1, limit_);
    if (size_ > overrun_at_ || size_ == limit_) replies_per_step_ = std::max(replies_per_step_ / 2, quickest_step);
  }

  /// A device that is alive has not answered a packet that went by `route` at the time `sent`.
  void lost(std::uint64_t route, time_point sent, time_point now) noexcept {
    if (sent <= shrunk_at_) return;
    if (size_ == 1) {
      // Nothing of ours can have crowded it out, so this fabric loses packets at any window.
      *this = port_window{limit_};
      lossy_for_ = lossy_replies;
      shrunk_at_ = now;
      return;
    }
    // One route that loses much says nothing about what all routes share.
    if (std::exchange(last_route_, route) == route && suspicion_ > 0) return;
    const tolerance& borne = lossy_for_ > 0 ? on_lossy_fabric : on_sound_fabric;
    suspicion_ += borne.replies_per_loss;
    if (suspicion_ <= borne.losses_at_once * borne.replies_per_loss) return;
    overrun_at_ = size_;
    size_ /= 2;
    peak_ = 0;
    replies_per_step_ = std::min(replies_per_step_ * slowing_per_overrun, slowest_step);
    shrunk_at_ = now;
    suspicion_ = 0;
    replies_ = 0;
  }

private:
  struct tolerance {
    std::size_t replies_per_loss;
    std::size_t losses_at_once;
  };

  /// Two losses within 512 replies are an overrun, since a sound link loses next to nothing.
  static constexpr tolerance on_sound_fabric{512, 1};
  /// Up to one loss in 12 replies is the fabric's own, in clusters of up to four.
  static constexpr tolerance on_lossy_fabric{12, 4};
  /// How long it is believed that the fabric loses packets by itself.
  static constexpr std::size_t lossy_replies = 32'768;
  /// An eighth more in each round trip, so that an overrun is seen before it has become a large one.
  static constexpr std::size_t quickest_step = 8;
  /// About one step in the sweep of a fabric of some thousand hosts.
  static constexpr std::size_t slowest_step = 32'768;
  /// Growth doubles its pace again with each step past the last overrun, so an overrun must outweigh one such step.
  static constexpr std::size_t slowing_per_overrun = 4;
  /// The window may be a sixth larger than the most that was in flight: a little more than one round trip's growth.
  static constexpr std::size_t untried_share = 6;

  std::size_t limit_;
  std::size_t size_;
  std::size_t overrun_at_ = 0;
  std::size_t replies_per_step_ = quickest_step;
  std::size_t replies_ = 0;
  std::size_t peak_ = 0;       ///< The most in flight since the last overrun.
  std::size_t suspicion_ = 0;  ///< Each loss adds to it, and each reply takes one off.
  std::size_t lossy_for_ = 0;
  std::uint64_t last_route_ = 0;
  time_point shrunk_at_ = time_point::min();
};

}  // namespace madbind::txn
