#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "transport/base/posix.hpp"
#include "vendor/abi/sysfs/tree.hpp"

namespace madbind::tools {

/// Keeps an adapter's sysfs tree up to date, from a thread of its own.
class sysfs_keeper {
public:
  /// With a `chosen` folder the tree is there, from the start. Otherwise it is in the run's folder, and nothing is done
  /// until a program has looked at it.
  sysfs_keeper(std::string fabric_name, std::vector<base::adapter> shown,
               const result<std::filesystem::path>& runs_folder, const std::string& chosen);
  sysfs_keeper(const sysfs_keeper&) = delete;
  sysfs_keeper& operator=(const sysfs_keeper&) = delete;
  ~sysfs_keeper();

private:
  result<void> update();
  void keep(bool is_wanted);

  std::string fabric_name_;
  std::vector<base::adapter> shown_;
  std::filesystem::path root_;
  std::shared_ptr<sim::fabric_access> fabric_;
  base::unique_fd doorbell_;
  base::unique_fd stop_;
  std::thread thread_;
};

}  // namespace madbind::tools
