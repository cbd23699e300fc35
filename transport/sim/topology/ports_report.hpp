#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "transport/sim/topology/draft.hpp"
#include "transport/sim/topology/line_cursor.hpp"

namespace madbind::sim {

/// Reads the report of `ibnetdiscover -p`, which has a line for each port and none for a node. It gives only port
/// GUIDs, so each port of a CA becomes a node of its own, with that GUID.
class ports_report {
public:
  /// False if the line is not of this format.
  bool read(line_cursor line);

  void add_to(draft& fabric) const;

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
    link_rate rate;
    std::string_view descriptions;  ///< Between the outermost quotes: one, or two with ' - ' between.
  };

  static end read_end(line_cursor& line);

  std::vector<entry> entries_;
};

}  // namespace madbind::sim
