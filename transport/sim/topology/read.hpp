#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "transport/sim/topology/topology.hpp"

namespace madbind::sim {

struct source_log {
  std::vector<source_file>* record = nullptr;  ///< It gets each file that is read.
  /// If it is set, includes are taken from here in order, and no file is opened.
  std::optional<std::span<const source_file>> replay{};
};

inline constexpr std::size_t bytes_that_tell_a_format = std::size_t{1} << 16;

/// Throws `failure` for what is no text.
std::string as_plain_text(std::string bytes, std::string_view file);
/// For a message about a line that belongs to some other file, and may have a key: without any number that could be
/// one.
std::string without_keys(std::string_view text);
/// Saved with 2>&1, the diags' complaints land wherever their buffered output had got to, even within a word.
std::size_t start_of_complaint(std::string_view line) noexcept;

/// Takes what ibnetdiscover prints, with or without -p, an ibsim net file, a saved fabric, or a format of dumps.hpp. An
/// error gives the file, line and cause. `name` stands for the file in messages, and includes are looked for beside it.
result<topology> parse_topology(std::string text, const std::string& name, const limits& bounds,
                                extent as = extent::whole, const source_log& log = {});

result<topology> read_topology(const std::string& path, const limits& bounds, extent as, const source_log& log);

/// If the text is in a format that people take for a topology: which it is, and what to give instead.
std::optional<std::string> explain_other_format(std::string_view text);

}  // namespace madbind::sim
