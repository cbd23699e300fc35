// The options and files with which `--sm` starts opensm.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <madbind/inspect/snapshot.hpp>

namespace madbind::tools {

struct opensm_setup {
  std::vector<std::string> options;  ///< All but that for the log.
  std::string log;                   ///< Where the user's own options would have put it, if anywhere.
  std::vector<std::string> engines;  ///< The routing engines that were asked for, in order.
  bool has_route_files = false;      ///< For the engine "file".
  std::string partition_file;
};

/// Writes opensm's config into `folder`: the fabric's own settings if it is up, then the user's config, then what keeps
/// every file that opensm writes inside `folder`.
opensm_setup set_up_opensm(const std::filesystem::path& folder, const std::vector<std::string>& sm_args,
                           const inspect::snapshot& fabric);

}  // namespace madbind::tools
