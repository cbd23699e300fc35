// Text files as people really save them.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <madbind/error.hpp>

namespace madbind::base {

/// Fails with an errno, which is EFBIG past `most_bytes`. The message is the cause alone.
result<std::string> read_file(const std::string& path, std::size_t most_bytes);

/// As UTF-8 with no BOM. Outside quotes, colour codes go and no-break spaces become plain ones.
std::string plain_text(std::string bytes);

/// Calls `take` with each line, however it ends. If that calls reject_line, the error is errc::bad_file with the name,
/// the line's number and the cause.
result<void> read_lines(std::string_view text, std::string_view name,
                        const std::function<void(std::string_view)>& take);
[[noreturn]] void reject_line(const std::string& cause);

/// The same for the plain text of a small file.
result<void> read_lines_of(const std::string& path, const std::function<void(std::string_view)>& take);

/// Up to a word that starts with #.
std::vector<std::string_view> words_of(std::string_view line, std::string_view separators = " \t");

}  // namespace madbind::base
