// Subnet management packets and their main attributes. A field that packs several values names them in order, from
// the most significant bit down.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <madbind/wire/mad.hpp>

namespace madbind {

namespace smp_attribute {
inline constexpr attribute node_description{0x0010};
inline constexpr attribute node_info{0x0011};
inline constexpr attribute switch_info{0x0012};
inline constexpr attribute guid_info{0x0014};
inline constexpr attribute port_info{0x0015};
inline constexpr attribute pkey_table{0x0016};
inline constexpr attribute sl_to_vl_table{0x0017};
inline constexpr attribute vl_arbitration_table{0x0018};
inline constexpr attribute linear_forwarding_table{0x0019};
inline constexpr attribute multicast_forwarding_table{0x001b};
inline constexpr attribute sm_info{0x0020};
}  // namespace smp_attribute

enum class node_type : std::uint8_t { channel_adapter = 1, switch_node = 2, router = 3 };
enum class port_state : std::uint8_t { down = 1, init = 2, armed = 3, active = 4 };

namespace wire {

inline constexpr std::size_t smp_data_size = 64;
inline constexpr std::size_t max_hops = 63;

/// The bit of a directed-route SMP's status that marks it as returning.
inline constexpr std::uint16_t direction_bit = 0x8000;

/// A LID-routed SMP uses only `header`, `m_key` and `data`.
struct smp {
  mad_header header;
  be64 m_key;
  be16 dr_slid;
  be16 dr_dlid;
  padding<28> reserved;
  std::array<std::byte, smp_data_size> data;
  std::array<std::uint8_t, max_hops + 1> initial_path;  ///< Both paths count from 1.
  std::array<std::uint8_t, max_hops + 1> return_path;
};

struct node_description {
  std::array<char, 64> text;  ///< Ends at the first NUL, if there is one.
};

struct node_info {
  std::uint8_t base_version;
  std::uint8_t class_version;
  node_type type;
  std::uint8_t port_count;
  be64 system_image_guid;
  be64 node_guid;
  be64 port_guid;
  be16 partition_capacity;
  be16 device_id;
  be32 revision;
  std::uint8_t local_port;
  be24 vendor_id;
};

struct port_info {
  be64 m_key;
  be64 subnet_prefix;
  be16 lid;
  be16 sm_lid;
  be32 capabilities;
  be16 diagnostic_code;
  be16 m_key_lease_period;
  std::uint8_t local_port;
  std::uint8_t width_enabled;
  std::uint8_t width_supported;
  std::uint8_t width_active;
  std::uint8_t speed_supported_state;        ///< 4 and 4 bits.
  std::uint8_t physical_state_down_default;  ///< 4 and 4 bits.
  std::uint8_t m_key_protection_lmc;         ///< 2, 3 reserved and 3 bits.
  std::uint8_t speed_active_enabled;         ///< 4 and 4 bits.
  std::uint8_t neighbor_mtu_sm_sl;           ///< 4 and 4 bits.
  std::uint8_t vl_capacity_init_type;        ///< 4 and 4 bits.
  std::uint8_t vl_high_limit;
  std::uint8_t vl_arbitration_high_capacity;
  std::uint8_t vl_arbitration_low_capacity;
  std::uint8_t init_type_reply_mtu_capacity;  ///< 4 and 4 bits.
  std::uint8_t vl_stall_count_hoq_life;       ///< 3 and 5 bits.
  std::uint8_t operational_vls_enforcement;   ///< 4 bits; P_Key in and out; raw packets in and out.
  be16 m_key_violations;
  be16 pkey_violations;
  be16 qkey_violations;
  std::uint8_t guid_capacity;
  std::uint8_t reregister_subnet_timeout;  ///< 1, 2 of trap suppression and 5 bits.
  std::uint8_t response_time;              ///< The low 5 bits.
  std::uint8_t error_thresholds;           ///< Physical and overrun, 4 bits each.
  be16 max_credit_hint;
  std::uint8_t speed_ext2;  ///< 1 reserved, 2 active, 2 supported and 3 enabled bits.
  be24 round_trip_latency;
  be16 capabilities2;
  std::uint8_t speed_ext_active_supported;  ///< 4 and 4 bits.
  std::uint8_t speed_ext_enabled;           ///< The low 5 bits.
};

struct switch_info {
  be16 linear_capacity;
  be16 random_capacity;
  be16 multicast_capacity;
  be16 linear_top;
  std::uint8_t default_port;
  std::uint8_t default_multicast_primary_port;
  std::uint8_t default_multicast_other_port;
  std::uint8_t life_time_state_change;  ///< 5 bits, 1 bit and 2 of optimised SL-to-VL programming.
  be16 lids_per_port;
  be16 partition_enforcement_capacity;
  std::uint8_t capabilities;  ///< P_Key in and out, raw filter in and out, enhanced port 0; 3 reserved bits.
  std::uint8_t reserved;
  be16 multicast_top;
};

static_assert(sizeof(smp) == mad_size && sizeof(node_info) == 40 && sizeof(port_info) == 64);
static_assert(sizeof(switch_info) == 20);

}  // namespace wire
}  // namespace madbind
