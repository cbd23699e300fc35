// Finding and ending processes with all of their descendants.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>

namespace madbind::tools {

/// A run's processes carry a number as this limit, which Linux no longer enforces. Unlike a variable, a session or
/// a parent, it stays with them unless they set all limits anew.
inline constexpr auto marking_limit = RLIMIT_LOCKS;

/// Nothing if the process has gone.
std::optional<rlim_t> mark_of(pid_t process);

struct family_search {
  std::function<bool(pid_t process, pid_t parent)> is_head;
  /// Waits for at most that long.
  std::function<void(std::chrono::milliseconds)> pause;
  /// For so long nothing is ended while any is at work, as a gzip is whose input has just ended.
  std::chrono::milliseconds time_to_finish{};
};

/// Asks the heads and their descendants to end, and kills those that have not after three seconds.
void end_families(const family_search& search);

}  // namespace madbind::tools
