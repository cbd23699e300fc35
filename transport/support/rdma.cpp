#include "transport/support/rdma.hpp"

#include <fmt/core.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <chrono>
#include <filesystem>

namespace madbind::support {

loaded_library::loaded_library(const char* file, std::string_view package) : handle_{::dlopen(file, RTLD_NOW)} {
  if (handle_ == nullptr) {
    problem_ = {errc::no_transport, fmt::format("{} cannot be loaded; install it (Debian: {})", file, package)};
  }
}

void* loaded_library::find_symbol(const char* name) {
  if (handle_ == nullptr) return nullptr;
  void* found = ::dlsym(handle_, name);
  if (found == nullptr) problem_ = {errc::no_transport, fmt::format("rdma-core is too old: it lacks {}", name)};
  return found;
}

error no_device_error(std::string_view module) {
  std::error_code unreadable;
  if (std::filesystem::is_empty("/sys/class/infiniband", unreadable) || unreadable) {
    return {errc::no_such_port,
            "this machine has no RDMA device; if it has an adapter, load its driver (such as mlx5_ib)"};
  }
  return {
      errc::no_such_port,
      fmt::format("no RDMA device can be used; load the kernel module (modprobe {}), install the devices' libraries "
                  "(Debian: ibverbs-providers), and check the permissions in /dev/infiniband",
                  module)};
}

error open_error(std::string_view files, int number) {
  const error_code code = errno_code(number);
  const bool denied = number == EACCES || number == EPERM;
  return {code,
          fmt::format(
              "{}: {}; {}", files, code.message(),
              denied ? "run as root, or have a udev rule give your user access to these files"
                     : "check that its kernel module is loaded, and in a container that /dev/infiniband is passed in")};
}

result<signal_set> signal_set::make(duration between_ticks) {
  signal_set made;
  made.poller_ = unique_fd{::epoll_create1(EPOLL_CLOEXEC)};
  made.timer_ = unique_fd{::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
  if (!made.poller_ || !made.timer_ || !made.add(made.timer_.get())) return errno_error("cannot make a timer");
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
  set_timer(timer_.get(), next_tick_);
  return true;
}

}  // namespace madbind::support
