#pragma once

#include <fmt/core.h>

#include <array>
#include <utility>
#include <vector>

#include <madbind/sim_report.hpp>

namespace madbind::sim {

/// A count and the first instance of each kind.
class violation_log {
public:
  template <class... Values>
  void note(violation_kind kind, fmt::format_string<Values...> what, Values&&... values) {
    violation& entry = by_kind_.at(raw(kind));
    if (entry.count == 0) entry = {kind, 0, fmt::format(what, std::forward<Values>(values)...)};
    ++entry.count;
  }

  /// More of a kind that has been noted.
  void add(violation_kind kind, std::uint64_t count) { by_kind_.at(raw(kind)).count += count; }

  /// The kinds that have happened.
  [[nodiscard]] std::vector<violation> list() const {
    std::vector<violation> happened(by_kind_.begin(), by_kind_.end());
    std::erase_if(happened, [](const violation& entry) { return entry.count == 0; });
    return happened;
  }

private:
  std::array<violation, raw(violation_kind::extended_speed_set) + 1> by_kind_{};
};

}  // namespace madbind::sim
