// A fabric as it was at one time. One comes from walk(), from sim::fabric::snapshot(), or from load().
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <madbind/detail/config.hpp>
#include <madbind/error.hpp>
#include <madbind/link_rate.hpp>
#include <madbind/types.hpp>
#include <madbind/wire/smp.hpp>

namespace madbind::inspect {

using node_index = std::uint32_t;
inline constexpr node_index no_node = UINT32_MAX;

/// A port of a snapshot. A switch's own is number 0.
struct port_ref {
  node_index node = no_node;
  std::uint8_t number = 0;

  friend auto operator<=>(const port_ref&, const port_ref&) = default;
};

/// How much a snapshot has. Each includes those before it.
enum class depth : std::uint8_t {
  cables,      ///< What a topology file has: nodes, cables, and perhaps rates and LIDs.
  links,       ///< The state and settings of each port.
  routes,      ///< The forwarding tables.
  everything,  ///< P_Key and SL-to-VL tables, the SMs' states, and what the SA says of groups and paths.
};

/// A side of a fabric that a snapshot may not show, and that an audit then cannot check.
enum class aspect : std::uint8_t {
  link_states,
  port_settings,  ///< MTUs, virtual lanes, the SM's LID and the subnet prefix.
  routes,
  multicast_routes,
  partitions,
  virtual_lanes,  ///< The SL-to-VL tables.
  subnet_manager,
  sa,
  multicast_members,
  paths,  ///< The MTUs and rates that the SA promises.
  supported_rates,
  adaptive_routing,
};

/// The enumerator's name. Empty for a value that is none.
[[nodiscard]] MADBIND_API std::string_view to_string(aspect side) noexcept;

/// Something that could not be read.
struct gap {
  enum class subject : std::uint8_t {
    neighbor,        ///< Whatever is at the other end of the port's cable.
    duplicate_guid,  ///< The same, because two nodes have one GUID.
    port,            ///< The port's PortInfo, or its node's description or SwitchInfo.
    routes,
    tables,  ///< The node's P_Key or SL-to-VL tables.
    service_levels,
    sa,  ///< The members of groups, or paths.
  };

  port_ref at{};
  subject what{};
  std::string cause{};
};

/// The virtual lane for each service level.
using lane_map = std::array<std::uint8_t, 16>;

/// A plain value. If you change one, keep each cable listed at both of its ends.
struct snapshot {
  struct port {
    port_ref peer{};
    port_state state{};  ///< Zero if it is not known.
    bool disabled = false;
    std::optional<link_rate> rate{};       ///< None if the link is down, or its rate is not known.
    std::optional<link_rate> best_rate{};  ///< What this end supports.
    std::uint16_t mtu = 0;                 ///< In bytes.
    std::uint8_t data_lanes = 0;           ///< How many virtual lanes are in operation.
    bool enforces_inbound = false;         ///< A switch checks the P_Keys of what comes in.
    bool enforces_outbound = false;        ///< It checks those of what goes out.
    /// The best that this end may train to, if an administrator has enabled less than it supports.
    std::optional<link_rate> enabled_rate{};
    /// Up to the last that is in use. A table with none in use has one entry of zero, and an unread one is empty.
    std::vector<pkey> pkeys{};
    /// For packets that leave here, by the port at which they came in. One alone stands for all.
    std::vector<lane_map> lanes{};

    /// The rest is for an end port: port 0 of a switch, or any port of another node.
    madbind::guid guid{};
    madbind::lid lid{};
    std::uint8_t lmc = 0;
    madbind::lid sm_lid{};
    std::uint64_t subnet_prefix = 0;
    bool is_sm = false;
    std::optional<smp::sm_state> sm_state{};  ///< None if its SM was not asked, or did not answer.
    /// By destination LID, a bit for each service level that the SA gives to paths from here.
    std::vector<std::uint16_t> service_levels{};
    /// The directed route by which a walk reached it. It is not saved.
    std::vector<std::uint8_t> route{};

    [[nodiscard]] bool linked() const noexcept { return peer.node != no_node; }
    [[nodiscard]] bool owns(madbind::lid address) const noexcept {
      return is_unicast(lid) && (raw(address) ^ raw(lid)) >> lmc == 0;
    }
  };

