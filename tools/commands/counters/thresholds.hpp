#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/commands/counters/readings.hpp"

namespace madbind::tools {

/// How much of each counter is harmless. By default no error is, and any amount of PortXmitWait.
class thresholds {
public:
  /// Each is NAME=N. Those of the options come after those of the file, which has ibqueryerrors's format.
  thresholds(const std::string& file, const std::vector<std::string>& options);

  /// A saturated counter is over any threshold, since it has stopped telling.
  [[nodiscard]] bool is_over(const reading& port) const;

private:
  /// Returns what is wrong with it, if anything.
  std::string take(std::string_view setting);

  std::array<std::optional<std::uint64_t>, counter_kinds> most_;
};

}  // namespace madbind::tools
