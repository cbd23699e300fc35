// Which node of a fabric each node of a plan stands for.
#pragma once

#include <cstdint>
#include <vector>

#include <madbind/inspect/snapshot.hpp>

namespace madbind::inspect {

struct counterpart {
  enum class evidence : std::uint8_t {
    identity,  ///< Its GUID, or its name.
    place,     ///< It is where the plan has the node, and has a factory name. The plan has no GUID for it.
    stand_in,  ///< The same, or a name that several have, but it has another GUID than the plan's.
  };

  node_index node = no_node;
  evidence by = evidence::identity;
};

/// By expected node. A ports report has each port of an adapter as a node, so several may have the same.
std::vector<counterpart> counterparts(const snapshot& expected, const snapshot& found);

}  // namespace madbind::inspect
