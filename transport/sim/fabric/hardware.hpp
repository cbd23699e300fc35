// The state of every node and port in a simulated fabric.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <madbind/text.hpp>
#include <madbind/wire/smp.hpp>

#include "transport/sim/fabric/counters.hpp"
#include "transport/sim/fabric/raw_host.hpp"
#include "transport/sim/topology/topology.hpp"

namespace madbind::sim {

using capture::packet;

using wire::no_route;
using wire::physical_state;
namespace capability = wire::capability;
namespace port_bits = wire::port_bits;
namespace switch_bits = wire::switch_bits;

inline constexpr std::uint8_t guids_per_port = 32;

using table_block = std::array<std::byte, wire::smp_data_size>;

/// A block of a multicast table: for each group, a bit for each of 16 ports.
inline constexpr unsigned groups_per_block = 32;
using group_masks = std::array<wire::be16, groups_per_block>;

/// What has been done to a link. Both ends have the same.
struct cable_fault {
  bool pulled = false;
  std::optional<link_rate> at_most{};

  friend bool operator==(const cable_fault&, const cable_fault&) = default;
};

struct port {
  /// The one copy of everything that PortInfo reports.
  wire::port_info info{};
  madbind::guid guid{};
  struct node* node = nullptr;
  port* peer = nullptr;
  raw_host* host = nullptr;
  std::uint8_t number = 0;
  link_rate rate{};  ///< The best that the link can do.
  bool disabled = false;
  bool fdr10_enabled = true;
  bool fdr10_active = false;
  /// The rate is the port's own ability, whatever it is cabled to. So it is once a cable has been changed.
  bool has_own_rate = false;
  std::uint8_t data_lanes = 0;  ///< If it differs from its node in that.
  bool state_is_news = false;   ///< Its link has changed since its PortInfo was last asked for.
  bool sm_has_died = false;     ///< Its last SM has gone without giving up the IsSM bit.
  cable_fault cable{};
  std::optional<std::uint32_t> state_tid{};  ///< Of the last Set that named a state, by which a retry is known.
  time_point m_key_lease_ends = never;
  port_counters counters;
  std::vector<pkey> pkeys;  ///< Empty until the SM writes it: then only entry 0 is set, to the default key.

  [[nodiscard]] port_state state() const noexcept { return port_bits::state.in(info); }
  void set_state(port_state next) noexcept { port_bits::state.set(info, next); }
  [[nodiscard]] physical_state physical() const noexcept { return port_bits::physical_state.in(info); }
  void set_physical(physical_state next) noexcept { port_bits::physical_state.set(info, next); }

  [[nodiscard]] madbind::lid lid() const noexcept { return madbind::lid{info.lid.value()}; }
  [[nodiscard]] std::uint8_t lmc() const noexcept { return port_bits::lmc.in(info); }
  [[nodiscard]] unsigned first_lid() const noexcept { return unsigned{info.lid} >> lmc() << lmc(); }
  [[nodiscard]] unsigned lid_count() const noexcept { return info.lid == 0 ? 0 : 1U << lmc(); }
  [[nodiscard]] madbind::lid sm_lid() const noexcept { return madbind::lid{info.sm_lid.value()}; }
  [[nodiscard]] bool can_send_traps() const noexcept { return is_unicast(lid()) && is_unicast(sm_lid()); }
  [[nodiscard]] bool owns(madbind::lid address) const noexcept {
    return info.lid != 0 && (raw(address) ^ info.lid) >> lmc() == 0;
  }
  [[nodiscard]] pkey pkey_at(std::size_t index) const noexcept {
    if (pkeys.empty()) return index == 0 ? default_pkey : pkey{0};
    return index < pkeys.size() ? pkeys[index] : pkey{0};
  }
  /// The entry for that partition: that of a full member, if there is one.
  [[nodiscard]] std::optional<std::uint16_t> index_of(pkey partition) const noexcept;
  /// The same for a packet that carries `key`. Two limited members cannot talk.
  [[nodiscard]] std::optional<std::uint16_t> index_admitting(pkey key) const noexcept;
  [[nodiscard]] port_ref place() const noexcept;
  /// What the link has trained to.
  [[nodiscard]] link_rate active_rate() const noexcept;
  /// A CA's or router's port, or port 0 of a switch: one with a LID and agents.
  [[nodiscard]] bool is_end_port() const noexcept { return guid != madbind::guid{}; }
  /// The planes of an adapter's port are ports of one node that share a GUID, and make up one end port.
  [[nodiscard]] bool is_plane_of(const port& other) const noexcept {
    return node == other.node && is_end_port() && guid == other.guid;
  }
  [[nodiscard]] bool is_up() const noexcept { return physical() == physical_state::link_up; }
  [[nodiscard]] bool is_sm() const noexcept { return (info.capabilities & capability::is_sm) != 0; }
  [[nodiscard]] unsigned lanes_in_use() const noexcept {
    return ib::data_lanes_in(port_bits::operational_vls.in(info));
  }
  /// By its SL-to-VL table for packets that came in by that port, which is 0 except on a switch.
  [[nodiscard]] std::uint8_t lane_for(std::uint8_t in_port, std::uint8_t service_level) const;
  /// Service level N is on lane N, modulo the lanes that the port has or 8.
  [[nodiscard]] table_block lanes_at_power_on() const noexcept;
  /// As in: "leaf1" (0x0200000002000001) port 3
  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool host_has_qp0() const noexcept { return host != nullptr && host->has_qp0; }
};

struct node {
  node_index index = 0;
  node_type type{};
  madbind::guid guid{};
  madbind::guid system_guid{};
  std::uint32_t vendor_id = 0;
  std::uint16_t device_id = 0;
  bool enhanced_port0 = false;
  sim::capacities capacities = usual_capacities;
  std::string given_name;  ///< In the topology.
  std::string description;
  std::vector<port> ports;  ///< By number. Only a switch uses element 0.
  bool silent = false;
  bool led_is_on = false;
  bool hides_extended_speeds = false;  ///< From whoever does not say that it knows of them.

