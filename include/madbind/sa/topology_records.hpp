// The records that mirror what the SM has found and set. They have the same two forms as those in records.hpp.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include <madbind/sa/fields.hpp>
#include <madbind/types.hpp>
#include <madbind/wire/smp.hpp>

namespace madbind::sa {

template <template <class> class Field>
struct basic_node {
  static constexpr madbind::attribute attribute{0x0011};
  static constexpr std::size_t size = 108;

  Field<madbind::lid> lid{};
  Field<std::uint8_t> base_version{};
  Field<std::uint8_t> class_version{};
  Field<node_type> type{};
  Field<std::uint8_t> ports{};
  Field<madbind::guid> system_image_guid{};
  Field<madbind::guid> node_guid{};
  Field<madbind::guid> port_guid{};
  Field<std::uint16_t> partition_capacity{};
  Field<std::uint16_t> device_id{};
  Field<std::uint32_t> revision{};
  Field<std::uint8_t> port{};
  Field<std::uint32_t> vendor_id{};
  Field<text> description{};

  static constexpr void for_each_field(auto visit, auto&... of) {
    using detail::component;
    visit(field{"lid", 0, 16, component(0)}, of.lid...);
    visit(field{"base_version", 32, 8, component(2)}, of.base_version...);
    visit(field{"class_version", 40, 8, component(3)}, of.class_version...);
    visit(field{"type", 48, 8, component(4)}, of.type...);
    visit(field{"ports", 56, 8, component(5)}, of.ports...);
    visit(field{"system_image_guid", 64, 64, component(6)}, of.system_image_guid...);
    visit(field{"node_guid", 128, 64, component(7)}, of.node_guid...);
    visit(field{"port_guid", 192, 64, component(8)}, of.port_guid...);
    visit(field{"partition_capacity", 256, 16, component(9)}, of.partition_capacity...);
    visit(field{"device_id", 272, 16, component(10)}, of.device_id...);
    visit(field{"revision", 288, 32, component(11)}, of.revision...);
    visit(field{"port", 320, 8, component(12)}, of.port...);
    visit(field{"vendor_id", 328, 24, component(13)}, of.vendor_id...);
    visit(field{"description", 352, 512, component(14)}, of.description...);
  }
  friend bool operator==(const basic_node&, const basic_node&) = default;
};
using node_record = basic_node<present>;
using node_query = basic_node<std::optional>;

/// `lid` is that of the end port: on a switch, port 0's. The codes are PortInfo's.
template <template <class> class Field>
struct basic_port {
  static constexpr madbind::attribute attribute{0x0012};
  static constexpr std::size_t size = 68;

  Field<madbind::lid> lid{};
  Field<std::uint8_t> port{};
  Field<std::uint8_t> options{};
  Field<std::uint64_t> m_key{};
  Field<std::uint64_t> subnet_prefix{};
  Field<madbind::lid> base_lid{};
  Field<madbind::lid> sm_lid{};
  Field<std::uint32_t> capabilities{};
  Field<std::uint16_t> diagnostic_code{};
  Field<std::uint16_t> m_key_lease_period{};
  Field<std::uint8_t> local_port{};
  Field<std::uint8_t> width_enabled{};
  Field<std::uint8_t> width_supported{};
  Field<std::uint8_t> width_active{};
  Field<std::uint8_t> speed_supported{};
  Field<port_state> state{};
  Field<std::uint8_t> physical_state{};
  Field<std::uint8_t> link_down_default{};
  Field<std::uint8_t> m_key_protection{};
  Field<std::uint8_t> lmc{};
  Field<std::uint8_t> speed_active{};
  Field<std::uint8_t> speed_enabled{};
  Field<sa::mtu> neighbor_mtu{};
  Field<std::uint8_t> sm_sl{};
  Field<std::uint8_t> vl_capacity{};
  Field<std::uint8_t> init_type{};
  Field<std::uint8_t> vl_high_limit{};
  Field<std::uint8_t> vl_arbitration_high_capacity{};
  Field<std::uint8_t> vl_arbitration_low_capacity{};
  Field<std::uint8_t> init_type_reply{};
  Field<sa::mtu> mtu_capacity{};
  Field<std::uint8_t> vl_stall_count{};
  Field<std::uint8_t> hoq_life{};
  Field<std::uint8_t> operational_vls{};
  Field<bool> enforces_inbound{};
  Field<bool> enforces_outbound{};
  Field<bool> filters_raw_inbound{};
  Field<bool> filters_raw_outbound{};
  Field<std::uint16_t> m_key_violations{};
  Field<std::uint16_t> pkey_violations{};
  Field<std::uint16_t> qkey_violations{};
  Field<std::uint8_t> guid_capacity{};
  Field<bool> client_reregister{};
  Field<std::uint8_t> multicast_trap_suppression{};
  Field<std::uint8_t> subnet_timeout{};
  Field<std::uint8_t> response_time{};
  Field<std::uint8_t> physical_error_threshold{};
  Field<std::uint8_t> overrun_threshold{};
  Field<std::uint16_t> max_credit_hint{};
  Field<std::uint8_t> speed_ext2{};
  Field<std::uint32_t> round_trip_latency{};
  Field<std::uint16_t> capabilities2{};
  Field<std::uint8_t> speed_ext_active{};
  Field<std::uint8_t> speed_ext_supported{};
  Field<std::uint8_t> speed_ext_enabled{};

