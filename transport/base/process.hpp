// After a fork, parent and child share every descriptor, and the child has none of the threads.
#pragma once

#include <cstdint>
#include <memory>

namespace madbind::base {

/// Tells the process that made it from a child of that process, with no system call.
class process_mark {
public:
  process_mark() noexcept;

  /// True in a child.
  [[nodiscard]] bool inherited() const noexcept;

private:
  std::uint32_t generation_;
};

/// For what a child has inherited and must not destroy. It stays reachable, so that a leak checker is content.
void keep_for_ever(std::shared_ptr<void> inherited) noexcept;

}  // namespace madbind::base
