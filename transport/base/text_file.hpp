// Text files as people really save them.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include <madbind/error.hpp>

#include "transport/base/line_cursor.hpp"

namespace madbind::base {

/// Fails with an errno, which is EFBIG past `most_bytes`. The message is the cause alone.
result<std::string> read_file(const std::string& path, std::size_t most_bytes);

/// As UTF-8 with no BOM. Outside quotes, colour codes go and no-break spaces become plain ones.
std::string plain_text(std::string bytes);

/// Each of these throws `failure` if the file cannot be read.
std::string read_small_file(const std::string& path);
void read_lines_of(const std::string& path, const std::function<void(line_cursor)>& take);

}  // namespace madbind::base
