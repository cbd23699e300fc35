#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/launch/janitor.hpp"
#include "transport/base/posix.hpp"

namespace madbind::tools {

struct launch {
  std::vector<std::string> command;
  std::map<std::string, std::string> environment;  ///< On top of our own.
  /// If not -1, it gets a session of its own, so that the terminal's signals miss it, and writes here.
  int background_output = -1;
};

/// Thrown when a signal asks us to stop and there is no command yet to pass it to.
struct interrupted {
  int signal;
};

/// Starts processes and sees to it that none, nor any of their descendants, outlives it. Children that we have
/// inherited from a shell are left alone. Other threads must block signals.
class supervisor {
public:
  explicit supervisor(const janitor& backstop);
  supervisor(const supervisor&) = delete;
  supervisor& operator=(const supervisor&) = delete;
  ~supervisor() { end_all(); }

  /// On failure, the code is the errno of exec.
  result<pid_t> start(const launch& what);

  /// Waits until `descriptor` (or -1) is readable, a child ends, a signal comes or the time is up. Signals go to
  /// `heir`; with none, those that would end us throw `interrupted`.
  void wait(int descriptor, std::optional<std::chrono::milliseconds> timeout, pid_t heir = 0);

  /// As a shell reports it: 128 and the number for a signal. Nothing while it runs.
  [[nodiscard]] std::optional<int> exit_code(pid_t child) const;

  /// Kills it, and returns its exit code, which tells whether it was already dying of something else.
  int put_down(pid_t child) noexcept;

  /// Asks all that was started, and its descendants, to end, and kills those that have not after a while.
  void end_all() noexcept;

private:
  void reap() noexcept;
  void note_end(pid_t child, int status) noexcept;
  [[nodiscard]] bool is_ours(pid_t child) const;

  const janitor& janitor_;
  rlimit own_mark_{};
  sigset_t original_mask_{};
  rlimit original_descriptors_{};
  base::unique_fd signals_;
  std::map<pid_t, std::optional<int>> started_;
};

/// PATH, and then the folders of system programs. OpenSM and the diags are there, but an ordinary user's PATH is not.
std::string search_path();

}  // namespace madbind::tools
