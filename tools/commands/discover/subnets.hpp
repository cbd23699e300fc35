#pragma once

#include <span>
#include <vector>

#include <madbind/inspect/checks.hpp>
#include <madbind/port.hpp>

namespace madbind::tools {

/// A plan may hold several subnets, and a walk sees one. If just one was seen, this takes the cables of those that were
/// not out of `changes`, and returns them by subnet. One to which a port in `down` should lead is dead, and stays.
std::vector<std::vector<inspect::cable>> take_other_subnets(const inspect::snapshot& plan,
                                                            const inspect::snapshot& found,
                                                            std::vector<inspect::difference>& changes,
                                                            std::span<const inspect::port_ref> down);

/// The plan's places for those of the local ports that have no link.
std::vector<inspect::port_ref> local_ports_down(const inspect::snapshot& plan, const inspect::snapshot& found,
                                                std::span<const port_info> local);

}  // namespace madbind::tools
