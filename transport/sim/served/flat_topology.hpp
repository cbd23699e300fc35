// A part of a topology on its way to a served fabric, which does not open its clients' files.
#pragma once

#include <string>
#include <string_view>

#include "transport/sim/topology/topology.hpp"

namespace madbind::sim::protocol {

/// Its nodes and cables, with no LIDs.
std::string flatten_part(const topology& part);
result<topology> restore_part(std::string_view bytes);

}  // namespace madbind::sim::protocol