  struct node {
    node_type type = node_type::channel_adapter;
    madbind::guid guid{};
    madbind::guid system_guid{};
    std::uint32_t vendor_id = 0;
    std::uint16_t device_id = 0;
    std::string description{};
    std::vector<port> ports{};  ///< By number. Only a switch uses element 0.

    /// The rest is for a switch.
    bool enhanced_port0 = false;
    std::vector<std::uint8_t> routes{};                 ///< The exit for each LID up to the table's top; 255 is none.
    std::map<lid, std::vector<std::uint8_t>> groups{};  ///< The exits for each multicast LID that has any.
    lid multicast_top{};
    bool routes_adaptively = false;  ///< Its file says so. A walk cannot tell.

    /// Its file gave it no GUID, so that of the node and those of its ports stand for nothing real.
    bool guid_is_invented = false;

    [[nodiscard]] bool is_switch() const noexcept { return type == node_type::switch_node; }
    [[nodiscard]] unsigned port_count() const noexcept { return static_cast<unsigned>(ports.size() - 1); }
    /// The adapter for SHARP that is built into a switch of NVIDIA's. It is a part of that switch, and no host.
    [[nodiscard]] bool is_aggregation_node() const noexcept {
      return type == node_type::channel_adapter && ports.size() == 2 &&
             (device_id == 0xcf09 || description == "Mellanox Technologies Aggregation Node");
    }
  };

  /// A port that has joined a multicast group: the SA has it there, or has told it so and it is a living host.
  struct member {
    lid group{};
    port_ref port{};
    bool receives = true;

    friend auto operator<=>(const member&, const member&) = default;
  };

  /// A living host of a simulated fabric that cannot get into its groups.
  struct failed_join {
    port_ref port{};
    std::string cause{};
  };

  /// What the SA promises for the way from a port to a LID.
  struct path {
    port_ref from{};
    lid to{};
    std::uint16_t mtu = 0;       ///< In bytes.
    std::uint32_t megabits = 0;  ///< The nominal rate.

    friend auto operator<=>(const path&, const path&) = default;
  };

  std::vector<node> nodes{};  ///< From a walk: the switches and then the rest, each by GUID.
  port_ref vantage{};         ///< Where a walk started, if that is known.
  inspect::depth depth = inspect::depth::cables;
  std::vector<gap> gaps{};
  /// What was skipped or settled while a topology file was read.
  std::vector<std::string> warnings{};

  /// What its source does not tell, although its depth would allow it.
  std::set<aspect> lacks{};
  bool is_unmanaged = false;  ///< It is a simulated fabric that is meant to have no SM.
  std::string sa_failure{};   ///< Why the SA gave no answer. Empty if it gave one, or was not asked.
  std::vector<member> members{};
  std::vector<path> paths{};  ///< A sample, which crosses each link that is narrower or slower than the best.
  std::vector<failed_join> failed_joins{};  ///< They are not saved.

  [[nodiscard]] MADBIND_API bool has(aspect side) const;

  [[nodiscard]] const port& at(port_ref place) const { return nodes.at(place.node).ports.at(place.number); }
  /// The port whose GUID, LID and route stand for that one.
  [[nodiscard]] const port& end_port(port_ref place) const {
    return at(nodes.at(place.node).is_switch() ? port_ref{place.node, 0} : place);
  }

  /// The one end port with that LID, GUID or description.
  [[nodiscard]] MADBIND_API result<port_ref> find(std::string_view text) const;
  /// As in: "leaf1" (0x0200000002000001) port 3
  [[nodiscard]] MADBIND_API std::string name_of(port_ref place) const;
};

/// Where it is, and why.
[[nodiscard]] MADBIND_API std::string explain(const snapshot& fabric, const gap& missing);

/// `spec` is a saved fabric, a topology file, or a generator such as "fat-tree:648". `tables` are dumps of forwarding
/// tables, or folders of them, for a file that has none.
[[nodiscard]] MADBIND_API result<snapshot> load(std::string_view spec, const std::vector<std::string>& tables = {});
/// Writes the file whole, or leaves it as it was. sim::fabric::open starts such a file in the state that it has.
MADBIND_API result<void> save(const snapshot& fabric, const std::string& path);

}  // namespace madbind::inspect
