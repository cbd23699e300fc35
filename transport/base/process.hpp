// After a fork, parent and child share every descriptor, and the child has none of the threads.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>

namespace madbind::base {

/// Tells the process that made it from a child of that process. In the former it needs no system call.
class process_mark {
public:
  process_mark() noexcept;

  /// True in a child.
  [[nodiscard]] bool inherited() const noexcept;
  /// True in a child while the process that made the mark still runs. A daemon's parent does not.
  [[nodiscard]] bool belongs_to_another() const noexcept;
  /// Differs between a process and its children.
  [[nodiscard]] std::uint32_t generation() const noexcept { return generation_; }

private:
  std::uint32_t generation_;
  pid_t maker_;
};

/// For what a child has inherited and must not destroy. It stays reachable, so that a leak checker is content.
void keep_for_ever(std::shared_ptr<void> inherited) noexcept;

}  // namespace madbind::base
