// The forms in which discover prints a fabric, apart from JSON.
#pragma once

#include <string>

#include <madbind/inspect/snapshot.hpp>

namespace madbind::tools {

/// The fabric in Graphviz's DOT, with a row for each tier.
std::string picture_of(const inspect::snapshot& found);

/// In ibnetdiscover's format. The snapshot is from a walk.
void print_topology_file(const inspect::snapshot& fabric);

}  // namespace madbind::tools