  wire::switch_info switch_info{};
  std::vector<std::uint8_t> linear_table;  ///< As long as the SM has written it.
  /// The blocks of other tables that the SM has written, by attribute, port and modifier. The rest are as new.
  std::map<std::uint64_t, table_block> tables;

  [[nodiscard]] bool is_switch() const noexcept { return type == node_type::switch_node; }
  [[nodiscard]] unsigned port_count() const noexcept { return static_cast<unsigned>(ports.size() - 1); }
  /// The port whose agents answer what arrives at `entry`.
  [[nodiscard]] port& end_port_for(port& entry) noexcept { return is_switch() ? ports[0] : entry; }
  [[nodiscard]] std::uint8_t route_to(lid destination) const noexcept {
    const bool listed = raw(destination) <= switch_info.linear_top && raw(destination) < linear_table.size();
    return listed ? linear_table[raw(destination)] : no_route;
  }
  [[nodiscard]] std::bitset<256> multicast_exits(lid group) const;
  [[nodiscard]] std::string name() const;
};

inline port_ref port::place() const noexcept { return {node->index, number}; }

/// Nodes stay in place as more are added.
using node_list = std::deque<node>;

constexpr std::uint64_t table_key(attribute table, std::uint8_t port, std::uint32_t block) noexcept {
  return std::uint64_t{raw(table)} << 40 | std::uint64_t{port} << 32 | block;
}

/// The nodes of `layout` as after power-on: links trained, and no routes. A layout that has only cables loses its
/// ports, so that their memory serves again.
node_list power_on(topology& layout);

/// A node of `layout` with its identity, its ports' GUIDs and their abilities. It has no cables and no power.
node make_node(const topology& layout, node_index index);
/// Appends such a node, and gives it power.
void install(node fresh, node_list& nodes);

/// What the port can do, as far as its node's cables tell.
std::optional<link_rate> ability_of(const port& end) noexcept;

/// Gives one end another cable, or with null none, and its own rate. Its link is left as it is.
void recable(port& end, port* peer, link_rate own) noexcept;

/// Has the node forget all that it was told. Its links are down until they are trained again.
void power_cycle(node& target);

/// As an administrator would limit the port. Its link is left as it is.
void enable_up_to(link_rate most, port& end) noexcept;

/// Sets a port's active width and speed from what both ends have enabled. False if they have nothing in common.
bool train(port& end) noexcept;

/// A port with no link reports 4xSDR, as mlx5's do.
void untrain(port& end) noexcept;

/// The GID table's entry, which is zero if it is unused.
gid gid_at(const port& end, std::uint8_t index);

}  // namespace madbind::sim
