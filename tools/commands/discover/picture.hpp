#pragma once

#include <string>

#include <madbind/inspect/snapshot.hpp>

namespace madbind::tools {

/// The fabric in Graphviz's DOT, with a row for each tier.
std::string picture_of(const inspect::snapshot& found);

}  // namespace madbind::tools
