#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>

#include <madbind/types.hpp>

namespace madbind::txn {

/// A device that answers sooner than this takes SMPs about as fast as a host can send them.
inline constexpr duration instant = std::chrono::microseconds{4};

/// How many SMPs one device may have in flight.
///
/// Two keep a device busy: one that it works on, and one that waits. More gain speed only if the time goes on the way
/// there and not in the device. Trying until one is dropped would cost a timeout, so the window grows only while
/// replies take no longer than that to a lone SMP. It is judged by rounds, each of as many replies as its size.
class device_window {
public:
  static constexpr std::size_t usual = 2;

  struct reply {
    duration round_trip;
    /// What that would have been at least, without the time that our own host took over other devices' replies.
    duration unloaded;
    bool sent_in_burst;
    bool more_wait;
  };

  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  /// `in_flight` includes this one. `idle_for` is the time since the device last had any.
  void sent(std::size_t in_flight, duration idle_for) noexcept {
    // Replies space the SMPs of a wide window out. After a pause they would all arrive at once.
    if (idle_for > (is_instant_ ? trust_in_instant : base_)) size_ = std::min(size_, usual);
    peak_ = std::max(peak_, in_flight);
  }
  void answered(const reply& heard, std::size_t most) noexcept;
  /// The device has answered a later SMP, and not this one.
  void lost(bool sent_in_burst) noexcept;
  /// It has answered nothing for a whole timeout.
  void timed_out() noexcept;

private:
  /// A device that answers at once keeps its window over a pause of this length, as between two wake-ups of a host.
  static constexpr duration trust_in_instant = std::chrono::milliseconds{1};

  void end_round(bool more_wait, std::size_t most) noexcept;

  std::size_t size_ = usual;
  duration base_ = duration::max();  ///< The round trip of an SMP that waits for nothing.
  bool is_instant_ = false;

  std::size_t replies_ = 0;
  std::size_t peak_ = 0;
  duration shortest_ = duration::max();
  duration longest_{};
  bool was_calm_ = false;
  bool has_shrunk_ = false;

  unsigned bursts_lost_ = 0;
  std::size_t single_for_ = 0;        ///< The replies until a window of one is doubted.
  std::size_t last_single_for_ = 32;  ///< It doubles each time that the window falls to one.
};

}  // namespace madbind::txn
