// The file that `madbind save` writes. docs/saved-fabrics.md defines it.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include <madbind/inspect/snapshot.hpp>
#include <madbind/limits.hpp>

namespace madbind::sim {

namespace saved {

inline constexpr std::string_view magic = "madbind-fabric";
inline constexpr unsigned version = 1;

/// Each by the number of its enumerator.
inline constexpr std::array<std::string_view, 4> depths{"cables", "links", "routes", "everything"};
inline constexpr std::array<std::string_view, 4> node_types{"", "ca", "switch", "router"};
inline constexpr std::array<std::string_view, 5> states{"unknown", "down", "init", "armed", "active"};
inline constexpr std::array<std::string_view, 6> subjects{"neighbor", "duplicate_guid", "port",
                                                          "routes",   "tables",         "service_levels"};

}  // namespace saved

std::string saved_text(const inspect::snapshot& fabric);

/// These two take plain text. `name` stands for the file in messages.
bool is_saved_fabric(std::string_view text);
result<inspect::snapshot> parse_saved(std::string_view text, std::string_view name, const limits& bounds);

}  // namespace madbind::sim
