#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <madbind/counters.hpp>
#include <madbind/limits.hpp>

#include "txn/device_table.hpp"
#include "txn/operation.hpp"
#include "txn/port_window.hpp"
#include "txn/probe_gate.hpp"

namespace madbind::txn {

/// Decides when each SMP request is sent. SMPs have no flow control, and a device drops what it cannot hold.
///
/// Each device has a queue and a window, and the devices take turns at the port's window.
class pacer {
public:
  pacer(const limits& bounds, counters& counted) noexcept;

  void submit(operation& smp);
  /// The next SMP to send, which from now on is in flight, or null.
  operation* pop(time_point now);
  /// True at least whenever pop() has something to do.
  [[nodiscard]] bool has_work() const noexcept { return !unstamped_.empty() || next_line() != no_line; }

  /// Any reply, before it takes the request's place. The SMP keeps its place in the device's window.
  void heard(operation& smp, const wire::smp& reply, time_point now);
  /// Its wait for a reply is over. If it is not to be repeated, `doomed` gets those that wait in vain behind it.
  void expired(operation& smp, bool is_last_try, operation_queue& doomed, time_point now);
  void repeat(operation& smp);
  /// However it has ended.
  void release(operation& smp) noexcept;

  void handle_time(time_point now) noexcept;
  [[nodiscard]] time_point next_deadline() const noexcept;
  /// Our own cable may have moved.
  void forget_ways() noexcept { devices_.forget_ways(); }

  [[nodiscard]] std::vector<device_counters> report() const { return devices_.report(); }

private:
  using phase = operation::pacing_state::phase;
  using line = device::line;
  using port_list = hooked_list<operation, &operation::port_hook>;
  static constexpr std::size_t no_line = 4;

  [[nodiscard]] std::size_t next_line() const noexcept;
  [[nodiscard]] std::size_t allowance(const device& to, const operation& next) const noexcept;
  void offer(device& to) noexcept;
  void launch(operation& smp, device& to, time_point now) noexcept;
  void count_in_window(device& to, bool added) noexcept;
  void leave_window(operation& smp) noexcept;
  void leave_port(operation& smp) noexcept;
  void stop_expecting(operation& smp, time_point now) noexcept;
  void give_up_on(operation& smp, time_point now) noexcept;
  void pass_over_earlier(operation& answered, time_point now) noexcept;
  void measure(device& from, const operation& smp, time_point now) noexcept;
  void redirect(const operation& smp, device& to) noexcept;
  [[nodiscard]] duration patience() const noexcept;

  counters& counted_;
  std::size_t device_limit_;
  std::size_t port_limit_;
  device_table devices_;
  port_window window_;
  probe_gate gate_;

  std::array<device_line, no_line> lines_;
  std::uint64_t tickets_ = 0;
  port_list unstamped_;  ///< Submitting reads no clock, so these get their time at the next pop().
  port_list expected_;   ///< Those in flight that are not overdue, oldest first.
  std::size_t expected_count_ = 0;
  std::size_t in_flight_ = 0;
  std::size_t doubtful_in_flight_ = 0;
  std::size_t crowded_switches_ = 0;

  time_point last_reply_{};
  duration quickest_ = duration::max();
  std::array<duration, 2> usual_round_trip_{};  ///< Of other devices, and of switches.
};

}  // namespace madbind::txn
