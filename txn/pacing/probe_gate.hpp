#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>

#include <madbind/types.hpp>

namespace madbind::txn {

/// How many probes may be in flight. A *probe* is a NodeInfo request through a cable whose far end is unknown.
///
/// Any of them may end at the same switch: the spines of a fat tree all lead to each leaf. So the probes, together
/// with what that switch has in flight already, must fit into what a switch is trusted to hold.
class probe_gate {
public:
  /// `crowded` if any switch has more than one SMP in flight.
  [[nodiscard]] bool is_open(bool crowded) const noexcept {
    return in_flight_ < std::max<std::size_t>(room() - (crowded ? 2 : 1), 1);
  }
  /// Whether switches must make do with one SMP each, so that these probes can go.
  [[nodiscard]] bool needs_room(std::size_t waiting) const noexcept {
    return room() <= usual_room && in_flight_ + waiting + 1 >= room();
  }

  void enter() noexcept { ++in_flight_; }
  void leave() noexcept { --in_flight_; }

  void switch_answered(duration round_trip, time_point now) noexcept {
    if (wary_for_ > 0) --wary_for_;
    if (quickness_ >= proven_quick) return;
    // Once for each reading of the clock, since an old reading makes all the replies of a batch look quick.
    if (round_trip >= quick || (now == quick_at_ && round_trip != duration{})) {
      quickness_ -= std::min<std::size_t>(quickness_, 1);
    } else {
      quickness_ += proven_quick / quick_replies_needed;
      quick_at_ = now;
    }
  }
  /// A device that is alive has lost an SMP.
  void lost(bool may_be_overrun) noexcept {
    wary_for_ = may_be_overrun ? wary_replies : 0;
    quickness_ = 0;
  }
  void doubt_quickness() noexcept { quickness_ = 0; }

private:
  static constexpr std::size_t usual_room = 3;  ///< One that it works on, and two that wait.
  /// After a loss, one probe fewer goes for this many replies: those of a few dozen switches.
  static constexpr std::size_t wary_replies = 1024;
  /// Switches that answer this soon have no firmware to wait for, and are trusted with more.
  static constexpr duration quick = std::chrono::microseconds{20};
  static constexpr std::size_t quick_room = 64;
  /// Each slow reply takes one from the score, and this many quick ones make up all of it.
  static constexpr std::size_t quick_replies_needed = 8;
  static constexpr std::size_t proven_quick = 1024;

  [[nodiscard]] std::size_t room() const noexcept {
    if (wary_for_ > 0) return usual_room - 1;
    return quickness_ >= proven_quick ? quick_room : usual_room;
  }

  std::size_t in_flight_ = 0;
  std::size_t wary_for_ = 0;
  std::size_t quickness_ = 0;  ///< The score.
  time_point quick_at_{};
};

}  // namespace madbind::txn
