// Changes to what a running fabric is made of.
#pragma once

#include <cstddef>

#include "transport/sim/fabric/context.hpp"

namespace madbind::sim {

/// With a new cable. One that either port has is taken away.
void join(port& one, port& other, context& fabric);

/// Throws `failure`, having changed nothing, if the part does not fit the fabric.
void add_part(const topology& part, std::size_t most_nodes, context& fabric);

}  // namespace madbind::sim
