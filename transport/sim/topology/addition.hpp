// How a part of a topology joins a fabric that is there.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "transport/sim/topology/topology.hpp"

namespace madbind::sim {

struct addition {
  std::vector<topology::node> nodes;  ///< With no cables. They are numbered on from the fabric's last.
  std::vector<std::pair<port_ref, port_ref>> cables;
};

/// Fails if the part contradicts the fabric, or adds nothing to it. `is_pulled` tells of a cable in `fabric`.
result<addition> plan_addition(const topology& fabric, const topology& part,
                               const std::function<bool(port_ref)>& is_pulled);

/// `node` of `fabric` with other GUIDs, unless one of those is in use.
result<topology::node> with_new_guid(const topology& fabric, topology::node node, guid wanted);

/// The error for a port that has a cable.
error port_in_use(const topology& fabric, port_ref end);

}  // namespace madbind::sim
