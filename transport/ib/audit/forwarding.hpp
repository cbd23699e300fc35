// Where a snapshot's switches send a packet.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include <madbind/inspect/snapshot.hpp>

#include "transport/ib/routes.hpp"

namespace madbind::inspect {

using ib::fate;

/// The ports of the whole fabric, numbered through.
using link_index = std::uint32_t;

/// Each switch's port 0, and the other nodes' ports that have a link. The ports of one node that share a GUID and a
/// LID, as the planes of an XDR adapter do, are one end port. The first of them stands for it.
std::vector<port_ref> end_ports_of(const snapshot& fabric);
/// The ports that make up the end port to which that one belongs.
std::vector<port_ref> planes_of(const snapshot& fabric, port_ref port);
std::vector<lid> lids_of(const snapshot::port& end);
/// The end port of each unicast LID. It is no port if none has the LID, or several have.
std::vector<port_ref> owners_of_lids(const snapshot& fabric);

/// An adapter or a router, but not one that is a part of a switch.
inline bool is_host(const snapshot::node& node) noexcept { return !node.is_switch() && !node.is_aggregation_node(); }
bool may_route_adaptively(const snapshot& fabric, const snapshot::node& node) noexcept;

/// The entry of a limited member, which also names the partition.
constexpr pkey base_of(pkey key) noexcept { return pkey{static_cast<std::uint16_t>(raw(key) & 0x7fffU)}; }
constexpr pkey as_full_member(pkey key) noexcept { return pkey{static_cast<std::uint16_t>(raw(key) | 0x8000U)}; }

/// Whether a packet with that P_Key is taken by an end port with that table.
bool accepts(std::span<const pkey> table, pkey key) noexcept;
/// Whether they share a partition of which one is a full member. True if a table is not known.
bool may_talk(std::span<const pkey> one, std::span<const pkey> other) noexcept;
inline bool may_talk(const snapshot::port& one, const snapshot::port& other) noexcept {
  return may_talk(one.pkeys, other.pkeys);
}
/// Its P_Key table has been read, and has no entry in use.
inline bool has_no_partition(const snapshot::port& end) noexcept {
  return !end.pkeys.empty() && std::ranges::all_of(end.pkeys, [](pkey key) { return same_partition(key, pkey{0}); });
}
/// Whether a switch's port lets a packet with that P_Key in, and out.
bool lets_in(const snapshot::port& gate, pkey key) noexcept;
bool lets_out(const snapshot::port& gate, pkey key) noexcept;
/// Whether an end port's switch lets through what the port sends with that entry, and the replies.
bool passes_gate(const snapshot& fabric, port_ref end, pkey key);
/// The entries with which an end port can talk: one for each partition, and none that its switch keeps out.
std::vector<pkey> usable_keys_of(const snapshot& fabric, port_ref end);

template <class Test>
bool any_port(const snapshot& fabric, Test test) {
  return std::ranges::any_of(fabric.nodes, [&test](const auto& node) { return std::ranges::any_of(node.ports, test); });
}
inline bool has_sm(const snapshot& fabric) { return any_port(fabric, &snapshot::port::is_sm); }

class forwarding {
public:
  using step = ib::route_step;

  explicit forwarding(const snapshot& fabric);

  [[nodiscard]] const snapshot& fabric() const noexcept { return fabric_; }
  [[nodiscard]] link_index index_of(port_ref port) const noexcept { return first_link_[port.node] + port.number; }
  [[nodiscard]] port_ref port_of(link_index link) const noexcept { return links_[link].exit; }
  [[nodiscard]] std::size_t link_count() const noexcept { return links_.size(); }
  [[nodiscard]] bool has_routes(node_index index) const noexcept { return has_routes_[index]; }

  /// The hosts' end ports that have a LID and an active link.
  [[nodiscard]] const std::vector<port_ref>& hosts() const noexcept { return hosts_; }
  /// The ports by which those send: one for each plane that is active.
  [[nodiscard]] const std::vector<port_ref>& sources() const noexcept { return sources_; }
  /// How many ordered pairs of hosts, active or not, have one of so many hosts in them.
  [[nodiscard]] std::uint64_t pairs_with(std::uint64_t some) const noexcept;

  [[nodiscard]] bool is_active(port_ref port) const noexcept {
    return leave(port).fate == fate::goes_on || leave(port).fate == fate::arrives;
  }

  /// It `arrives` at any end port, whatever that port's LID.
  [[nodiscard]] const step& leave(port_ref exit) const noexcept { return links_[index_of(exit)]; }
  [[nodiscard]] step leave(port_ref exit, lid to) const;
  [[nodiscard]] step cross(node_index a_switch, lid to) const;

  /// Why a packet gets no further, after the name of the port or switch.
  [[nodiscard]] std::string problem_at(const step& last) const;

private:
  const snapshot& fabric_;
  std::vector<link_index> first_link_;  ///< By node.
  std::vector<bool> has_routes_;        ///< By node.
  std::vector<step> links_;
  std::vector<port_ref> hosts_;
  std::vector<port_ref> sources_;
  std::uint64_t all_hosts_ = 0;
};

using routes_to = ib::routes_to<forwarding>;

/// The way from the hosts of one switch to a LID of a host.
struct host_route {
  std::span<const port_ref> sources;  ///< The destination may be among them.
  port_ref destination;
  lid to;
  bool is_first_lid;
  std::span<const forwarding::step> steps;  ///< One for each switch.

  [[nodiscard]] std::uint64_t pairs() const noexcept {
    return is_first_lid ? sources.size() - (steps.size() == 1 ? 1 : 0) : 0;
  }
};

/// For each that arrives.
void for_each_host_route(const forwarding& tables, const std::function<void(const host_route&)>& visit);

}  // namespace madbind::inspect
