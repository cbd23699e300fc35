#pragma once

#include <madbind/inspect/snapshot.hpp>

namespace madbind::tools {

/// In ibnetdiscover's format. The snapshot is from a walk.
void print_topology_file(const inspect::snapshot& fabric);

}  // namespace madbind::tools
