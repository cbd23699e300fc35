#pragma once

#include <sys/types.h>

#include <boost/circular_buffer.hpp>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include <madbind/sim.hpp>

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
  /// `environment` puts it on the fabric. `is_paced` if that gives it our libosmvendor.
  subnet_manager(supervisor& processes, const janitor& backstop, const manager_arguments& given,
                 std::map<std::string, std::string> environment, bool is_paced);
  subnet_manager(const subnet_manager&) = delete;
  subnet_manager& operator=(const subnet_manager&) = delete;
  ~subnet_manager();

  /// Returns when the subnet is up and its SA answers, or another manager is in charge. Throws with opensm's own
  /// words if that will not happen.
  void wait_until_up(const std::string& fabric_name);

  /// opensm's output, which must be read or it would block. -1 once that has ended.
  [[nodiscard]] int output() const noexcept { return output_.get(); }
  /// Reads that, and reports it as a failure if opensm has crashed.
  void look_after();

private:
  void read_output();
  void say_last_words() const;
  void report_end(int code);
  void explain_stall(const sim::fabric& fabric) const;
  void read_log();
  [[noreturn]] void give_up(const std::string& cause) const;
  [[nodiscard]] bool has_said(std::string_view words) const noexcept { return said_.find(words) != std::string::npos; }

  supervisor& processes_;
  std::filesystem::path folder_;
  std::filesystem::path log_;
  base::unique_fd output_;
  std::string said_;
  pid_t process_ = 0;

  std::ifstream log_reader_;
  std::string log_line_;
  boost::circular_buffer<std::string> last_errors_ = boost::circular_buffer<std::string>(5);
  std::size_t failed_sweeps_ = 0;
  bool up_ = false;
  bool lacks_lids_ = false;
  bool is_on_duty_ = false;  ///< From when the subnet is up until its end has been noticed.
};

}  // namespace madbind::tools
