// How new hardware joins a fabric that is there. Each function throws `failure` if it cannot.
#pragma once

#include <utility>
#include <vector>

#include "transport/sim/fabric/inventory.hpp"

namespace madbind::sim {

struct addition {
  std::vector<node> nodes;  ///< With no cables. They are numbered on from the fabric's last.
  std::vector<std::pair<port_ref, port_ref>> cables;
};

/// It fails if the part contradicts the fabric, or adds nothing to it.
addition plan_addition(const inventory& fabric, const topology& part);

/// Gives one of `nodes`, and its ports, GUIDs that are not in use.
void give_new_guid(const node_list& nodes, node& target, guid wanted);

/// It fails if the port has a cable that is not pulled.
void require_free(const port& end);

}  // namespace madbind::sim
