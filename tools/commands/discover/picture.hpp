#pragma once

#include <string>

#include "tools/commands/discover/walk.hpp"

namespace madbind::tools {

/// The fabric in Graphviz's DOT, with a row for each tier.
std::string picture_of(const findings& found);

}  // namespace madbind::tools
