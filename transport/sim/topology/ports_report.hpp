#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "transport/base/line_cursor.hpp"
#include "transport/sim/topology/draft.hpp"

namespace madbind::sim {

/// Reads the report of `ibnetdiscover -p`, which has a line for each port and none for a node. It gives only port
/// GUIDs, so each port of a CA becomes a node of its own, with that GUID.
class ports_report {
public:
  explicit ports_report(draft& fabric) noexcept : fabric_{fabric} {}

  /// False if the line is not of this format.
  bool read(line_cursor line);

  [[nodiscard]] bool empty() const noexcept { return entries_.empty(); }
  /// Adds the nodes and links, which are known only once all lines have been read.
  void finish() const;

private:
  struct end {
    node_type type;
    madbind::lid lid;
    std::uint8_t number;
    madbind::guid guid;
  };
  struct entry {
    source_line where;
    end near;
    std::optional<end> far;
    std::optional<link_rate> rate;
    std::optional<link_rate> guessed_rate;
    std::string_view descriptions;  ///< Between the outermost quotes: one, or two with ' - ' between.
  };

  static end read_end(line_cursor& line);

  draft& fabric_;
  std::vector<entry> entries_;
};

}  // namespace madbind::sim
