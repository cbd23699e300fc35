#pragma once

#include <sys/types.h>

#include <boost/circular_buffer.hpp>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <string>

#include <madbind/sim.hpp>

#include "tools/launch/opensm_setup.hpp"
#include "tools/launch/processes.hpp"

namespace madbind::tools {

struct manager_arguments {
  bool wanted = false;
  std::string log;
  std::vector<std::string> options;
};

/// Stock opensm, run in a private folder for as long as this exists.
class subnet_manager {
public:
  static constexpr std::chrono::milliseconds look_every{500};

  /// `environment` puts it on the fabric. `uses_drop_in` if that gives it our libosmvendor.
  subnet_manager(supervisor& processes, const janitor& backstop, const manager_arguments& given,
                 std::map<std::string, std::string> environment, bool uses_drop_in);
  subnet_manager(const subnet_manager&) = delete;
  subnet_manager& operator=(const subnet_manager&) = delete;
  ~subnet_manager();

  /// Returns when the subnet is up and its SA answers, or another manager is in charge. Throws with opensm's own
  /// words if that will not happen.
  void wait_until_up(const std::string& fabric_name);

  /// opensm's output, which must be read or it would block. -1 once that has ended.
  [[nodiscard]] int output() const noexcept { return output_.get(); }
  /// Reads that and the log, and reports it if opensm has crashed or deviates. Call it at least every `look_every`.
  void look_after();

private:
  void read_output();
  void say_last_words() const;
  void report_end(int code);
  void wait_for_hosts(const sim::fabric& fabric);
  void explain_stall(const sim::fabric& fabric) const;
  std::filesystem::path open_log(const std::string& wanted);
  void read_log();
  void take_log_line(const std::string& line);
  /// What opensm does in place of what it was told, if anything.
  [[nodiscard]] std::optional<std::string> deviation() const;
  [[noreturn]] void give_up(const std::string& cause) const;
  [[nodiscard]] bool has_said(std::string_view words) const noexcept { return said_.find(words) != std::string::npos; }

  supervisor& processes_;
  std::filesystem::path folder_;
  bool uses_drop_in_;
  opensm_setup setup_;
  base::unique_fd output_;
  std::string said_;
  pid_t process_ = 0;

  std::ifstream log_reader_;
  std::ofstream log_copy_;
  std::string log_line_;
  std::string engine_in_use_;
  std::optional<std::string> last_deviation_;
  boost::circular_buffer<std::string> last_errors_ = boost::circular_buffer<std::string>(5);
  std::size_t failed_sweeps_ = 0;
  bool up_ = false;
  bool lacks_lids_ = false;
  bool is_on_madbind_ = false;
  bool rejects_partitions_ = false;
  bool has_just_rejected_ = false;
  bool has_been_up_ = false;
  bool is_on_duty_ = false;  ///< From when the subnet is up until its end has been noticed.
};

}  // namespace madbind::tools
