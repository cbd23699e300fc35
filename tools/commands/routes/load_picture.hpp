#pragma once

#include <string>

#include <madbind/inspect/traffic.hpp>

#include "tools/commands/counters/link_health.hpp"

namespace madbind::tools {

/// The switches in Graphviz's DOT, with the links coloured by their load against the even share.
std::string picture_of_loads(const inspect::snapshot& fabric, const inspect::route_loads& loads,
                             const link_health& health);

}  // namespace madbind::tools
