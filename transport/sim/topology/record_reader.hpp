#pragma once

#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "transport/base/line_cursor.hpp"
#include "transport/sim/topology/directives.hpp"
#include "transport/sim/topology/draft.hpp"
#include "transport/sim/topology/rate_options.hpp"

namespace madbind::sim {

/// Reads the record syntax that ibnetdiscover's output and ibsim's net files share. In the first, # is followed by
/// data as often as by a comment.
class record_reader {
public:
  using include_function = std::function<void(std::string_view path, const source_line& where)>;

  record_reader(draft& fabric, include_function include) noexcept : fabric_{fabric}, include_{std::move(include)} {}

  void read(line_cursor line);
  /// With -g, ibnetdiscover leaves out the record of a router that is built into a chassis. Its switch's lines tell.
  void add_routers_of_chassis();

private:
  struct router_port {
    link_claim claim;  ///< Of the switch.
    std::string_view description;
    lid address;
  };

  void read_comment(line_cursor line);
  void read_header(line_cursor line);
  void read_header_comment(line_cursor line, topology::node& node);
  void read_port(line_cursor line);
  void read_port_comment(line_cursor line, link_claim& claim);
  void take_rate(const rate_options& options, link_claim& claim);
  void read_addresses(line_cursor line, topology::port& port);
  void read_alias(line_cursor line);
  bool read_command(line_cursor line);
  void end_record_if_header(line_cursor line);

  port_ref read_own_port(line_cursor& line);
  std::string_view qualified(std::string_view name);

  draft& fabric_;
  include_function include_;
  directives directives_{fabric_};
  node_index current_ = no_node;
  bool follows_blank_line_ = false;
  bool is_in_chassis_ = false;
  std::map<std::string_view, std::vector<router_port>> routers_;  ///< By name.
};

}  // namespace madbind::sim
