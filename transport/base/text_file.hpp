// Text files as people really save them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <madbind/error.hpp>

namespace madbind::base {

/// Fails with an errno, which is EFBIG past `most_bytes`. The message is the cause alone.
result<std::string> read_file(const std::string& path, std::size_t most_bytes);

/// As UTF-8 with no BOM. Outside quotes, colour codes go and no-break spaces become plain ones.
std::string plain_text(std::string bytes);

}  // namespace madbind::base
