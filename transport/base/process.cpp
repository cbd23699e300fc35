#include "transport/base/process.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <utility>

namespace madbind::base {
namespace {

// Written only in a new child, which has one thread.
std::uint32_t forks_so_far = 0;
pid_t own_process = 0;

struct kept_object {
  std::shared_ptr<void> object;
  kept_object* earlier = nullptr;
};

std::atomic<kept_object*> kept_objects{nullptr};

std::uint32_t watch_forks() noexcept {
  [[maybe_unused]] static const int watching = [] {
    own_process = ::getpid();
    return ::pthread_atfork(nullptr, nullptr, [] {
      ++forks_so_far;
      own_process = ::getpid();
    });
  }();
  return forks_so_far;
}

}  // namespace

process_mark::process_mark() noexcept : generation_{watch_forks()}, maker_{own_process} {}

bool process_mark::inherited() const noexcept { return generation_ != forks_so_far; }

bool process_mark::belongs_to_another() const noexcept {
  return inherited() && (::kill(maker_, 0) == 0 || errno == EPERM);
}

void keep_for_ever(std::shared_ptr<void> inherited) noexcept {
  auto latest = std::make_unique<kept_object>(kept_object{std::move(inherited)});
  kept_object& entry = *latest;
  entry.earlier = kept_objects.exchange(latest.release());
}

}  // namespace madbind::base
