#include "transport/rdma/signal_set.hpp"

#include <sys/epoll.h>

#include <algorithm>

namespace madbind::rdma {

bool add_signal(const base::unique_fd& set, int descriptor) noexcept {
  epoll_event interest{.events = EPOLLIN, .data = {.fd = descriptor}};
  return descriptor < 0 || ::epoll_ctl(set.get(), EPOLL_CTL_ADD, descriptor, &interest) == 0;
}

result<base::unique_fd> signal_set(std::initializer_list<int> descriptors) {
  base::unique_fd poller{::epoll_create1(EPOLL_CLOEXEC)};
  const auto add = [&poller](int descriptor) { return add_signal(poller, descriptor); };
  if (!poller || !std::ranges::all_of(descriptors, add)) return base::errno_error("cannot wait for the device");
  return poller;
}

}  // namespace madbind::rdma
