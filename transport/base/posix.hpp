// Ownership of descriptors and mappings, and errors from errno.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <madbind/error.hpp>
#include <madbind/types.hpp>

namespace madbind::base {

class unique_fd {
public:
  unique_fd() = default;
  explicit unique_fd(int descriptor) noexcept : descriptor_{descriptor} {}
  unique_fd(unique_fd&& other) noexcept : descriptor_{std::exchange(other.descriptor_, -1)} {}
  unique_fd& operator=(unique_fd&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~unique_fd() { reset(); }

  void reset() noexcept {
    if (descriptor_ >= 0) ::close(std::exchange(descriptor_, -1));
  }
  /// Takes a number of at least that, if one is free.
  void renumber(int lowest) noexcept {
    if (unique_fd moved{::fcntl(descriptor_, F_DUPFD_CLOEXEC, lowest)}; moved) *this = std::move(moved);
  }
  int release() noexcept { return std::exchange(descriptor_, -1); }
  [[nodiscard]] int get() const noexcept { return descriptor_; }
  explicit operator bool() const noexcept { return descriptor_ >= 0; }

private:
  int descriptor_ = -1;
};

inline error_code errno_code(int number = errno) noexcept { return {number, boost::system::system_category()}; }

/// "`doing`: the system's reason".
inline error errno_error(std::string_view doing, int number = errno) {
  const error_code code = errno_code(number);
  return {code, std::string{doing} + ": " + code.message()};
}

inline timespec to_timespec(duration span) noexcept {
  return {span.count() / 1'000'000'000, span.count() % 1'000'000'000};
}

/// Sets a timerfd of the monotonic clock, which also makes it unreadable again.
inline void set_timer(int timer, time_point when) noexcept {
  const itimerspec setting{.it_interval = {},
                           .it_value = when == never ? timespec{} : to_timespec(when.time_since_epoch())};
  (void)::timerfd_settime(timer, TFD_TIMER_ABSTIME, &setting, nullptr);
}

template <class Layout>
struct unmapper {
  void operator()(Layout* memory) const noexcept { ::munmap(memory, sizeof(Layout)); }
};

template <class Layout>
using mapping = std::unique_ptr<Layout, unmapper<Layout>>;

/// Null on failure, with errno set.
template <class Layout>
mapping<Layout> map_shared(int descriptor) noexcept {
  void* memory = ::mmap(nullptr, sizeof(Layout), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  return mapping<Layout>{memory == MAP_FAILED ? nullptr : static_cast<Layout*>(memory)};
}

}  // namespace madbind::base
