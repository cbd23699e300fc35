// The readers of the files that have a line for each cable. Each throws `failure` with the line and the cause.
#pragma once

#include <string_view>

#include "transport/sim/topology/topology.hpp"

namespace madbind::sim {

/// OpenSM's opensm-subnet.lst, and the .lst of either ibdiagnet. Each `is_` function takes the start of a file.
bool is_subnet_list(std::string_view start);
topology read_subnet_list(std::string_view text, std::string_view name, const limits& bounds);

/// ibdiagnet2.db_csv. No message quotes it, since it has keys.
bool is_db_csv(std::string_view start);
topology read_db_csv(std::string_view text, std::string_view name, const limits& bounds);

/// A table of cables from a spreadsheet, or an NDT file.
bool is_cable_plan(std::string_view start);
topology read_cable_plan(std::string_view text, std::string_view name, const limits& bounds);

}  // namespace madbind::sim
