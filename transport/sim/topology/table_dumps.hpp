// Forwarding tables as ibroute, dump_fts, OpenSM and ibdiagnet write them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <madbind/types.hpp>

namespace madbind::sim {

/// One table of one switch.
struct dumped_table {
  std::string place{};  ///< The file and line of its heading.
  guid of{};
  lid switch_lid{};  ///< Zero if the heading does not say.
  bool is_multicast = false;
  /// Its file has every switch that is in a group, and leaves the others out.
  bool is_from_whole_fabric = false;
  std::vector<std::uint8_t> routes{};
  std::map<lid, std::vector<std::uint8_t>> groups{};
  std::string damage{};           ///< The line and the cause, if it is not whole.
  std::string damage_if_short{};  ///< The same, if it ends before the highest LID of the fabric.
};

/// Whether the start of a file has the heading of a table.
bool has_table_heading(std::string_view start);

/// Hands on each table of the text, damaged or not. It returns the lines that it has passed over.
std::vector<std::uint32_t> read_table_dump(std::string_view text, std::string_view name,
                                           const std::function<void(dumped_table&&)>& take);

}  // namespace madbind::sim