  static constexpr void for_each_field(auto visit, auto&... of) {
    using detail::component;
    visit(field{"lid", 0, 16, component(0)}, of.lid...);
    visit(field{"port", 16, 8, component(1)}, of.port...);
    visit(field{"options", 24, 8, component(2)}, of.options...);
    visit(field{"m_key", 32, 64, component(3)}, of.m_key...);
    visit(field{"subnet_prefix", 96, 64, component(4)}, of.subnet_prefix...);
    visit(field{"base_lid", 160, 16, component(5)}, of.base_lid...);
    visit(field{"sm_lid", 176, 16, component(6)}, of.sm_lid...);
    visit(field{"capabilities", 192, 32, component(7)}, of.capabilities...);
    visit(field{"diagnostic_code", 224, 16, component(8)}, of.diagnostic_code...);
    visit(field{"m_key_lease_period", 240, 16, component(9)}, of.m_key_lease_period...);
    visit(field{"local_port", 256, 8, component(10)}, of.local_port...);
    visit(field{"width_enabled", 264, 8, component(11)}, of.width_enabled...);
    visit(field{"width_supported", 272, 8, component(12)}, of.width_supported...);
    visit(field{"width_active", 280, 8, component(13)}, of.width_active...);
    visit(field{"speed_supported", 288, 4, component(14)}, of.speed_supported...);
    visit(field{"state", 292, 4, component(15)}, of.state...);
    visit(field{"physical_state", 296, 4, component(16)}, of.physical_state...);
    visit(field{"link_down_default", 300, 4, component(17)}, of.link_down_default...);
    visit(field{"m_key_protection", 304, 2, component(18)}, of.m_key_protection...);
    visit(field{"lmc", 309, 3, component(20)}, of.lmc...);
    visit(field{"speed_active", 312, 4, component(21)}, of.speed_active...);
    visit(field{"speed_enabled", 316, 4, component(22)}, of.speed_enabled...);
    visit(field{"neighbor_mtu", 320, 4, component(23)}, of.neighbor_mtu...);
    visit(field{"sm_sl", 324, 4, component(24)}, of.sm_sl...);
    visit(field{"vl_capacity", 328, 4, component(25)}, of.vl_capacity...);
    visit(field{"init_type", 332, 4, component(26)}, of.init_type...);
    visit(field{"vl_high_limit", 336, 8, component(27)}, of.vl_high_limit...);
    visit(field{"vl_arbitration_high_capacity", 344, 8, component(28)}, of.vl_arbitration_high_capacity...);
    visit(field{"vl_arbitration_low_capacity", 352, 8, component(29)}, of.vl_arbitration_low_capacity...);
    visit(field{"init_type_reply", 360, 4, component(30)}, of.init_type_reply...);
    visit(field{"mtu_capacity", 364, 4, component(31)}, of.mtu_capacity...);
    visit(field{"vl_stall_count", 368, 3, component(32)}, of.vl_stall_count...);
    visit(field{"hoq_life", 371, 5, component(33)}, of.hoq_life...);
    visit(field{"operational_vls", 376, 4, component(34)}, of.operational_vls...);
    visit(field{"enforces_inbound", 380, 1, component(35)}, of.enforces_inbound...);
    visit(field{"enforces_outbound", 381, 1, component(36)}, of.enforces_outbound...);
    visit(field{"filters_raw_inbound", 382, 1, component(37)}, of.filters_raw_inbound...);
    visit(field{"filters_raw_outbound", 383, 1, component(38)}, of.filters_raw_outbound...);
    visit(field{"m_key_violations", 384, 16, component(39)}, of.m_key_violations...);
    visit(field{"pkey_violations", 400, 16, component(40)}, of.pkey_violations...);
    visit(field{"qkey_violations", 416, 16, component(41)}, of.qkey_violations...);
    visit(field{"guid_capacity", 432, 8, component(42)}, of.guid_capacity...);
    visit(field{"client_reregister", 440, 1, component(43)}, of.client_reregister...);
    visit(field{"multicast_trap_suppression", 441, 2, component(44)}, of.multicast_trap_suppression...);
    visit(field{"subnet_timeout", 443, 5, component(45)}, of.subnet_timeout...);
    visit(field{"response_time", 451, 5, component(47)}, of.response_time...);
    visit(field{"physical_error_threshold", 456, 4, component(48)}, of.physical_error_threshold...);
    visit(field{"overrun_threshold", 460, 4, component(49)}, of.overrun_threshold...);
    visit(field{"max_credit_hint", 464, 16, component(50)}, of.max_credit_hint...);
    visit(field{"speed_ext2", 480, 8, component(51)}, of.speed_ext2...);
    visit(field{"round_trip_latency", 488, 24, component(52)}, of.round_trip_latency...);
    visit(field{"capabilities2", 512, 16, component(53)}, of.capabilities2...);
    visit(field{"speed_ext_active", 528, 4, component(54)}, of.speed_ext_active...);
    visit(field{"speed_ext_supported", 532, 4, component(55)}, of.speed_ext_supported...);
    visit(field{"speed_ext_enabled", 539, 5, component(57)}, of.speed_ext_enabled...);
  }
  friend bool operator==(const basic_port&, const basic_port&) = default;
};
using port_record = basic_port<present>;
using port_query = basic_port<std::optional>;

template <template <class> class Field>
struct basic_link {
  static constexpr madbind::attribute attribute{0x0020};
  static constexpr std::size_t size = 6;

