#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <queue>
#include <vector>

#include <madbind/counters.hpp>
#include <madbind/limits.hpp>

#include "txn/operation.hpp"
#include "txn/pacing/device_table.hpp"
#include "txn/pacing/loss_timer.hpp"
#include "txn/pacing/port_window.hpp"
#include "txn/pacing/probe_gate.hpp"
#include "txn/pacing/retry_queue.hpp"
#include "txn/pacing/worst_queue.hpp"

namespace madbind::txn {

/// Decides when each SMP request is sent. SMPs have no flow control, and a device drops what it cannot hold.
///
/// Each device has a queue and a window, and the devices take turns at the port's window. An SMP counts in both only
/// until it is *overdue*: long unanswered, while later ones have been answered. Then it is copied, if that is safe.
class pacer {
public:
  pacer(const limits& bounds, bool transport_holds_tids, counters& counted) noexcept;

  void submit(operation& smp);
  /// The next SMP to send, which from now on is in flight, or null. It is a copy if its `copies` is not zero.
  operation* pop(time_point now);
  /// True at least whenever pop() has something to do.
  [[nodiscard]] bool has_work() const noexcept { return !unstamped_.empty() || next_line() != line::none; }

  /// Any reply, before it takes the request's place. The SMP keeps its place in the device's window.
  void heard(operation& smp, const wire::smp& reply, bool is_to_copy, time_point now);
  /// Its try has timed out. If its route is dead, `doomed` gets those that wait for it in vain, perhaps this one too.
  void expired(operation& smp, operation_queue& doomed, time_point now);
  [[gnu::noinline]] void repeat(operation& smp);
  /// However it has ended.
  void release(operation& smp) noexcept;

  void handle_time(time_point now);
  [[nodiscard]] time_point next_deadline() const noexcept;
  /// Our own cable may have moved.
  void forget_ways() noexcept { devices_.forget_ways(); }

  [[nodiscard]] std::vector<device_counters> report() const { return devices_.report(); }

private:
  using phase = smp_state::phase;
  using line = device::line;
  using port_list = hooked_list<operation, &operation::port_hook>;

  [[nodiscard]] bool is_self_paced() const noexcept { return strict_for_ == 0; }
  [[nodiscard]] bool has(line kind) const noexcept { return !lines_[raw(kind)].empty(); }
  [[nodiscard]] std::size_t window_for_retries() const noexcept;
  [[nodiscard]] line next_line() const noexcept;
  [[nodiscard]] std::size_t allowance(const device& to, const operation& next) const noexcept;
  void offer(device& to) noexcept;
  void begin_try(operation& smp, const device& to) noexcept;
  void begin_copy(operation& smp, device& to) noexcept;
  void launch(operation& smp, device& to);

  void count_in_window(device& to, bool added) noexcept;
  void set_in_device_window(operation& smp, bool counts) noexcept;
  void set_retry_due(operation& smp, bool is_due) noexcept;
  void stop_expecting(operation& smp) noexcept;
  void end_try(operation& smp) noexcept;
  void count_first_packet(const operation& smp) noexcept;
  // What only loss leads to is kept out of line, since the rest is flattened into the engine's entry points.
  [[gnu::noinline]] void mark_overdue(operation& smp) noexcept;
  [[gnu::noinline]] void give_up_on(operation& smp) noexcept;
  void pass_over_earlier(operation& answered) noexcept;
  [[gnu::noinline]] void note_loss(operation& smp) noexcept;
  [[gnu::noinline]] void note_false_alarm(device& from, const operation& smp, duration round_trip) noexcept;
  [[gnu::noinline]] void note_repeat_answered(operation& smp, bool is_to_copy, duration round_trip) noexcept;
  void time_reply(operation& smp, bool is_to_copy);
  void measure(device& from, const operation& smp, duration round_trip) noexcept;
  [[nodiscard]] time_point blind_deadline() const noexcept;

  [[gnu::noinline]] void hold(operation& smp) noexcept;
  [[gnu::noinline]] void admit_held() noexcept;
  [[gnu::noinline]] void end_silence(route& way) noexcept;
  [[gnu::noinline]] void redirect(route& way, device& to) noexcept;

  counters& counted_;
  std::size_t device_limit_;
  std::size_t port_limit_;
  bool transport_holds_tids_;
  device_table devices_;
  port_window window_;
  probe_gate gate_;
  worst_queue worst_queue_;
  retry_queue retries_{worst_queue_};
  loss_timer loss_timer_;

  std::array<device_line, raw(line::none)> lines_;
  line last_line_ = line::answering;
  port_list unstamped_;  ///< Submitting reads no clock, so these get their time at the next pop().
  port_list expected_;   ///< By the time at which they are overdue.
  /// When the kernel will stop waiting for the packets that we no longer wait for. Each takes one of its places.
  std::priority_queue<time_point, std::vector<time_point>, std::greater<>> kernel_holds_;
  std::size_t pending_ = 0;
  std::size_t expected_count_ = 0;
  std::size_t doubtful_expected_ = 0;
  std::size_t on_wire_ = 0;
  std::size_t doubtful_on_wire_ = 0;
  std::size_t retries_due_ = 0;
  std::size_t last_tries_due_ = 0;
  std::size_t crowded_switches_ = 0;
  std::size_t strict_for_;  ///< The replies until the program is trusted to pace itself.

  time_point now_{};
  time_point last_news_{};         ///< The last reply, or the last SMP that was thought lost without one.
  time_point newest_answered_{};   ///< When the latest packet that has been answered was sent.
  time_point pause_ends_ = never;  ///< Only in a pause, in which the port's window is shut.
  duration quickest_ = duration::max();
};

}  // namespace madbind::txn
