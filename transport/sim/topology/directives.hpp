#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "transport/base/line_cursor.hpp"
#include "transport/sim/topology/draft.hpp"

namespace madbind::sim {

/// The lines such as "caguid=0x10", which set something for the nodes after them.
class directives {
public:
  explicit directives(draft& fabric) noexcept : fabric_{fabric} {}

  /// False if the line is none.
  bool read(line_cursor line);
  /// Gives the node, which has its type and ports, its GUIDs, IDs and capacities.
  void apply_to(topology::node& node, node_notes& notes, std::string_view name, const source_line& where);

  [[nodiscard]] link_rate default_rate() const noexcept { return default_rate_; }
  [[nodiscard]] const std::string& module() const noexcept { return module_; }

private:
  /// Where GUIDs come from for one type of node.
  struct guid_source {
    std::uint64_t base;
    std::uint64_t next;
    bool stated = false;  ///< A directive has named the next one.
    guid port_guid{};
  };

  bool read_setting(std::string_view key, line_cursor& line);
  void read_guid(line_cursor& line, node_type type);
  bool read_capacity(std::string_view key, line_cursor& line);
  std::uint64_t read_id(line_cursor& line, std::string_view what, unsigned bits);
  void assign_guid(topology::node& node, std::string_view name, const source_line& where);

  draft& fabric_;
  std::array<guid_source, 3> guids_{{{0x100000, 0x100000}, {0x200000, 0x200000}, {0x300000, 0x300000}}};
  std::uint32_t vendor_id_ = 0;
  std::uint16_t device_id_ = 0;
  guid system_guid_{};
  capacities capacities_ = usual_capacities;
  link_rate default_rate_;
  std::string module_;
  bool has_met_system_first_ = false;
};

/// "(2c90300000010)", if that comes next. Zero if not, and with a warning if it is no GUID.
guid read_optional_guid(line_cursor& line, draft& fabric);

/// Warns of whatever is left before the line's comment, and goes there.
void skip_to_comment(line_cursor& line, draft& fabric);

}  // namespace madbind::sim
