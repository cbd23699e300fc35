#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace madbind::sim {

/// If the text is in a format that people take for a topology: which it is, and what to give instead.
std::optional<std::string> explain_other_format(std::string_view text);

}  // namespace madbind::sim
