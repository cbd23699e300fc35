// Subnet management packets and their main attributes. A field that packs several values names them in order, from
// the most significant bit down; port_bits and its like read and write them. smp/attributes.hpp has the same with a
// plain field for each value.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <madbind/wire/bits.hpp>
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

namespace smp {
enum class sm_state : std::uint8_t { not_active, discovering, standby, master };
}

namespace wire {

inline constexpr std::size_t smp_data_size = 64;
inline constexpr std::size_t max_hops = 63;
/// The exit that a linear forwarding table has for a LID with no route.
inline constexpr std::uint8_t no_route = 255;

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
  std::uint8_t speed_supported_state;
  std::uint8_t physical_state_down_default;
  std::uint8_t m_key_protection_lmc;
  std::uint8_t speed_active_enabled;
  std::uint8_t neighbor_mtu_sm_sl;
  std::uint8_t vl_capacity_init_type;
  std::uint8_t vl_high_limit;
  std::uint8_t vl_arbitration_high_capacity;
  std::uint8_t vl_arbitration_low_capacity;
  std::uint8_t init_type_reply_mtu_capacity;
  std::uint8_t vl_stall_count_hoq_life;
  std::uint8_t operational_vls_enforcement;
  be16 m_key_violations;
  be16 pkey_violations;
  be16 qkey_violations;
  std::uint8_t guid_capacity;
  std::uint8_t reregister_subnet_timeout;
  std::uint8_t response_time;
  std::uint8_t error_thresholds;
  be16 max_credit_hint;
  std::uint8_t speed_ext2;
  be24 round_trip_latency;
  be16 capabilities2;
  std::uint8_t speed_ext_active_supported;
  std::uint8_t speed_ext_enabled;
};

struct switch_info {
  be16 linear_capacity;
  be16 random_capacity;
  be16 multicast_capacity;
  be16 linear_top;
  std::uint8_t default_port;
  std::uint8_t default_multicast_primary_port;
  std::uint8_t default_multicast_other_port;
  std::uint8_t life_time_state_change;
  be16 lids_per_port;
  be16 partition_enforcement_capacity;
  std::uint8_t capabilities;  ///< P_Key in and out, raw filter in and out, enhanced port 0; 3 reserved bits.
  std::uint8_t reserved;
  be16 multicast_top;
};

struct sm_info {
  be64 guid;
  be64 sm_key;
  be32 activity_count;
  std::uint8_t priority_state;
};

enum class physical_state : std::uint8_t { sleep = 1, polling = 2, disabled = 3, link_up = 5 };

namespace port_bits {
inline constexpr bits<port_info> speed_supported{offsetof(port_info, speed_supported_state), 0, 4};
inline constexpr bits<port_info, port_state> state{offsetof(port_info, speed_supported_state), 4, 4};
inline constexpr bits<port_info, wire::physical_state> physical_state{offsetof(port_info, physical_state_down_default),
                                                                      0, 4};
inline constexpr bits<port_info, wire::physical_state> link_down_default{
    offsetof(port_info, physical_state_down_default), 4, 4};
inline constexpr bits<port_info> m_key_protection{offsetof(port_info, m_key_protection_lmc), 0, 2};
inline constexpr bits<port_info> lmc{offsetof(port_info, m_key_protection_lmc), 5, 3};
inline constexpr bits<port_info> speed_active{offsetof(port_info, speed_active_enabled), 0, 4};
inline constexpr bits<port_info> speed_enabled{offsetof(port_info, speed_active_enabled), 4, 4};
inline constexpr bits<port_info> neighbor_mtu{offsetof(port_info, neighbor_mtu_sm_sl), 0, 4};
inline constexpr bits<port_info> sm_sl{offsetof(port_info, neighbor_mtu_sm_sl), 4, 4};
inline constexpr bits<port_info> vl_capacity{offsetof(port_info, vl_capacity_init_type), 0, 4};
inline constexpr bits<port_info> init_type{offsetof(port_info, vl_capacity_init_type), 4, 4};
inline constexpr bits<port_info> init_type_reply{offsetof(port_info, init_type_reply_mtu_capacity), 0, 4};
inline constexpr bits<port_info> mtu_capacity{offsetof(port_info, init_type_reply_mtu_capacity), 4, 4};
inline constexpr bits<port_info> vl_stall_count{offsetof(port_info, vl_stall_count_hoq_life), 0, 3};
inline constexpr bits<port_info> hoq_life{offsetof(port_info, vl_stall_count_hoq_life), 3, 5};
inline constexpr bits<port_info> operational_vls{offsetof(port_info, operational_vls_enforcement), 0, 4};
inline constexpr bits<port_info, bool> enforces_inbound{offsetof(port_info, operational_vls_enforcement), 4, 1};
inline constexpr bits<port_info, bool> enforces_outbound{offsetof(port_info, operational_vls_enforcement), 5, 1};
inline constexpr bits<port_info, bool> filters_raw_inbound{offsetof(port_info, operational_vls_enforcement), 6, 1};
inline constexpr bits<port_info, bool> filters_raw_outbound{offsetof(port_info, operational_vls_enforcement), 7, 1};
inline constexpr bits<port_info, bool> client_reregister{offsetof(port_info, reregister_subnet_timeout), 0, 1};
inline constexpr bits<port_info> multicast_trap_suppression{offsetof(port_info, reregister_subnet_timeout), 1, 2};
inline constexpr bits<port_info> subnet_timeout{offsetof(port_info, reregister_subnet_timeout), 3, 5};
inline constexpr bits<port_info> response_time{offsetof(port_info, response_time), 3, 5};
inline constexpr bits<port_info> physical_error_threshold{offsetof(port_info, error_thresholds), 0, 4};
inline constexpr bits<port_info> overrun_threshold{offsetof(port_info, error_thresholds), 4, 4};
inline constexpr bits<port_info> speed_ext2_active{offsetof(port_info, speed_ext2), 1, 2};
inline constexpr bits<port_info> speed_ext2_supported{offsetof(port_info, speed_ext2), 3, 2};
inline constexpr bits<port_info> speed_ext2_enabled{offsetof(port_info, speed_ext2), 5, 3};
inline constexpr bits<port_info> speed_ext_active{offsetof(port_info, speed_ext_active_supported), 0, 4};
inline constexpr bits<port_info> speed_ext_supported{offsetof(port_info, speed_ext_active_supported), 4, 4};
inline constexpr bits<port_info> speed_ext_enabled{offsetof(port_info, speed_ext_enabled), 3, 5};
}  // namespace port_bits

