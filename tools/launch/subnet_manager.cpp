#include "tools/launch/subnet_manager.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>

#include "tools/cli/output.hpp"
#include "transport/base/environment.hpp"
#include "transport/base/output_file.hpp"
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

}  // namespace

subnet_manager::subnet_manager(supervisor& processes, const janitor& backstop, const manager_arguments& given,
                               std::map<std::string, std::string> environment, bool uses_drop_in)
    : processes_{processes}, folder_{backstop.folder().value()}, uses_drop_in_{uses_drop_in} {
  const std::string program = find_opensm();
  const sim::fabric fabric = sim::fabric::connect(environment[base::fabric_variable]).value();
  const bool is_up = fabric.attach().value()->ports().value().front().state == port_state::active;
  setup_ = set_up_opensm(folder_, given.options, is_up ? fabric.snapshot().value() : inspect::snapshot{});
  std::vector<std::string> command{program, "-f", open_log(setup_.log.empty() ? given.log : setup_.log)};
  command.insert(command.end(), setup_.options.begin(), setup_.options.end());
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

// The log tells whether opensm has done as it was told, so it is a regular file. Anything else gets a copy of that.
fs::path subnet_manager::open_log(const std::string& wanted) {
  fs::path log = folder_ / "opensm.log";
  if (!wanted.empty()) {
    const fs::path path = wanted == "stdout" || wanted == "stderr" ? "/dev/" + wanted : wanted;
    const bool is_descriptor = base::target_of(path).descriptor.has_value();
    log_copy_.open(path, is_descriptor ? std::ios::app : std::ios::trunc);
    if (!log_copy_) throw failure{base::errno_error("cannot write opensm's log " + base::quote(wanted))};
    if (!is_descriptor && fs::is_regular_file(path)) {
      log_copy_.close();
      log = fs::absolute(path);
    }
  }
  if (std::ofstream{log}) log_reader_.open(log);
  if (!log_reader_.is_open()) throw failure{base::errno_error("cannot open opensm's log " + base::quote(log.native()))};
  return log;
}

// Its log is flushed and its other files are about to go, so there is nothing to wait for; a clean exit takes seconds.
subnet_manager::~subnet_manager() {
  try {
    const int code = processes_.put_down(process_);
    read_log();
    if (const std::optional<std::string> cause = has_been_up_ ? deviation() : std::nullopt) say_failure(*cause);
    report_end(code);
  } catch (const std::exception& problem) {
    say_failure(problem.what());
  }
}

void subnet_manager::look_after() {
  read_output();
  read_log();
  // It may pass, as when cables are pulled one after another. If it has not by the end, the run fails.
  if (const std::optional<std::string> cause = deviation(); std::exchange(last_deviation_, cause) != cause && cause)
    say("warning: " + *cause);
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
    take_log_line(std::exchange(log_line_, {}));
  }
}

void subnet_manager::take_log_line(const std::string& line) {
  if (log_copy_.is_open()) log_copy_ << line << '\n' << std::flush;
  const auto has = [&line](std::string_view words) { return line.find(words) != std::string::npos; };
  up_ = up_ || has("SUBNET UP");
  if (has(failed_sweep)) ++failed_sweeps_;
  lacks_lids_ = lacks_lids_ || has("RAN OUT OF LIDS");
  is_on_madbind_ = is_on_madbind_ || has("madbind: class 0x81 is bound");
  if (has("ERR ") || has(" 0x01 -> ")) last_errors_.push_back(line);
  if (has("Partition configuration in error")) rejects_partitions_ = has_just_rejected_ = true;
  if (const std::size_t end = line.find(" tables configured on all switches"); end != std::string::npos) {
    const std::size_t start = line.rfind(' ', end - 1) + 1;
    engine_in_use_ = line.substr(start, end - start);
    if (engine_in_use_ == "file" && !setup_.has_route_files) engine_in_use_ = "minhop";
    // Each sweep reads the partitions before it routes.
    rejects_partitions_ = std::exchange(has_just_rejected_, false);
  }
}

std::optional<std::string> subnet_manager::deviation() const {
  if (uses_drop_in_ && (has_said("not on madbind's libosmvendor") || (up_ && !is_on_madbind_)))
    return "opensm runs on another libosmvendor than madbind's; if that is meant, give --keep-osmvendor";
  if (rejects_partitions_) {
    return fmt::format("opensm has rejected the partition file {}, and lets every port talk to every other",
                       base::quote(setup_.partition_file));
  }
  if (setup_.engines.empty() || engine_in_use_.empty() || std::ranges::count(setup_.engines, engine_in_use_) != 0)
    return std::nullopt;
  return fmt::format(
      "opensm routes with {0}, since it does not know {1} or that cannot route this fabric; "
      "-R {1},{0} would allow that",
      engine_in_use_, base::printable(fmt::format("{}", fmt::join(setup_.engines, ","))));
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

void subnet_manager::wait_for_hosts(const sim::fabric& fabric) {
  // Longer than a host's longest backoff and the tries that follow it.
  constexpr duration patience = 20s;
  std::uint64_t most_joined = 0;
  for (time_point end = std::chrono::steady_clock::now() + patience; std::chrono::steady_clock::now() < end;) {
    const sim::host_report hosts = fabric.hosts().value();
    if (hosts.living == 0 || fabric.wait(200ms)) return;
    if (hosts.joined > most_joined) end = std::chrono::steady_clock::now() + patience;
    most_joined = std::max(most_joined, hosts.joined);
    processes_.wait(output(), 0ms);
    look_after();
  }
}

void subnet_manager::wait_until_up(const std::string& fabric_name) {
  const sim::fabric fabric = sim::fabric::connect(fabric_name).value();
  if (fabric.attach().value()->ports().value().front().state == port_state::down) {
    throw std::runtime_error{"the port of the fabric's default node has no link, so opensm has no subnet to bring up"};
  }
  // opensm ignores SA queries until a moment after the subnet is up, and only its log tells when that is over.
  time_point stalls_at = never;
  std::uint64_t smps = 0;
  for (;;) {
    const std::optional<int> code = processes_.exit_code(process_);
    read_output();
    read_log();
    if (lacks_lids_)
      give_up("opensm has run out of LIDs: a subnet has 49151, and each port takes 2 to the power of the LMC");
    if (const std::optional<std::string> cause = deviation()) give_up(*cause);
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
    processes_.wait(output(), 5ms);
  }
  is_on_duty_ = has_been_up_ = true;
  if (up_) wait_for_hosts(fabric);
  if (const result<void> up = up_ ? fabric.wait(0s) : result<void>{}; !up)
    say("warning: opensm has finished, but " + up.error().message());
}

}  // namespace madbind::tools
