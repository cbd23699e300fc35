#pragma once

#include <algorithm>
#include <cstddef>

#include "txn/device_window.hpp"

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
  [[nodiscard]] std::size_t in_flight() const noexcept { return in_flight_; }

  void enter() noexcept { ++in_flight_; }
  void leave() noexcept { --in_flight_; }

  void switch_answered(duration round_trip, time_point now) noexcept {
    if (wary_for_ > 0) --wary_for_;
    // Once for each reading of the clock, since an old reading makes all the replies of a batch look quick.
    if (round_trip < quick && now != quick_at_) ++quick_replies_;
    if (round_trip == duration{}) ++quick_replies_;
    if (round_trip < quick) quick_at_ = now;
  }
  /// A device that is alive has lost an SMP.
  void lost() noexcept {
    wary_for_ = 4096;
    quick_replies_ = 0;
  }
  void timed_out() noexcept { quick_replies_ = 0; }

private:
  static constexpr std::size_t usual_room = 3;  ///< One that it works on, and two that wait.
  static constexpr duration quick = std::chrono::microseconds{10};

  [[nodiscard]] std::size_t room() const noexcept {
    if (wary_for_ > 0) return usual_room - 1;
    return quick_replies_ >= 16 ? 64 : usual_room;
  }

  std::size_t in_flight_ = 0;
  std::size_t wary_for_ = 0;
  std::size_t quick_replies_ = 0;
  time_point quick_at_{};
};

}  // namespace madbind::txn
