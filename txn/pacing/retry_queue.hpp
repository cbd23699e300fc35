#pragma once

#include <cstddef>

#include "txn/operation.hpp"
#include "txn/pacing/device_table.hpp"

namespace madbind::txn {

/// Makes sure that a fault which passes costs no more SMPs than it costs stock OpenSM.
///
/// That has four SMPs in flight, so at most four fail in each series of timeouts, and the rest are not tried until
/// then. Here the SMPs that have timed out, and those whose route has fallen silent, take turns at four places. An SMP
/// is held like this only for the *patience*, since otherwise every dead device would slow every sweep.
class retry_queue {
public:
  /// The SMP goes to the back, so that a burst of loss is spread over all that wait.
  void hold(operation& smp, time_point now) noexcept;
  /// The next SMP that may have a try, or null. Call it until then after each hold() and leave().
  operation* admit(time_point now) noexcept;
  /// Takes the SMP out, or takes back the place that it was given.
  void leave(operation& smp) noexcept;

  /// Whether stock OpenSM would not even have sent this SMP yet.
  [[nodiscard]] bool would_hold(const operation& smp, time_point now) const noexcept;
  /// Whether its device has been silent for all of the patience, as one that was dead in the last sweep has.
  [[nodiscard]] static bool is_for_dead_device(const operation& smp, time_point now) noexcept;
  /// Moves those to `doomed` that wait in vain for the route on which `expired` has just timed out.
  static void give_up(const operation& expired, operation_queue& doomed, time_point now) noexcept;

  [[nodiscard]] time_point next_deadline() const noexcept;

private:
  hooked_list<operation, &operation::port_hook> line_;
  std::size_t places_taken_ = 0;
};

}  // namespace madbind::txn
