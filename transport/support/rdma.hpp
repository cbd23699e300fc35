// What the transports over rdma-core have in common.
#pragma once

#include <dlfcn.h>

#include <initializer_list>
#include <string_view>

#include <madbind/error.hpp>
#include <madbind/types.hpp>

#include "transport/support/posix.hpp"

namespace madbind::support {

/// A library that is loaded on first use, and for good. libmadbind links to none of rdma-core's, so that it runs
/// where they are absent, and under a replacement for one of them.
class loaded_library {
public:
  loaded_library(const char* file, std::string_view package);

  /// Null, with problem() set, if it is missing.
  template <class Function>
  Function find(const char* name) {
    return reinterpret_cast<Function>(find_symbol(name));
  }
  [[nodiscard]] const error& problem() const noexcept { return problem_; }

private:
  void* find_symbol(const char* name);

  void* handle_;
  error problem_;
};

/// Why a library lists no device, and what to do about it. `module` is the kernel module that it needs.
error no_device_error(std::string_view module);

/// The same for a device that cannot be opened. `files` is where its device files are.
error open_error(std::string_view files, int number);

/// One descriptor for a channel: readable when any of its own is, and at each tick.
class signal_set {
public:
  static result<signal_set> make(duration between_ticks);

  [[nodiscard]] bool add(int descriptor) noexcept;
  [[nodiscard]] int descriptor() const noexcept { return poller_.get(); }

  /// Whether a tick has come since this last returned true. It costs no system call until one is near.
  bool ticked() noexcept;

private:
  unique_fd poller_;
  unique_fd timer_;
  duration between_ticks_{};
  time_point next_tick_{};
};

}  // namespace madbind::support
