// The attributes of subnet management, with a named field for each value, in host order. The first fields of each say
// which port or block it is, and travel in the attribute modifier. Codes without a type are the specification's.
#pragma once

#include <array>
#include <cstdint>

#include <madbind/detail/config.hpp>
#include <madbind/link_rate.hpp>
#include <madbind/message.hpp>
#include <madbind/sa/fields.hpp>
#include <madbind/wire/smp.hpp>

namespace madbind::smp {

struct node_description {
  sa::text text{};
};

struct node_info {
  std::uint8_t base_version = 0;
  std::uint8_t class_version = 0;
  node_type type{};
  std::uint8_t port_count = 0;
  guid system_image_guid{};
  guid node_guid{};
  guid port_guid{};
  std::uint16_t partition_capacity = 0;
  std::uint16_t device_id = 0;
  std::uint32_t revision = 0;
  std::uint8_t local_port = 0;  ///< The one by which the request came in.
  std::uint32_t vendor_id = 0;
};

/// To change a port, get this, change fields, and set it. A state, width or speed that you left alone is sent as
/// "no change", so writing back does not disturb the link.
struct port_info {
  std::uint8_t port = 0;

  std::uint64_t m_key = 0;
  std::uint64_t subnet_prefix = 0;
  madbind::lid lid{};
  madbind::lid sm_lid{};
  std::uint32_t capabilities = 0;  ///< See wire::capability.
  std::uint16_t diagnostic_code = 0;
  std::uint16_t m_key_lease_period = 0;
  std::uint8_t local_port = 0;
  std::uint8_t width_enabled = 0;
  std::uint8_t width_supported = 0;
  std::uint8_t width_active = 0;
  std::uint8_t speed_supported = 0;
  port_state state{};
  wire::physical_state physical_state{};
  wire::physical_state link_down_default{};
  std::uint8_t m_key_protection = 0;
  std::uint8_t lmc = 0;
  std::uint8_t speed_active = 0;
  std::uint8_t speed_enabled = 0;
  sa::mtu neighbor_mtu{};
  std::uint8_t sm_sl = 0;
  std::uint8_t vl_capacity = 0;
  std::uint8_t init_type = 0;
  std::uint8_t vl_high_limit = 0;
  std::uint8_t vl_arbitration_high_capacity = 0;
  std::uint8_t vl_arbitration_low_capacity = 0;
  std::uint8_t init_type_reply = 0;
  sa::mtu mtu_capacity{};
  std::uint8_t vl_stall_count = 0;
  std::uint8_t hoq_life = 0;
  std::uint8_t operational_vls = 0;
  bool enforces_inbound = false;
  bool enforces_outbound = false;
  bool filters_raw_inbound = false;
  bool filters_raw_outbound = false;
  std::uint16_t m_key_violations = 0;
  std::uint16_t pkey_violations = 0;
  std::uint16_t qkey_violations = 0;
  std::uint8_t guid_capacity = 0;
  bool client_reregister = false;  ///< An order, so it always reads as false.
  std::uint8_t multicast_trap_suppression = 0;
  std::uint8_t subnet_timeout = 0;
  std::uint8_t response_time = 0;
  std::uint8_t physical_error_threshold = 0;
  std::uint8_t overrun_threshold = 0;
  std::uint16_t max_credit_hint = 0;
  std::uint8_t speed_ext2_active = 0;
  std::uint8_t speed_ext2_supported = 0;
  std::uint8_t speed_ext2_enabled = 0;
  std::uint32_t round_trip_latency = 0;
  std::uint16_t capabilities2 = 0;
  std::uint8_t speed_ext_active = 0;
  std::uint8_t speed_ext_supported = 0;
  std::uint8_t speed_ext_enabled = 0;

  /// Tells a Set what you have changed, and keeps the bits that have no field here.
  wire::port_info as_read{};
};

/// As with port_info, writing back changes only what you changed.
struct switch_info {
  std::uint16_t linear_capacity = 0;
  std::uint16_t random_capacity = 0;
  std::uint16_t multicast_capacity = 0;
  lid linear_top{};
  std::uint8_t default_port = 0;
  std::uint8_t default_multicast_primary_port = 0;
  std::uint8_t default_multicast_other_port = 0;
  std::uint8_t life_time = 0;
  bool port_state_change = false;  ///< To clear it on the switch, make it false.
  std::uint8_t optimized_sl_to_vl = 0;
  std::uint16_t lids_per_port = 0;
  std::uint16_t partition_enforcement_capacity = 0;
  bool can_enforce_inbound = false;
  bool can_enforce_outbound = false;
  bool enhanced_port0 = false;
  lid multicast_top{};

