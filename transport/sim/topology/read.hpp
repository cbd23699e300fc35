#pragma once

#include <string>
#include <string_view>

#include "transport/sim/topology/topology.hpp"

namespace madbind::sim {

/// Reads ibnetdiscover's output, its ports report, an ibsim net file or a saved fabric. An error gives the file, line
/// and cause.
result<topology> read_topology(const std::string& path, const limits& bounds, extent as = extent::whole);

/// The same for text in memory. `name` stands for the file in messages, and includes are found beside it.
result<topology> parse_topology(std::string text, const std::string& name, const limits& bounds,
                                extent as = extent::whole);

}  // namespace madbind::sim
