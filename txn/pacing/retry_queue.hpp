#pragma once

#include <array>
#include <cstddef>

#include "txn/operation.hpp"
#include "txn/pacing/device_table.hpp"
#include "txn/pacing/worst_queue.hpp"

namespace madbind::txn {

/// Makes sure that a fault which passes costs no more SMPs than it costs stock OpenSM.
///
/// That has four SMPs in flight, so at most four fail in each series of timeouts, and the rest are not tried until
/// then. Here the SMPs that have timed out, and those whose route has fallen silent, take turns at four places, and
/// none gets its last try before stock OpenSM would have made it. An SMP is held like this only within the *patience*,
/// since otherwise every dead device would slow every sweep.
///
/// Four retries in each timeout would keep the worst queue as long as it is. So while that is long there is only one
/// place, and a last try waits until it is empty.
class retry_queue {
public:
  explicit retry_queue(const worst_queue& queue) noexcept : queue_{queue} {}

  /// The SMP goes to the back, so that a burst of loss is spread over all that wait.
  void hold(operation& smp, time_point now) noexcept;
  /// The next SMP that may have a try, or null. Call it until then after each hold() and leave().
  operation* admit(time_point now) noexcept;
  /// Takes the SMP out, or takes back the place that it was given.
  void leave(operation& smp) noexcept;

  /// Its try has timed out, and it leaves. `doomed` gets those that wait in vain for its route.
  void expired(operation& smp, operation_queue& doomed, time_point now) noexcept;

  /// Whether it stays held though its route has answered. That reply may have come out of a queue that is still long.
  [[nodiscard]] bool waits_for_worst_queue(const operation& smp, time_point now) const noexcept;
  /// Whether its device has been silent for all of the patience, as one that was dead in the last sweep has.
  [[nodiscard]] static bool is_for_dead_device(const operation& smp, time_point now) noexcept;

  [[nodiscard]] time_point next_deadline() const noexcept;

private:
  /// From when the first in line may have a place, or `never` while none is free.
  [[nodiscard]] time_point place_free_at(const operation& smp) const noexcept;

  const worst_queue& queue_;
  hooked_list<operation, &operation::port_hook> line_;
  std::size_t places_taken_ = 0;
  std::size_t last_tries_ = 0;  ///< Of those that have a place.
  /// When stock OpenSM's four latest failures would have come, earliest first. Each makes room for one more series.
  std::array<time_point, stock_window> stock_failures_{};
};

}  // namespace madbind::txn
