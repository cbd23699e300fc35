#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "transport/base/line_cursor.hpp"
#include "transport/sim/topology/topology.hpp"

namespace madbind::sim {

using base::absent;
using base::for_each_line;
using base::line_cursor;
using base::reject;
using base::source_line;

/// One end's account of a link.
struct link_claim {
  source_line where;
  port_ref near;
  std::string_view peer_name;  ///< A node, or the alias of a port.
  std::uint8_t peer_port = 1;
  guid peer_port_guid{};
  std::optional<link_rate> rate;
  std::optional<link_rate> guessed_rate{};  ///< For one that the line names, but that is not known.
};

/// A topology while it is being read. Links are resolved at the end, since a file names peers before it defines them.
class draft {
public:
  explicit draft(const limits& bounds, extent as = extent::whole) noexcept
      : most_nodes_{bounds.topology_nodes}, is_part_{as == extent::part} {}

  /// Keeps text alive for as long as the draft, for the views in source_line and link_claim.
  std::string_view keep(std::string text) { return kept_.emplace_back(std::move(text)); }

  node_index add_node(topology::node node, node_notes notes, const source_line& where);
  [[nodiscard]] topology::node& node(node_index index) noexcept { return fabric_.nodes[index]; }
  [[nodiscard]] node_notes& notes(node_index index) noexcept { return fabric_.notes[index]; }
  [[nodiscard]] std::optional<node_index> find(std::string_view name) const;
  [[nodiscard]] bool empty() const noexcept { return fabric_.nodes.empty(); }

  void add_alias(std::string_view name, port_ref port, const source_line& where);
  void add_claim(const link_claim& claim) { claims_.push_back(claim); }
  /// The first call counts.
  void set_vantage(guid node, guid port, const source_line& where);
  void warn(const source_line& where, std::string_view cause);

  /// A line that may have been meant to define that node. It is named if the node is then missed.
  void note_near_miss(std::string_view name, const source_line& where) { near_misses_.emplace(name, where); }

  topology finish();

private:
  struct vantage_claim {
    guid node;
    guid port;
    source_line where;
  };

  topology::port& port(port_ref at) noexcept { return fabric_.nodes[at.node].ports[at.number]; }
  [[nodiscard]] std::string label(port_ref at) const;
  [[nodiscard]] port_ref peer_of(const link_claim& claim) const;
  void add_named_nodes();
  void drop_repeated_claims();
  void connect();
  void take_peer_guid(const link_claim& claim);
  void resolve_rates();
  void resolve_node_guids();
  void resolve_port_guids();
  void guess_port_guids(node_index index, boost::unordered_flat_map<guid, node_index>& owners);
  void resolve_vantage();

  std::size_t most_nodes_;
  bool is_part_;
  topology fabric_;
  std::deque<std::string> kept_;
  std::vector<source_line> defined_at_;
  boost::unordered_flat_map<std::string_view, node_index> by_name_;
  boost::unordered_flat_map<std::string_view, port_ref> aliases_;
  boost::unordered_flat_map<std::string_view, source_line> near_misses_;
  std::deque<link_claim> claims_;
  std::optional<vantage_claim> vantage_;
  std::size_t warnings_omitted_ = 0;
  std::size_t ports_ = 0;
  std::size_t ports_checked_ = 0;
};

}  // namespace madbind::sim
