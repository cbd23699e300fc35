#include "tools/launch/processes.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <thread>

#include "tools/cli/event_loop.hpp"
#include "tools/cli/output.hpp"
#include "tools/launch/families.hpp"
#include "transport/base/environment.hpp"
#include "transport/base/text.hpp"

namespace madbind::tools {
namespace {

using namespace std::chrono_literals;
using base::unique_fd;

// With the real-time signals, all that would end us and are not about a fault of our own.
constexpr std::array passed_on{SIGHUP,  SIGINT,  SIGQUIT,   SIGTERM, SIGUSR1, SIGUSR2,
                               SIGALRM, SIGXCPU, SIGVTALRM, SIGPROF, SIGIO,   SIGPWR};

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!changes.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : changes) entries.push_back(std::string{name}.append("=").append(value));
  return entries;
}

}  // namespace

supervisor::supervisor(const janitor& backstop) : janitor_{backstop} {
  sigset_t watched;
  ::sigemptyset(&watched);
  ::sigaddset(&watched, SIGCHLD);
  for (const int signal : passed_on) ::sigaddset(&watched, signal);
  for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) ::sigaddset(&watched, signal);
  if (ignores_hangup()) ::sigdelset(&watched, SIGHUP);
  ::pthread_sigmask(SIG_BLOCK, &watched, &original_mask_);
  (void)std::signal(SIGCHLD, SIG_DFL);  // If our parent ignored it, children would vanish with their exit codes.
  signals_ = unique_fd{::signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK)};
  if (!signals_) throw failure{base::errno_error("cannot watch for signals")};
  // A write to a closed pipe must fail, not end us before we have cleaned up.
  ::sigaddset(&watched, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &watched, nullptr);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);  // Daemons become our children rather than init's.
  ::getrlimit(marking_limit, &own_mark_);

  // A fabric needs a descriptor for each client. Children get the usual limit back.
  ::getrlimit(RLIMIT_NOFILE, &original_descriptors_);
  const rlimit raised{original_descriptors_.rlim_max, original_descriptors_.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &raised);
}

result<pid_t> supervisor::start(const launch& what) {
  std::vector<std::string> command = what.command;
  std::vector<std::string> environment = environment_with(what.environment);
  const std::vector<char*> arguments = pointers_to(command);
  const std::vector<char*> variables = pointers_to(environment);
  const std::string doing = "cannot run " + base::quote(command.front());
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return base::errno_error(doing);
  const unique_fd reader{ends[0]};
  unique_fd writer{ends[1]};

  const rlimit mark{janitor_.mark().value_or(own_mark_.rlim_cur), own_mark_.rlim_max};
  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) return base::errno_error(doing);
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // For when we are killed ourselves, and cannot clean up.
    if (::getppid() != parent) ::_exit(1);
    if (what.background_output >= 0) {
      ::setsid();
      ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
      ::dup2(what.background_output, STDOUT_FILENO);
      ::dup2(what.background_output, STDERR_FILENO);
    }
    ::setrlimit(marking_limit, &mark);
    ::setrlimit(RLIMIT_NOFILE, &original_descriptors_);
    ::pthread_sigmask(SIG_SETMASK, &original_mask_, nullptr);
    ::execvpe(arguments[0], arguments.data(), variables.data());
    const int cause = errno;
    ::_exit(::write(writer.get(), &cause, sizeof(cause)) < 0 ? 126 : 127);
  }
  started_[child] = std::nullopt;
  writer.reset();
  if (int cause = 0; ::read(reader.get(), &cause, sizeof(cause)) > 0) return base::errno_error(doing, cause);
  return child;
}

std::string search_path() {
  std::string path = base::environment("PATH");
  if (path.empty()) path = "/bin:/usr/bin";  // As for exec.
  for (const std::string folder : {":/usr/local/sbin", ":/usr/sbin", ":/sbin"}) {
    if ((':' + path + ':').find(folder + ':') == std::string::npos) path += folder;
  }
  return path;
}

void supervisor::note_end(pid_t child, int status) noexcept {
  if (const auto known = started_.find(child); known != started_.end())
    known->second = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void supervisor::reap() noexcept {
  int status = 0;
  for (pid_t ended = 0; (ended = ::waitpid(-1, &status, WNOHANG)) > 0;) note_end(ended, status);
}

void supervisor::wait(int descriptor, std::optional<std::chrono::milliseconds> timeout, pid_t heir) {
  std::array<pollfd, 2> watched{{{signals_.get(), POLLIN, 0}, {descriptor, POLLIN, 0}}};
  ::poll(watched.data(), watched.size(), timeout ? static_cast<int>(timeout->count()) : -1);
  for (signalfd_siginfo caught{}; ::read(signals_.get(), &caught, sizeof(caught)) > 0;) {
    const auto signal = static_cast<int>(caught.ssi_signo);
    if (signal == SIGCHLD) continue;
    if (heir == 0) throw interrupted{signal};
    // The keyboard's signals go to the whole foreground group, so the command has them already.
    const bool from_keyboard = caught.ssi_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT);
    if (!from_keyboard || ::getpgid(heir) != ::getpgrp()) ::kill(heir, signal);
  }
  reap();
}

std::optional<int> supervisor::exit_code(pid_t child) const { return started_.at(child); }

int supervisor::put_down(pid_t child) noexcept {
  const std::optional<int>& code = started_.find(child)->second;
  if (code) return *code;
  // A signal that it has just been sent is taken before this one. SIGKILL would overtake it.
  ::kill(child, SIGSTOP);
  siginfo_t change{};
  for (unsigned tries = 0; tries < 1000 && change.si_pid == 0; ++tries) {
    if (::waitid(P_PID, static_cast<id_t>(child), &change, WSTOPPED | WEXITED | WNOWAIT | WNOHANG) != 0) break;
    if (change.si_pid == 0) std::this_thread::sleep_for(200us);
  }
  ::kill(child, SIGKILL);
  if (int status = 0; ::waitpid(child, &status, 0) == child) note_end(child, status);
  return code.value_or(128 + SIGKILL);
}

bool supervisor::is_ours(pid_t child) const {
  if (child == janitor_.process()) return false;
  // An orphan may be an inherited child's. The mark tells, unless a program such as su has taken it off.
  return started_.contains(child) || !janitor_.has_older_siblings() || !janitor_.mark() ||
         mark_of(child) != own_mark_.rlim_cur;
}

void supervisor::end_all() noexcept try {
  const auto pause = [this](std::chrono::milliseconds time) {
    pollfd watched{signals_.get(), POLLIN, 0};
    ::poll(&watched, 1, static_cast<int>(time.count()));
    for (signalfd_siginfo caught{}; ::read(signals_.get(), &caught, sizeof(caught)) > 0;) continue;
    reap();
  };
  end_families({[this, self = ::getpid()](pid_t process, pid_t parent) { return parent == self && is_ours(process); },
                pause, 1s});
  reap();
} catch (const std::exception& problem) {
  say(problem.what());
}

}  // namespace madbind::tools
