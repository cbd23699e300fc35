#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <filesystem>
#include <optional>

#include "transport/base/posix.hpp"

namespace madbind::tools {

/// A run's private folder, and a process that waits beside it. If we are killed, that ends the run's processes and
/// removes the folder. Make it before any thread.
class janitor {
public:
  janitor();
  janitor(const janitor&) = delete;
  janitor& operator=(const janitor&) = delete;
  ~janitor();

  /// Many runs need none, so it is no failure until then that TMPDIR cannot be written.
  [[nodiscard]] const result<std::filesystem::path>& folder() const noexcept { return folder_; }
  /// For the marking_limit of the run's processes. Nothing if the hard limit leaves no room for one.
  [[nodiscard]] std::optional<rlim_t> mark() const noexcept { return mark_; }
  /// Whether we had children before this one, as after a shell's exec.
  [[nodiscard]] bool has_older_siblings() const noexcept { return has_older_siblings_; }
  [[nodiscard]] pid_t process() const noexcept { return process_; }

private:
  [[noreturn]] void stand_by(int lifeline) const noexcept;
  void remove_folder() const noexcept;

  result<std::filesystem::path> folder_;
  std::optional<rlim_t> mark_;
  bool has_older_siblings_;
  base::unique_fd lifeline_;
  pid_t process_ = 0;
};

}  // namespace madbind::tools
