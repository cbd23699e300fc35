#pragma once

#include <vector>

#include <madbind/inspect/checks.hpp>

namespace madbind::tools {

/// A plan may hold several subnets, and a walk sees one. If any was seen, this takes the cables of those that were not
/// out of `changes`, and returns them by subnet.
std::vector<std::vector<inspect::cable>> take_other_subnets(const inspect::snapshot& plan,
                                                            std::vector<inspect::difference>& changes);

}  // namespace madbind::tools
