#pragma once

#include <sys/types.h>

#include <boost/circular_buffer.hpp>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>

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
  subnet_manager(supervisor& processes, const manager_arguments& given, std::map<std::string, std::string> environment,
                 bool is_paced);
  subnet_manager(const subnet_manager&) = delete;
  subnet_manager& operator=(const subnet_manager&) = delete;
  ~subnet_manager();

  /// Returns when the subnet is up and its SA answers, or another manager is in charge. Throws with opensm's own
  /// words if that will not happen.
  void wait_until_up(const std::string& fabric_name);

  /// opensm's output, which must be read or it would block. -1 once that has ended.
  [[nodiscard]] int output() const noexcept { return output_.get(); }
  void read_output();

private:
  struct private_folder {
    private_folder();
    private_folder(const private_folder&) = delete;
    private_folder& operator=(const private_folder&) = delete;
    ~private_folder();

    std::filesystem::path path;
  };

  void read_log();
  [[noreturn]] void give_up(const std::string& cause) const;
  [[nodiscard]] bool has_said(std::string_view words) const noexcept { return said_.find(words) != std::string::npos; }

  supervisor& processes_;
  private_folder folder_;
  std::filesystem::path log_;
  base::unique_fd output_;
  std::string said_;
  pid_t process_ = 0;

  std::ifstream log_reader_;
  std::string log_line_;
  boost::circular_buffer<std::string> last_errors_ = boost::circular_buffer<std::string>(5);
  std::size_t failed_sweeps_ = 0;
  bool up_ = false;
};

}  // namespace madbind::tools