  wire::switch_info as_read{};
};

/// What one SM tells another in a Set.
enum class sm_control : std::uint8_t { none, handover, acknowledge, disable, standby, discover };

/// A Get sends these fields too, since they say who is asking.
struct sm_info {
  sm_control control{};

  madbind::guid guid{};
  std::uint64_t sm_key = 0;
  std::uint32_t activity_count = 0;
  std::uint8_t priority = 0;
  sm_state state{};
};

struct guid_block {
  std::uint8_t block = 0;
  std::array<guid, 8> guids{};
};

struct pkey_block {
  std::uint8_t port = 0;  ///< Only a switch reads it. Any other node answers for the port that it is asked through.
  std::uint16_t block = 0;
  std::array<pkey, 32> pkeys{};
};

/// The virtual lane for each service level. Lane 15 drops the packet.
struct sl_to_vl_table {
  std::uint8_t in_port = 0;  ///< Only a switch reads the two ports.
  std::uint8_t out_port = 0;
  std::array<std::uint8_t, 16> lanes{};
};

struct vl_arbitration_block {
  struct entry {
    std::uint8_t lane = 0;
    std::uint8_t weight = 0;
  };

  std::uint8_t port = 0;
  std::uint8_t block = 1;  ///< 1 and 2 have low priority, 3 and 4 high.
  std::array<entry, 32> entries{};
};

/// In a linear forwarding table, the exit of a LID that has none.
using wire::no_route;

/// The exit ports for 64 LIDs, from `block` * 64.
struct linear_block {
  std::uint16_t block = 0;
  std::array<std::uint8_t, 64> ports{};
};

/// For 32 LIDs from 0xc000 + `block` * 32, a bit for each exit among 16 ports from `position` * 16.
struct multicast_block {
  std::uint8_t position = 0;
  std::uint16_t block = 0;
  std::array<std::uint16_t, 32> port_masks{};
};

/// What the link runs at, if it is up. FDR10 does not show in PortInfo, and reads as QDR. An extended speed counts only
/// if `capabilities` announces it. A switch's external port has none, and is believed unless you copy those of port 0
/// into it.
[[nodiscard]] MADBIND_API link_rate active_rate(const port_info& info) noexcept;

/// Each sets the attribute, modifier and data of an SMP. For a value that is too wide for its field, it throws
/// std::out_of_range.
MADBIND_API void encode(const node_description& from, message& into);
MADBIND_API void encode(const node_info& from, message& into);
MADBIND_API void encode(const port_info& from, message& into);
MADBIND_API void encode(const switch_info& from, message& into);
MADBIND_API void encode(const sm_info& from, message& into);
MADBIND_API void encode(const guid_block& from, message& into);
MADBIND_API void encode(const pkey_block& from, message& into);
MADBIND_API void encode(const sl_to_vl_table& from, message& into);
MADBIND_API void encode(const vl_arbitration_block& from, message& into);
MADBIND_API void encode(const linear_block& from, message& into);
MADBIND_API void encode(const multicast_block& from, message& into);

namespace detail {

MADBIND_API void read(const message& from, node_description& into);
MADBIND_API void read(const message& from, node_info& into);
MADBIND_API void read(const message& from, port_info& into);
MADBIND_API void read(const message& from, switch_info& into);
MADBIND_API void read(const message& from, sm_info& into);
MADBIND_API void read(const message& from, guid_block& into);
MADBIND_API void read(const message& from, pkey_block& into);
MADBIND_API void read(const message& from, sl_to_vl_table& into);
MADBIND_API void read(const message& from, vl_arbitration_block& into);
MADBIND_API void read(const message& from, linear_block& into);
MADBIND_API void read(const message& from, multicast_block& into);

}  // namespace detail
}  // namespace madbind::smp
