#pragma once

#include <madbind/error.hpp>
#include <madbind/types.hpp>

#include "transport/base/posix.hpp"

namespace madbind::rdma {

/// One descriptor for a channel: readable when any of its own is, and at each tick.
class signal_set {
public:
  static result<signal_set> make(duration between_ticks);

  [[nodiscard]] bool add(int descriptor) noexcept;
  [[nodiscard]] int descriptor() const noexcept { return poller_.get(); }

  /// Whether a tick has come since this last returned true. It costs no system call until one is near.
  bool ticked() noexcept;

private:
  base::unique_fd poller_;
  base::unique_fd timer_;
  duration between_ticks_{};
  time_point next_tick_{};
};

}  // namespace madbind::rdma
