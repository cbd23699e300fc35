// Which of the links that some routes cross are slow, or have errors.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <madbind/inspect/checks.hpp>

#include "tools/cli/walking.hpp"

namespace madbind::tools {

/// Either end stands for a link.
class link_health {
public:
  explicit link_health(const inspect::snapshot& fabric) : fabric_{fabric} {}

  /// What the link should run at, if it is slower.
  [[nodiscard]] std::optional<link_rate> due_rate(inspect::port_ref end) const;
  [[nodiscard]] bool has_errors(inspect::port_ref end) const;
  /// Those that this one end has counted.
  [[nodiscard]] std::vector<std::string> errors_at(inspect::port_ref end) const;
  /// "slow", "errors", both or nothing.
  [[nodiscard]] std::string marks_of(inspect::port_ref end) const;
  /// A line for each slow link and each port with errors, up to so many of either.
  [[nodiscard]] std::vector<std::string> remarks(std::size_t most) const;

  /// A line on stderr if some counters could not be read. Returns whether all were.
  bool say_unread() const;  // NOLINT(modernize-use-nodiscard): it is called for the line.

private:
  friend struct examined_fabric;

  const inspect::snapshot& fabric_;
  std::map<inspect::port_ref, inspect::slow_link> slow_;  ///< By the end that comes first.
  std::map<inspect::port_ref, std::vector<std::string>> errors_;
  std::string unread_;
};

/// A fabric from a file or a walk. After a walk the local port stays open, to read counters.
struct examined_fabric {
  /// Counters are read only `with_errors`. That takes the P_Key tables too, to know in which partition to ask.
  examined_fabric(const walk_arguments& given, bool with_errors);

  link_health health_of(std::span<const inspect::port_ref> exits);

  inspect::snapshot fabric;

private:
  const walk_arguments& given_;
  std::optional<local_ports> ports_;
};

}  // namespace madbind::tools
