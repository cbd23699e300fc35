#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "txn/operation.hpp"
#include "txn/pacing/device_table.hpp"

namespace madbind::txn {

/// How long an SMP may be unanswered before it counts as lost, and how many copies it then gets.
class loss_timer {
public:
  /// A sound device answers in well under a millisecond.
  static constexpr duration slow_reply = std::chrono::milliseconds{10};

  void measured(const device& from, duration round_trip) noexcept {
    duration& mean = mean_for(from);
    mean = mean == duration{} ? round_trip : mean + ((round_trip - mean) / samples_in_mean);
  }
  /// The reply came after all. The next wait is then at least twice that round trip.
  void was_too_short(const device& from, duration round_trip, time_point now) noexcept {
    mean_for(from) = std::max(mean_for(from), 2 * round_trip / means_waited);
    slowest_ = now < slowest_until_ ? std::max(slowest_, round_trip) : round_trip;
    if (slowest_ == round_trip) slowest_until_ = now + loss_is_remembered;
  }
  /// A late reply has come after the one to a packet that was sent `lead` later, so it was not our host that was slow.
  void was_overtaken(duration lead, duration round_trip, time_point now) noexcept {
    if (lead > least_lead && round_trip >= slow_reply) met_queue(round_trip, now);
  }
  /// A quick reply to a repeat shows that the first packet was lost by chance. A slow one shows a full queue.
  void repeat_has_helped(duration round_trip, time_point now) noexcept {
    if (round_trip >= slow_reply) return met_queue(round_trip, now);
    expects_loss_until_ = now + loss_is_remembered;
    queue_delay_ /= 2;  // So a host that stood still once does not stop the copies for long.
  }

  /// `must_drain` if the SMP might be behind many of our packets, in a queue that no reply has shown yet.
  [[nodiscard]] std::uint8_t most_copies(bool must_drain, time_point now) const noexcept {
    if (queue_delay(now) >= long_queue) return 0;
    if (now < expects_loss_until_) return copies_after_loss;
    return must_drain ? 0 : usual_copies;
  }

  /// For the packet that is being sent. It doubles with each copy, unless loss is expected.
  [[nodiscard]] duration wait_for(const operation& smp, const device& to, time_point now) const noexcept {
    const int backoff = now < expects_loss_until_ ? 1 : 1 << std::min(smp.state.pacing.copies, usual_copies);
    return std::max(bounded(std::max(usual_wait(), 2 * round_trip_of(to, now)) * backoff, smp, to),
                    2 * queue_delay(now));
  }
  /// The further wait while no later SMP has been answered either.
  [[nodiscard]] duration blind_wait_for(const operation& smp, const device& to) const noexcept {
    return bounded(std::max(usual_wait(), least_blind_wait), smp, to);
  }
  /// How long the transport should wait for the reply to the copy that is being sent: until it has been given up.
  [[nodiscard]] static duration copy_timeout(const operation& smp) noexcept {
    const smp_state& pacing = smp.state.pacing;
    return std::min(std::max(pacing.overdue_at - pacing.last_packet, 2 * least_blind_wait), smp.policy.timeout);
  }

private:
  /// Enough that one stalled reply hardly moves the mean.
  static constexpr int samples_in_mean = 16;
  /// A window of two doubles a round trip, and as much again is left for jitter.
  static constexpr int means_waited = 4;
  /// Waking a thread can take this long.
  static constexpr duration least_wait = std::chrono::microseconds{200};
  /// A few of the scheduler's time slices: with no replies to judge by, our own host may be what stands still.
  static constexpr duration least_blind_wait = std::chrono::milliseconds{10};
  /// For one try, and for one device since its last reply. A device that is only slow must work through them all.
  static constexpr std::uint8_t usual_copies = 3;
  /// Where packets have lately been lost, silence is far more likely to be loss than slowness.
  static constexpr std::uint8_t copies_after_loss = 12;
  /// Longer than the pauses within a sweep.
  static constexpr duration loss_is_remembered = std::chrono::seconds{5};
  static constexpr int waits_in_lossy_try = 8;
  /// More than routes of different lengths account for.
  static constexpr duration least_lead = std::chrono::milliseconds{2};
  /// Ten SMPs in a queue that is this slow use up OpenSM's timeout, so copies could keep it full for good.
  static constexpr duration long_queue = std::chrono::milliseconds{20};

  // Any SMP might pass that queue, since a switch may relay in firmware.
  void met_queue(duration round_trip, time_point now) noexcept {
    queue_delay_ = std::max(queue_delay(now), round_trip);
    // A much quicker reply does not renew the delay, or one stall could be remembered for ever.
    if (2 * round_trip > queue_delay_) queue_until_ = now + loss_is_remembered;
  }
  [[nodiscard]] duration queue_delay(time_point now) const noexcept {
    return now < queue_until_ ? queue_delay_ : duration{};
  }

  duration& mean_for(const device& from) noexcept { return from.is_switch ? mean_of_switches_ : mean_of_others_; }
  [[nodiscard]] duration longer_mean() const noexcept { return std::max(mean_of_switches_, mean_of_others_); }
  [[nodiscard]] duration usual_wait() const noexcept { return std::max(means_waited * longer_mean(), least_wait); }

  // A new cable may lead to the slowest device, whose queue would fill with the copies for each of its cables.
  [[nodiscard]] duration round_trip_of(const device& to, time_point now) const noexcept {
    return to.is_unexplored && now < slowest_until_ ? slowest_ : to.round_trip;
  }

  // A busy host stretches every round trip, and where packets get lost a try must still have room for its copies.
  [[nodiscard]] duration bounded(duration wait, const operation& smp, const device& to) const noexcept {
    if (smp.state.pacing.last_packet >= expects_loss_until_) return wait;
    return std::min(wait, std::max({smp.policy.timeout / waits_in_lossy_try, longer_mean(),
                                    round_trip_of(to, smp.state.pacing.last_packet)}));
  }

  duration mean_of_switches_{};
  duration mean_of_others_{};
  time_point expects_loss_until_{};
  duration slowest_{};  ///< Of the replies that came after they had been given up.
  time_point slowest_until_{};
  duration queue_delay_{};  ///< The longest that a reply has lately spent in some device's queue.
  time_point queue_until_{};
};

}  // namespace madbind::txn
