#include "transport/rdma/signal_set.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <chrono>

namespace madbind::rdma {

result<signal_set> signal_set::make(duration between_ticks) {
  signal_set made;
  made.poller_ = base::unique_fd{::epoll_create1(EPOLL_CLOEXEC)};
  made.timer_ = base::unique_fd{::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
  if (!made.poller_ || !made.timer_ || !made.add(made.timer_.get())) return base::errno_error("cannot make a timer");
  made.between_ticks_ = between_ticks;
  made.ticked();
  return made;
}

// NOLINTNEXTLINE(readability-make-member-function-const): the set changes, though inside the kernel.
bool signal_set::add(int descriptor) noexcept {
  epoll_event interest{.events = EPOLLIN, .data = {.fd = descriptor}};
  return ::epoll_ctl(poller_.get(), EPOLL_CTL_ADD, descriptor, &interest) == 0;
}

bool signal_set::ticked() noexcept {
  const time_point now = std::chrono::steady_clock::now();
  if (now < next_tick_) return false;
  next_tick_ = now + between_ticks_;
  base::set_timer(timer_.get(), next_tick_);
  return true;
}

}  // namespace madbind::rdma
