#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "transport/sim/topology/draft.hpp"
#include "transport/sim/topology/line_cursor.hpp"

namespace madbind::sim {

/// Reads the record syntax that ibnetdiscover's output and ibsim's net files share. In the first, # is followed by
/// data as often as by a comment.
class record_reader {
public:
  using include_function = std::function<void(std::string_view path, const source_line& where)>;

  record_reader(draft& fabric, include_function include) noexcept : fabric_{fabric}, include_{std::move(include)} {}

  void read(line_cursor line);

private:
  /// Where GUIDs come from for one type of node.
  struct guid_source {
    std::uint64_t base;
    std::uint64_t next;
    bool stated = false;  ///< A directive has named the next one.
    guid port_guid{};
  };

  void read_comment(line_cursor line);
  bool read_header(line_cursor line);
  void read_header_comment(line_cursor line, topology::node& node);
  void read_port(line_cursor line);
  void read_port_comment(line_cursor line, link_claim& claim);
  void read_alias(line_cursor line);
  bool read_directive(line_cursor line);
  void read_guid_directive(line_cursor line, node_type type);
  bool read_capacity(std::string_view key, line_cursor& line);
  void skip_unknown(const line_cursor& line);

  void assign_guid(topology::node& node, std::string_view name);
  port_ref read_own_port(line_cursor& line);
  std::string_view qualified(std::string_view name);

  draft& fabric_;
  include_function include_;
  node_index current_ = no_node;
  std::optional<source_line> interruption_;  ///< The unknown line that ended the last record.

  std::array<guid_source, 3> guids_{{{0x100000, 0x100000}, {0x200000, 0x200000}, {0x300000, 0x300000}}};
  std::uint32_t vendor_id_ = 0;
  std::uint16_t device_id_ = 0;
  guid system_guid_{};
  capacities capacities_ = usual_capacities;
  link_rate default_rate_;
  std::string module_;
};

}  // namespace madbind::sim
