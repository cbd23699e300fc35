#include "tools/launch/sysfs_keeper.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include <array>
#include <fstream>
#include <utility>

#include "tools/cli/output.hpp"
#include "transport/base/text.hpp"
#include "transport/base/thread.hpp"
#include "transport/base/time_scale.hpp"
#include "transport/sim/served/served.hpp"
#include "vendor/abi/sysfs/contents.hpp"

namespace madbind::tools {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t interval_ms = 100;

/// Trees that an earlier run has left there go. Any others are somebody's data.
void claim(const fs::path& root) {
  const fs::path sign = root / ".madbind";
  std::error_code failed;
  fs::create_directories(root, failed);
  for (const std::string_view tree : {sysfs::adapters_folder, sysfs::devices_folder}) {
    if (!fs::exists(root / tree, failed) || fs::is_empty(root / tree, failed)) continue;
    if (!fs::exists(sign, failed))
      throw std::runtime_error{base::quote((root / tree).native()) +
                               " was not made by madbind; give --sysfs another folder"};
    fs::remove_all(root / tree);
  }
  if (!std::ofstream{sign}) throw failure{base::errno_error("cannot write in " + base::quote(root.native()))};
}

}  // namespace

sysfs_keeper::sysfs_keeper(std::string fabric_name, std::vector<base::adapter> shown,
                           const result<fs::path>& runs_folder, const std::string& chosen)
    : fabric_name_{std::move(fabric_name)}, shown_{std::move(shown)}, stop_{::eventfd(0, EFD_CLOEXEC)} {
  if (!stop_) throw failure{base::errno_error("cannot keep sysfs up to date")};
  if (!chosen.empty()) {
    root_ = fs::absolute(chosen);
    claim(root_);
    update().value();
    if (runs_folder) fs::create_directory_symlink(root_, sysfs::root_in(*runs_folder, shown_));
  } else if (runs_folder) {
    root_ = sysfs::root_in(*runs_folder, shown_);
    const fs::path pipe = *runs_folder / sysfs::doorbell;
    if (::mkfifo(pipe.c_str(), 0600) == 0) doorbell_ = base::unique_fd{::open(pipe.c_str(), O_RDWR | O_CLOEXEC)};
  }
  thread_ = base::start_thread("madbind-sysfs", [this, is_wanted = !chosen.empty()] { keep(is_wanted); });
}

sysfs_keeper::~sysfs_keeper() {
  ::eventfd_write(stop_.get(), 1);
  thread_.join();
}

result<void> sysfs_keeper::update() {
  if (!fabric_) {
    const auto reached = sim::reach_fabric(fabric_name_);
    if (!reached) return reached.error();
    fabric_ = *reached;
  }
  return sysfs::update(root_, *fabric_, shown_);
}

void sysfs_keeper::keep(bool is_wanted) try {
  std::array<pollfd, 2> watched{{{stop_.get(), POLLIN, 0}, {doorbell_.get(), POLLIN, 0}}};
  if (!is_wanted) ::poll(watched.data(), watched.size(), -1);
  const auto interval = static_cast<int>(interval_ms * base::time_scale::of_this_process().factor);
  for (bool has_warned = false, is_last = false; !is_last;) {
    is_last = ::poll(watched.data(), 1, interval) > 0;
    if (is_last && !is_wanted) return;  // Only a chosen folder outlasts the run.
    const result<void> updated = update();
    // An embedded fabric answers its own process alone.
    if (!updated && updated.error().code() == errc::in_use) return;
    if (!updated && !std::exchange(has_warned, true))
      say("warning: sysfs is out of date: " + updated.error().message());
  }
} catch (const std::exception& problem) {
  say_failure(std::string{"sysfs is no longer kept up to date: "} + problem.what());
}

}  // namespace madbind::tools
