#include "tools/commands/counters/thresholds.hpp"

#include <algorithm>

#include "tools/cli/command.hpp"
#include "transport/base/text_file.hpp"

namespace madbind::tools {
namespace {

/// As the specification and infiniband-diags have them. Traffic has no threshold.
constexpr std::array<std::string_view, counter_kinds> stock_names{"SymbolErrorCounter",
                                                                  "LinkErrorRecoveryCounter",
                                                                  "LinkDownedCounter",
                                                                  "PortRcvErrors",
                                                                  "PortRcvRemotePhysicalErrors",
                                                                  "PortRcvSwitchRelayErrors",
                                                                  "PortXmitDiscards",
                                                                  "PortXmitConstraintErrors",
                                                                  "PortRcvConstraintErrors",
                                                                  "LocalLinkIntegrityErrors",
                                                                  "ExcessiveBufferOverrunErrors",
                                                                  "VL15Dropped",
                                                                  "",
                                                                  "",
                                                                  "",
                                                                  "",
                                                                  "PortXmitWait"};

}  // namespace

thresholds::thresholds(const std::string& file, const std::vector<std::string>& options) {
  std::fill_n(most_.begin(), error_kinds, 0);
  const auto take_line = [this](base::line_cursor line) {
    const std::string problem = line.has_token() ? take(line.up_to("#")) : "";
    if (!problem.empty()) base::reject(line.where(), problem);
  };
  if (!file.empty()) base::read_lines_of(file, take_line);
  for (const std::string& setting : options) {
    if (const std::string problem = take(setting); !problem.empty()) throw usage_error{"--threshold: " + problem};
  }
}

std::string thresholds::take(std::string_view setting) {
  const std::size_t sign = setting.find('=');
  const std::string_view name = base::trim(setting.substr(0, sign));
  const auto most = base::parse_number<std::uint64_t>(base::trim(setting.substr(sign + 1)));
  if (sign == std::string_view::npos || !most)
    return "expected NAME=N, as in symbol_errors=10, but found " + base::quote(setting);
  for (std::size_t kind = 0; kind < counter_kinds; ++kind) {
    if (stock_names.at(kind).empty() ||
        (!base::same_word(name, stock_names.at(kind)) && !base::same_word(name, counter_name(kind))))
      continue;
    most_.at(kind) = most;
    return {};
  }
  return base::quote(name) + " is neither a counter of errors, such as symbol_errors, nor xmit_wait";
}

bool thresholds::is_over(const reading& port) const {
  for (std::size_t kind = 0; kind < counter_kinds; ++kind) {
    if (most_.at(kind) && (port.increases.at(kind) > *most_.at(kind) || port.saturated[kind])) return true;
  }
  return false;
}

}  // namespace madbind::tools
