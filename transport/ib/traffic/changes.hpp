// The parts of changes_between().
#pragma once

#include <span>
#include <vector>

#include <madbind/inspect/traffic.hpp>

namespace madbind::inspect {

/// Two snapshots, and which of their ports are the same.
struct two_fabrics {
  struct host {
    port_ref before;
    port_ref after;
  };

  two_fabrics(const snapshot& earlier, const snapshot& later);

  /// A port of `before` as one of `after`. Its node is no_node if that has none.
  [[nodiscard]] port_ref in_after(port_ref place) const noexcept { return {counterparts[place.node], place.number}; }

  const snapshot& before;
  const snapshot& after;
  std::vector<node_index> counterparts;  ///< By node of `before`.
  std::vector<host> hosts;               ///< Those in both.
  name_index names_before;
  name_index names_after;
};

/// Which pairs gain or lose contact, and how many take another route.
void compare_pairs(const two_fabrics& both, comparison& into);
void compare_findings(const two_fabrics& both, comparison& into);

}  // namespace madbind::inspect