  Field<madbind::lid> from_lid{};
  Field<std::uint8_t> from_port{};
  Field<std::uint8_t> to_port{};
  Field<madbind::lid> to_lid{};

  static constexpr void for_each_field(auto visit, auto&... of) {
    using detail::component;
    visit(field{"from_lid", 0, 16, component(0)}, of.from_lid...);
    visit(field{"from_port", 16, 8, component(1)}, of.from_port...);
    visit(field{"to_port", 24, 8, component(2)}, of.to_port...);
    visit(field{"to_lid", 32, 16, component(3)}, of.to_lid...);
  }
  friend bool operator==(const basic_link&, const basic_link&) = default;
};
using link_record = basic_link<present>;
using link_query = basic_link<std::optional>;

template <template <class> class Field>
struct basic_switch {
  static constexpr madbind::attribute attribute{0x0014};
  static constexpr std::size_t size = 24;

  Field<madbind::lid> lid{};
  Field<std::uint16_t> linear_capacity{};
  Field<std::uint16_t> random_capacity{};
  Field<std::uint16_t> multicast_capacity{};
  Field<std::uint16_t> linear_top{};
  Field<std::uint8_t> default_port{};
  Field<std::uint8_t> default_multicast_primary_port{};
  Field<std::uint8_t> default_multicast_other_port{};
  Field<std::uint8_t> life_time{};
  Field<bool> port_state_change{};
  Field<std::uint8_t> optimized_sl_to_vl{};
  Field<std::uint16_t> lids_per_port{};
  Field<std::uint16_t> partition_enforcement_capacity{};
  Field<std::uint8_t> capabilities{};
  Field<std::uint16_t> multicast_top{};

  static constexpr void for_each_field(auto visit, auto&... of) {
    using detail::component;
    visit(field{"lid", 0, 16, component(0)}, of.lid...);
    visit(field{"linear_capacity", 32, 16}, of.linear_capacity...);
    visit(field{"random_capacity", 48, 16}, of.random_capacity...);
    visit(field{"multicast_capacity", 64, 16}, of.multicast_capacity...);
    visit(field{"linear_top", 80, 16}, of.linear_top...);
    visit(field{"default_port", 96, 8}, of.default_port...);
    visit(field{"default_multicast_primary_port", 104, 8}, of.default_multicast_primary_port...);
    visit(field{"default_multicast_other_port", 112, 8}, of.default_multicast_other_port...);
    visit(field{"life_time", 120, 5}, of.life_time...);
    visit(field{"port_state_change", 125, 1}, of.port_state_change...);
    visit(field{"optimized_sl_to_vl", 126, 2}, of.optimized_sl_to_vl...);
    visit(field{"lids_per_port", 128, 16}, of.lids_per_port...);
    visit(field{"partition_enforcement_capacity", 144, 16}, of.partition_enforcement_capacity...);
    visit(field{"capabilities", 160, 8}, of.capabilities...);
    visit(field{"multicast_top", 176, 16}, of.multicast_top...);
  }
  friend bool operator==(const basic_switch&, const basic_switch&) = default;
};
using switch_record = basic_switch<present>;
using switch_query = basic_switch<std::optional>;

/// OpenSM gives these only to a client that has its SM key.
template <template <class> class Field>
struct basic_pkey {
  static constexpr madbind::attribute attribute{0x0033};
  static constexpr std::size_t size = 72;

