#pragma once

#include "transport/sim/topology/topology.hpp"

namespace madbind::sim {

/// Fails if this process cannot have the memory that a model of `layout` takes, perhaps with a route to each LID in
/// each switch.
result<void> check_memory_for(const topology& layout, bool with_routes = false);

/// For when it has run out all the same.
error out_of_memory();

}  // namespace madbind::sim
