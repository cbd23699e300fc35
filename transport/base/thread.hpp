#pragma once

#include <pthread.h>

#include <csignal>
#include <mutex>
#include <thread>
#include <utility>

namespace madbind::base {

/// The reverse of a lock guard. With null it does nothing.
class scoped_unlock {
public:
  explicit scoped_unlock(std::mutex* held) noexcept : held_{held} {
    if (held_ != nullptr) held_->unlock();
  }
  scoped_unlock(const scoped_unlock&) = delete;
  scoped_unlock& operator=(const scoped_unlock&) = delete;
  ~scoped_unlock() {
    if (held_ != nullptr) held_->lock();
  }

private:
  std::mutex* held_;
};

/// A named thread that takes no signals, since those are for the program that we run in.
template <class Body>
std::thread start_thread(const char* name, Body body) {
  struct signals_blocked {
    signals_blocked() noexcept {
      sigset_t all;
      ::sigfillset(&all);
      ::pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    signals_blocked(const signals_blocked&) = delete;
    signals_blocked& operator=(const signals_blocked&) = delete;
    ~signals_blocked() { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); }

    sigset_t before{};
  };
  const signals_blocked inherited;
  return std::thread{[name, body = std::move(body)]() mutable {
    ::pthread_setname_np(::pthread_self(), name);
    body();
  }};
}

}  // namespace madbind::base