namespace switch_bits {
inline constexpr bits<switch_info> life_time{offsetof(switch_info, life_time_state_change), 0, 5};
inline constexpr bits<switch_info, bool> port_state_change{offsetof(switch_info, life_time_state_change), 5, 1};
inline constexpr bits<switch_info> optimized_sl_to_vl{offsetof(switch_info, life_time_state_change), 6, 2};
inline constexpr bits<switch_info, bool> can_enforce_inbound{offsetof(switch_info, capabilities), 0, 1};
inline constexpr bits<switch_info, bool> can_enforce_outbound{offsetof(switch_info, capabilities), 1, 1};
inline constexpr bits<switch_info, bool> enhanced_port0{offsetof(switch_info, capabilities), 4, 1};
}  // namespace switch_bits

namespace sm_bits {
inline constexpr bits<sm_info> priority{offsetof(sm_info, priority_state), 0, 4};
inline constexpr bits<sm_info> state{offsetof(sm_info, priority_state), 4, 4};
}  // namespace sm_bits

/// Bits of PortInfo's CapabilityMask.
/// In PortInfo's modifier: the sender knows of the extended speeds.
inline constexpr std::uint32_t knows_extended_speeds = 0x8000'0000;

namespace capability {
inline constexpr std::uint32_t is_sm = 0x0000'0002;
inline constexpr std::uint32_t traps = 0x0000'0008;
inline constexpr std::uint32_t sl_mapping = 0x0000'0040;
inline constexpr std::uint32_t system_image_guid = 0x0000'0800;
inline constexpr std::uint32_t switch_pkey_trap = 0x0000'1000;
inline constexpr std::uint32_t extended_speeds = 0x0000'4000;
inline constexpr std::uint32_t second_mask = 0x0000'8000;
inline constexpr std::uint32_t vendor_classes = 0x0010'0000;
inline constexpr std::uint32_t capability_notice = 0x0040'0000;
inline constexpr std::uint32_t client_reregistration = 0x0200'0000;
inline constexpr std::uint32_t other_changes_notice = 0x0400'0000;
inline constexpr std::uint32_t multicast_top = 0x4000'0000;
}  // namespace capability

/// Bits of PortInfo's CapabilityMask2.
namespace capability2 {
inline constexpr std::uint16_t width_2x = 0x0010;
inline constexpr std::uint16_t hdr = 0x0020;
inline constexpr std::uint16_t ndr = 0x0400;
inline constexpr std::uint16_t extended_speeds2 = 0x0800;
inline constexpr std::uint16_t xdr = 0x1000;
}  // namespace capability2

static_assert(sizeof(smp) == mad_size && sizeof(node_info) == 40 && sizeof(port_info) == 64);
static_assert(sizeof(switch_info) == 20 && sizeof(sm_info) == 21);

}  // namespace wire
}  // namespace madbind
