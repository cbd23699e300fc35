#include "tools/launch/janitor.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <random>
#include <thread>

#include "tools/launch/families.hpp"
#include "transport/base/environment.hpp"

namespace madbind::tools {
namespace {

result<std::filesystem::path> make_private_folder() {
  // An enclosing run may end our janitor along with us, and then its own removes this.
  std::string parent = base::environment(base::folder_variable);
  if (::access(parent.c_str(), W_OK) != 0) parent = base::environment("TMPDIR");
  std::error_code ignored;
  std::string pattern = std::filesystem::absolute(parent.empty() ? "/tmp" : parent, ignored) / "madbind-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) return base::errno_error("cannot make a folder in TMPDIR");
  return std::filesystem::path{pattern};
}

bool has_children() noexcept {
  siginfo_t ended{};
  return ::waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) == 0;
}

std::optional<rlim_t> new_mark() {
  rlimit locks{};
  if (::getrlimit(marking_limit, &locks) != 0 || locks.rlim_max != RLIM_INFINITY) return std::nullopt;
  std::random_device random;
  return std::uniform_int_distribution<rlim_t>{RLIM_INFINITY / 4, RLIM_INFINITY / 2}(random);
}

}  // namespace

janitor::janitor() : folder_{make_private_folder()}, mark_{new_mark()}, has_older_siblings_{has_children()} {
  std::array<int, 2> ends{-1, -1};
  const bool has_pipe = ::pipe2(ends.data(), O_CLOEXEC) == 0;
  const base::unique_fd reader{ends[0]};
  lifeline_ = base::unique_fd{ends[1]};
  process_ = has_pipe ? ::fork() : -1;
  if (process_ == 0) stand_by(reader.get());
  if (process_ > 0) return;
  const error cause = base::errno_error("cannot start a process");
  remove_folder();
  throw failure{cause};
}

janitor::~janitor() {
  remove_folder();
  if (::waitpid(process_, nullptr, WNOHANG) == 0 && ::kill(process_, SIGKILL) == 0) ::waitpid(process_, nullptr, 0);
}

void janitor::remove_folder() const noexcept {
  if (std::error_code ignored; folder_) std::filesystem::remove_all(*folder_, ignored);
}

void janitor::stand_by(int lifeline) const noexcept {
  // What ends the run, its process group or all that is called madbind must miss this process.
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, nullptr);
  ::setsid();
  ::prctl(PR_SET_NAME, "madbind-janitor");
  ::dup2(lifeline, STDIN_FILENO);
  ::closefrom(STDOUT_FILENO);
  for (char unused = 0; ::read(STDIN_FILENO, &unused, 1) < 0 && errno == EINTR;) continue;
  try {
    if (mark_) {
      end_families({[this](pid_t process, pid_t /*parent*/) { return mark_of(process) == mark_; },
                    [](std::chrono::milliseconds time) { std::this_thread::sleep_for(time); }});
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): there is nobody left to tell.
  }
  remove_folder();
  ::_exit(0);
}

}  // namespace madbind::tools
