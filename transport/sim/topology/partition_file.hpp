// OpenSM's partitions.conf, read as OpenSM 3.3.23 and 3.3.24 read it.
#pragma once

#include <string_view>

#include "transport/ib/traffic/memberships.hpp"

namespace madbind::sim {

/// `bytes` is the file as it is on disk, since OpenSM makes no allowance for how it was saved.
/// Throws `failure`, with the line and the cause, if OpenSM would reject it.
inspect::partition_plan read_partition_file(std::string_view bytes, std::string_view file,
                                            const inspect::snapshot& fabric);

}  // namespace madbind::sim
