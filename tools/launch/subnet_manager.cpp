#include "tools/launch/subnet_manager.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <array>
#include <cstring>
#include <fstream>
#include <sstream>

#include "tools/cli/output.hpp"
#include "transport/base/environment.hpp"
#include "transport/base/text.hpp"
#include "transport/sim/topology/topology.hpp"

namespace madbind::tools {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

// opensm tries a failing bring-up again for ever, and says so each time.
constexpr std::string_view failed_sweep = "Errors during initialization";
constexpr std::size_t most_failed_sweeps = 5;
constexpr duration longest_silence = 5s;

std::string find_opensm() {
  const std::string path = search_path() + ':';
  for (std::size_t start = 0, end = 0; (end = path.find(':', start)) != std::string::npos; start = end + 1) {
    const std::string candidate = path.substr(start, end - start) + "/opensm";
    if (end != start && ::access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  throw std::runtime_error{"--sm needs opensm, which is not installed (Debian: apt install opensm)"};
}

// An option and its value may come as one argument, as in --sm-arg "-R ftree".
void append_option(std::vector<std::string>& command, const std::string& option) {
  const std::size_t space = option.find(' ');
  const bool splits = option.starts_with('-') && space < option.find('=');
  command.push_back(splits ? option.substr(0, space) : option);
  if (splits) command.emplace_back(base::trim(std::string_view{option}.substr(space)));
}

std::optional<std::string> config_named_in(const std::vector<std::string>& options) {
  for (auto next = options.begin(); next != options.end(); ++next) {
    if (*next == "-F" || *next == "--config") return next + 1 == options.end() ? "" : next[1];
    for (const std::string_view prefix : {"-F", "--config="}) {
      if (next->starts_with(prefix)) return next->substr(prefix.size());
    }
  }
  return std::nullopt;
}

// Only opensm may read a pipe.
bool sets_window(const fs::path& config) {
  if (std::error_code unreadable; !fs::is_regular_file(config, unreadable)) return true;
  std::ifstream lines{config};
  for (std::string key, rest; lines >> key; std::getline(lines, rest)) {
    if (key == "max_wire_smps") return true;
  }
  return false;
}

}  // namespace

subnet_manager::subnet_manager(supervisor& processes, const janitor& backstop, const manager_arguments& given,
                               std::map<std::string, std::string> environment, bool is_paced)
    : processes_{processes},
      folder_{backstop.folder().value()},
      log_{given.log.empty() ? folder_ / "opensm.log" : fs::absolute(given.log)} {
  if (!std::ofstream{log_}) throw failure{base::errno_error("cannot write opensm's log " + base::quote(log_.native()))};
  if (fs::is_regular_file(log_)) log_reader_.open(log_);
  // Nothing of the machine's own OpenSM set-up is read or written. -d2 flushes the log after each line.
  std::ofstream{folder_ / "opensm.conf"} << "partition_config_file " << (folder_ / "partitions.conf").native()
                                         << "\nqos_policy_file " << (folder_ / "qos-policy.conf").native()
                                         << "\nprefix_routes_file " << (folder_ / "prefix-routes.conf").native()
                                         << '\n';
  std::vector<std::string> command{find_opensm(), "-f", log_, "-d2"};
  std::vector<std::string> options;
  for (const std::string& option : given.options) append_option(options, option);
  const std::optional<std::string> config = config_named_in(options);
  if (!config) command.insert(command.end(), {"-F", folder_ / "opensm.conf"});
  // The stock library does not pace, so there a wide window would overrun the devices. A later --maxsmps wins.
  if (is_paced && !(config && sets_window(*config))) command.insert(command.end(), {"--maxsmps", "256"});
  command.insert(command.end(), options.begin(), options.end());
  environment[base::ibsim_node_variable] = "";
  environment["OSM_CACHE_DIR"] = folder_;
  environment["OSM_TMP_DIR"] = folder_;

  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw failure{base::errno_error("cannot start opensm")};
  output_ = base::unique_fd{ends[0]};
  const base::unique_fd writer{ends[1]};
  ::fcntl(output_.get(), F_SETFL, O_NONBLOCK);
  process_ = processes_.start({command, environment, writer.get()}).value();
}

// Its log is flushed and its other files are about to go, so there is nothing to wait for; a clean exit takes seconds.
subnet_manager::~subnet_manager() {
  try {
    report_end(processes_.put_down(process_));
  } catch (const std::exception& problem) {
    say_failure(problem.what());
  }
}

void subnet_manager::look_after() {
  read_output();
  if (const std::optional<int> code = processes_.exit_code(process_)) report_end(*code);
}

void subnet_manager::report_end(int code) {
  // A test of failover ends it on purpose.
  const bool was_meant = code == 0 || code == 128 + SIGKILL || code == 128 + SIGTERM || code == 128 + SIGINT;
  if (!std::exchange(is_on_duty_, false) || was_meant) return;
  read_output();
  read_log();
  say_last_words();
  const char* signal = code > 128 ? ::sigabbrev_np(code - 128) : nullptr;
  say_failure(fmt::format(
      "opensm has {}; --sm-log FILE keeps its whole log",
      signal != nullptr ? fmt::format("crashed with SIG{}", signal) : fmt::format("ended with status {}", code)));
}

void subnet_manager::read_output() {
  constexpr std::size_t most_kept = 1U << 20;
  std::array<char, 4096> chunk{};
  while (output_) {
    const ssize_t count = ::read(output_.get(), chunk.data(), chunk.size());
    if (count < 0) return;
    if (count == 0) output_.reset();
    if (said_.size() > most_kept) said_.erase(0, most_kept / 2);
    said_.append(chunk.data(), static_cast<std::size_t>(count));
  }
}

void subnet_manager::read_log() {
  log_reader_.clear();
  for (std::string part; std::getline(log_reader_, part);) {
    log_line_ += part;
    if (log_reader_.eof()) return;
    up_ = up_ || log_line_.find("SUBNET UP") != std::string::npos;
    if (log_line_.find(failed_sweep) != std::string::npos) ++failed_sweeps_;
    lacks_lids_ = lacks_lids_ || log_line_.find("RAN OUT OF LIDS") != std::string::npos;
    if (log_line_.find("ERR ") != std::string::npos) last_errors_.push_back(log_line_);
    log_line_.clear();
  }
}

void subnet_manager::say_last_words() const {
  // A wrong option is reported first, and followed by pages of help.
  std::istringstream said{said_.substr(0, said_.find("------- OpenSM - Usage"))};
  boost::circular_buffer<std::string> last_words(8);
  for (std::string line; std::getline(said, line);) {
    if (line.find_first_not_of(" -") != std::string::npos) last_words.push_back(line);
  }
  for (const std::string& line : last_words) say("opensm: " + line);
  for (const std::string& line : last_errors_) say("opensm: " + line);
}

void subnet_manager::give_up(const std::string& cause) const {
  say_last_words();
  throw std::runtime_error{cause + "; --sm-log FILE keeps its whole log"};
}

void subnet_manager::explain_stall(const sim::fabric& fabric) const {
  const inspect::snapshot whole = fabric.snapshot().value();
  for (const inspect::snapshot::node& node : whole.nodes) {
    if (node.port_count() == sim::most_ports)
      give_up(fmt::format("opensm loops for ever on a node with 255 ports, such as {}; give it at most 254",
                          base::quote(node.description)));
  }
  say("warning: opensm has stopped sending in the midst of its discovery; it is still waited for");
}

void subnet_manager::wait_until_up(const std::string& fabric_name) {
  const sim::fabric fabric = sim::fabric::connect(fabric_name).value();
  if (fabric.attach().value()->ports().value().front().state == port_state::down) {
    throw std::runtime_error{"the port of the fabric's default node has no link, so opensm has no subnet to bring up"};
  }
  // opensm ignores SA queries until a moment after the subnet is up, and only its log tells when that is over. At some
  // log levels it never will, and then it is taken to be over when opensm has sent nothing for a while.
  time_point up_since = never;
  time_point stalls_at = never;
  std::uint64_t smps = 0;
  while (std::chrono::steady_clock::now() - 1s < up_since) {
    const std::optional<int> code = processes_.exit_code(process_);
    read_output();
    read_log();
    if (lacks_lids_)
      give_up("opensm has run out of LIDs: a subnet has 49151, and each port takes 2 to the power of the LMC");
    if (up_ || has_said("Entering STANDBY state")) break;
    if (code) give_up(fmt::format("opensm ended with status {} before the subnet was up", *code));
    if (has_said("Entering NOTACTIVE state")) give_up("opensm is inactive, and will not bring the subnet up");
    if (failed_sweeps_ >= most_failed_sweeps) give_up("opensm cannot bring the subnet up");
    const std::uint64_t earlier = std::exchange(smps, fabric.statistics().value().smps);
    if (smps != earlier) stalls_at = std::chrono::steady_clock::now() + longest_silence;
    if (std::chrono::steady_clock::now() > stalls_at && !has_said("Entering MASTER state")) {
      stalls_at = never;
      explain_stall(fabric);
    }
    const bool is_up = smps != 0 && smps == earlier && fabric.wait(0s).has_value();
    up_since = is_up ? std::min<time_point>(up_since, std::chrono::steady_clock::now()) : never;
    processes_.wait(output(), 5ms);
  }
  is_on_duty_ = true;
  if (const result<void> up = up_ ? fabric.wait(0s) : result<void>{}; !up)
    say("warning: opensm has finished, but " + up.error().message());
}

}  // namespace madbind::tools
