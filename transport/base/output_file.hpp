// Where a path that a user has given leads, and writing a whole file there.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include <madbind/error.hpp>

namespace madbind::base {

struct output_target {
  std::filesystem::path file;     ///< At the end of any symbolic links. It need not exist.
  std::optional<int> descriptor;  ///< Set if the path names one of this process's, as /dev/stdout does.
};

output_target target_of(const std::filesystem::path& path);

/// Leaves the file with all of `text`, or as it was. A descriptor, a pipe or a device is just written to.
result<void> replace_file(const std::string& path, std::string_view text);

}  // namespace madbind::base
