#pragma once

#include <string_view>

#include "transport/sim/topology/topology.hpp"

namespace madbind::sim {

/// Whether `spec` starts with a generator's name and a colon. Write ./ in front of a file that is named so.
bool is_generator(std::string_view spec);

result<topology> generate_topology(std::string_view spec, const limits& bounds);

}  // namespace madbind::sim
