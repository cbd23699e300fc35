#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <map>
#include <optional>

#include "transport/sim/topology/draft.hpp"

namespace madbind::sim {

/// Fills a draft from a file that has a line for each cable, which it may repeat from either end.
class cabling {
public:
  explicit cabling(draft& fabric) noexcept : fabric_{fabric} {}

  /// It is named by its GUID, unless that is invented.
  node_index add_node(topology::node node, const source_line& where);
  [[nodiscard]] std::optional<node_index> find(guid node) const;
  /// Rejects a port that the node does not have.
  [[nodiscard]] port_ref port_of(node_index node, unsigned number, const source_line& where) const;
  [[nodiscard]] topology::port& at(port_ref port) const { return fabric_.node(port.node).ports[port.number]; }

  /// It has the rates that its ports have by then. False if it is known already.
  bool add_cable(port_ref one, port_ref other, const source_line& where);

private:
  struct listed_cable {
    port_ref peer;
    std::uint32_t line;
  };

  draft& fabric_;
  boost::unordered_flat_map<guid, node_index> by_guid_;
  std::vector<std::string_view> names_;  ///< By node.
  std::map<port_ref, listed_cable> cables_;
};

}  // namespace madbind::sim
