// How a fabric's cables differ from those that were expected.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "transport/sim/topology/topology.hpp"

namespace madbind::tools {

struct cable {
  sim::port_ref one;
  sim::port_ref other;
  sim::link_rate rate;  ///< The slower, if the ends disagree.
};

/// Each once, from its end on the node that comes first in `order`.
std::vector<cable> cables_of(const sim::topology& fabric, const std::vector<sim::node_index>& order);

struct difference {
  std::string_view kind;  ///< "missing", "moved", "degraded" or "added".
  std::optional<cable> expected;
  std::optional<cable> found;
};

/// A node is known by its GUID or a port's, or else by a description that only one node has.
std::vector<difference> compare(const sim::topology& expected, const sim::topology& found,
                                const std::vector<sim::node_index>& found_order);

}  // namespace madbind::tools