  Field<madbind::lid> lid{};
  Field<std::uint16_t> block{};
  Field<std::uint8_t> port{};
  Field<std::array<madbind::pkey, 32>> pkeys{};

  static constexpr void for_each_field(auto visit, auto&... of) {
    using detail::component;
    visit(field{"lid", 0, 16, component(0)}, of.lid...);
    visit(field{"block", 16, 16, component(1)}, of.block...);
    visit(field{"port", 32, 8, component(2)}, of.port...);
    visit(field{"pkeys", 64, 16}, of.pkeys...);
  }
  /// OpenSM answers with the block number in its own byte order. No port has 256 blocks.
  static constexpr void mend(basic_pkey<present>& record) noexcept {
    if (record.block % 256 == 0) record.block /= 256;
  }
  friend bool operator==(const basic_pkey&, const basic_pkey&) = default;
};
using pkey_record = basic_pkey<present>;
using pkey_query = basic_pkey<std::optional>;

template <template <class> class Field>
struct basic_guid {
  static constexpr madbind::attribute attribute{0x0030};
  static constexpr std::size_t size = 72;

  Field<madbind::lid> lid{};
  Field<std::uint8_t> block{};
  Field<std::array<madbind::guid, 8>> guids{};

  static constexpr void for_each_field(auto visit, auto&... of) {
    using detail::component;
    visit(field{"lid", 0, 16, component(0)}, of.lid...);
    visit(field{"block", 16, 8, component(1)}, of.block...);
    visit(field{"guids", 64, 64, component(4, 8)}, of.guids...);
  }
  friend bool operator==(const basic_guid&, const basic_guid&) = default;
};
using guid_record = basic_guid<present>;
using guid_query = basic_guid<std::optional>;

template <template <class> class Field>
struct basic_sm {
  static constexpr madbind::attribute attribute{0x0018};
  static constexpr std::size_t size = 25;

  Field<madbind::lid> lid{};
  Field<madbind::guid> guid{};
  Field<std::uint64_t> sm_key{};
  Field<std::uint32_t> activity_count{};
  Field<std::uint8_t> priority{};
  Field<std::uint8_t> state{};

  static constexpr void for_each_field(auto visit, auto&... of) {
    using detail::component;
    visit(field{"lid", 0, 16, component(0)}, of.lid...);
    visit(field{"guid", 32, 64, component(2)}, of.guid...);
    visit(field{"sm_key", 96, 64, component(3)}, of.sm_key...);
    visit(field{"activity_count", 160, 32, component(4)}, of.activity_count...);
    visit(field{"priority", 192, 4, component(5)}, of.priority...);
    visit(field{"state", 196, 4, component(6)}, of.state...);
  }
  friend bool operator==(const basic_sm&, const basic_sm&) = default;
};
using sm_record = basic_sm<present>;
using sm_query = basic_sm<std::optional>;

/// The exit ports for 64 LIDs, from `block` * 64.
template <template <class> class Field>
struct basic_linear_table {
  static constexpr madbind::attribute attribute{0x0015};
  static constexpr std::size_t size = 72;

  Field<madbind::lid> lid{};
  Field<std::uint16_t> block{};
  Field<std::array<std::uint8_t, 64>> ports{};

  static constexpr void for_each_field(auto visit, auto&... of) {
    using detail::component;
    visit(field{"lid", 0, 16, component(0)}, of.lid...);
    visit(field{"block", 16, 16, component(1)}, of.block...);
    visit(field{"ports", 64, 8}, of.ports...);
  }
  friend bool operator==(const basic_linear_table&, const basic_linear_table&) = default;
};
using linear_table_record = basic_linear_table<present>;
using linear_table_query = basic_linear_table<std::optional>;

/// For 32 LIDs from 0xc000 + `block` * 32, the exits among 16 ports from `position` * 16.
template <template <class> class Field>
struct basic_multicast_table {
  static constexpr madbind::attribute attribute{0x0017};
  static constexpr std::size_t size = 72;

  Field<madbind::lid> lid{};
  Field<std::uint8_t> position{};
  Field<std::uint16_t> block{};
  Field<std::array<std::uint16_t, 32>> port_masks{};

  static constexpr void for_each_field(auto visit, auto&... of) {
    using detail::component;
    visit(field{"lid", 0, 16, component(0)}, of.lid...);
    visit(field{"position", 16, 4, component(1)}, of.position...);
    visit(field{"block", 23, 9, component(3)}, of.block...);
    visit(field{"port_masks", 64, 16}, of.port_masks...);
  }
  friend bool operator==(const basic_multicast_table&, const basic_multicast_table&) = default;
};
using multicast_table_record = basic_multicast_table<present>;
using multicast_table_query = basic_multicast_table<std::optional>;

}  // namespace madbind::sa
