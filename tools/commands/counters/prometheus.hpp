#pragma once

#include <vector>

#include "tools/commands/counters/readings.hpp"

namespace madbind::tools {

/// The counters of those ports, and the link at every port, in Prometheus's text format.
void print_prometheus(const inspect::snapshot& fabric, const std::vector<reading>& readings);

}  // namespace madbind::tools
