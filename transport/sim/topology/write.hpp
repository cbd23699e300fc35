#pragma once

#include <string>

#include "transport/sim/topology/topology.hpp"

namespace madbind::sim {

/// Appends the node's record in ibnetdiscover's format, after an empty line.
void write_record(std::string& out, const topology& fabric, const topology::node& node);

/// The comments that start such a file, and name its vantage point.
std::string file_heading(const topology& fabric);

}  // namespace madbind::sim
