// How new hardware joins a fabric that is there. Each function throws `failure` if it cannot.
#pragma once

#include <cstddef>

#include "transport/sim/fabric/context.hpp"

namespace madbind::sim {

/// With a new cable. One that either port has is taken away.
void join(port& one, port& other, context& fabric);

/// It fails, having changed nothing, if the part contradicts the fabric, adds nothing to it, or makes it too large.
void add_part(const topology& part, std::size_t most_nodes, context& fabric);

/// Gives one of `nodes`, and its ports, GUIDs that are not in use.
void give_new_guid(const node_list& nodes, node& target, guid wanted);

/// It fails if the port has a cable that is not pulled.
void require_free(const port& end);

}  // namespace madbind::sim
