// The records that mirror what the SM has found and set. They have the same two forms as those in records.hpp.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include <madbind/sa/fields.hpp>
#include <madbind/types.hpp>
#include <madbind/wire/smp.hpp>

// Only a macro can give a member's offset at compile time.
#define MADBIND_PLACE(layout, member) offsetof(wire::layout, member), sizeof(wire::layout::member)

namespace madbind::sa {

namespace detail {

/// A field of the subnet management attribute that follows the four bytes of a record's own ID.
constexpr field mirrored(std::string_view name, std::size_t byte, std::size_t size, std::uint64_t components = 0) {
  return {name, static_cast<unsigned>((4 + byte) * 8), static_cast<unsigned>(size * 8), components};
}
template <class Layout, class Value>
constexpr field mirrored(std::string_view name, wire::bits<Layout, Value> at, std::uint64_t components = 0) {
  return {name, mirrored(name, at.byte, 1).offset + at.skip, at.width, components};
}

/// In a record, `lid` is the record's own ID.
constexpr auto& base_lid_of(auto& of) {
  if constexpr (requires { of.base_lid; }) {
    return of.base_lid;
  } else {
    return of.lid;
  }
}

/// PortInfo's fields, for a port's record and for smp::port_info.
constexpr void for_each_port_info_field(auto visit, auto&... of) {
  visit(mirrored("m_key", MADBIND_PLACE(port_info, m_key), component(3)), of.m_key...);
  visit(mirrored("subnet_prefix", MADBIND_PLACE(port_info, subnet_prefix), component(4)), of.subnet_prefix...);
  visit(mirrored("base_lid", MADBIND_PLACE(port_info, lid), component(5)), base_lid_of(of)...);
  visit(mirrored("sm_lid", MADBIND_PLACE(port_info, sm_lid), component(6)), of.sm_lid...);
  visit(mirrored("capabilities", MADBIND_PLACE(port_info, capabilities), component(7)), of.capabilities...);
  visit(mirrored("diagnostic_code", MADBIND_PLACE(port_info, diagnostic_code), component(8)), of.diagnostic_code...);
  visit(mirrored("m_key_lease_period", MADBIND_PLACE(port_info, m_key_lease_period), component(9)),
        of.m_key_lease_period...);
  visit(mirrored("local_port", MADBIND_PLACE(port_info, local_port), component(10)), of.local_port...);
  visit(mirrored("width_enabled", MADBIND_PLACE(port_info, width_enabled), component(11)), of.width_enabled...);
  visit(mirrored("width_supported", MADBIND_PLACE(port_info, width_supported), component(12)), of.width_supported...);
  visit(mirrored("width_active", MADBIND_PLACE(port_info, width_active), component(13)), of.width_active...);
  visit(mirrored("speed_supported", wire::port_bits::speed_supported, component(14)), of.speed_supported...);
  visit(mirrored("state", wire::port_bits::state, component(15)), of.state...);
  visit(mirrored("physical_state", wire::port_bits::physical_state, component(16)), of.physical_state...);
  visit(mirrored("link_down_default", wire::port_bits::link_down_default, component(17)), of.link_down_default...);
  visit(mirrored("m_key_protection", wire::port_bits::m_key_protection, component(18)), of.m_key_protection...);
  visit(mirrored("lmc", wire::port_bits::lmc, component(20)), of.lmc...);
  visit(mirrored("speed_active", wire::port_bits::speed_active, component(21)), of.speed_active...);
  visit(mirrored("speed_enabled", wire::port_bits::speed_enabled, component(22)), of.speed_enabled...);
  visit(mirrored("neighbor_mtu", wire::port_bits::neighbor_mtu, component(23)), of.neighbor_mtu...);
  visit(mirrored("sm_sl", wire::port_bits::sm_sl, component(24)), of.sm_sl...);
  visit(mirrored("vl_capacity", wire::port_bits::vl_capacity, component(25)), of.vl_capacity...);
  visit(mirrored("init_type", wire::port_bits::init_type, component(26)), of.init_type...);
  visit(mirrored("vl_high_limit", MADBIND_PLACE(port_info, vl_high_limit), component(27)), of.vl_high_limit...);
  visit(mirrored("vl_arbitration_high_capacity", MADBIND_PLACE(port_info, vl_arbitration_high_capacity), component(28)),
        of.vl_arbitration_high_capacity...);
  visit(mirrored("vl_arbitration_low_capacity", MADBIND_PLACE(port_info, vl_arbitration_low_capacity), component(29)),
        of.vl_arbitration_low_capacity...);
  visit(mirrored("init_type_reply", wire::port_bits::init_type_reply, component(30)), of.init_type_reply...);
  visit(mirrored("mtu_capacity", wire::port_bits::mtu_capacity, component(31)), of.mtu_capacity...);
  visit(mirrored("vl_stall_count", wire::port_bits::vl_stall_count, component(32)), of.vl_stall_count...);
  visit(mirrored("hoq_life", wire::port_bits::hoq_life, component(33)), of.hoq_life...);
  visit(mirrored("operational_vls", wire::port_bits::operational_vls, component(34)), of.operational_vls...);
  visit(mirrored("enforces_inbound", wire::port_bits::enforces_inbound, component(35)), of.enforces_inbound...);
  visit(mirrored("enforces_outbound", wire::port_bits::enforces_outbound, component(36)), of.enforces_outbound...);
  visit(mirrored("filters_raw_inbound", wire::port_bits::filters_raw_inbound, component(37)),
        of.filters_raw_inbound...);
  visit(mirrored("filters_raw_outbound", wire::port_bits::filters_raw_outbound, component(38)),
        of.filters_raw_outbound...);
  visit(mirrored("m_key_violations", MADBIND_PLACE(port_info, m_key_violations), component(39)),
        of.m_key_violations...);
  visit(mirrored("pkey_violations", MADBIND_PLACE(port_info, pkey_violations), component(40)), of.pkey_violations...);
  visit(mirrored("qkey_violations", MADBIND_PLACE(port_info, qkey_violations), component(41)), of.qkey_violations...);
  visit(mirrored("guid_capacity", MADBIND_PLACE(port_info, guid_capacity), component(42)), of.guid_capacity...);
  visit(mirrored("client_reregister", wire::port_bits::client_reregister, component(43)), of.client_reregister...);
  visit(mirrored("multicast_trap_suppression", wire::port_bits::multicast_trap_suppression, component(44)),
        of.multicast_trap_suppression...);
  visit(mirrored("subnet_timeout", wire::port_bits::subnet_timeout, component(45)), of.subnet_timeout...);
  visit(mirrored("response_time", wire::port_bits::response_time, component(47)), of.response_time...);
  visit(mirrored("physical_error_threshold", wire::port_bits::physical_error_threshold, component(48)),
        of.physical_error_threshold...);
  visit(mirrored("overrun_threshold", wire::port_bits::overrun_threshold, component(49)), of.overrun_threshold...);
  visit(mirrored("max_credit_hint", MADBIND_PLACE(port_info, max_credit_hint), component(50)), of.max_credit_hint...);
  if constexpr ((requires { of.speed_ext2; } && ...)) {
    visit(mirrored("speed_ext2", MADBIND_PLACE(port_info, speed_ext2), component(51)), of.speed_ext2...);
  } else {
    visit(mirrored("speed_ext2_active", wire::port_bits::speed_ext2_active), of.speed_ext2_active...);
    visit(mirrored("speed_ext2_supported", wire::port_bits::speed_ext2_supported), of.speed_ext2_supported...);
    visit(mirrored("speed_ext2_enabled", wire::port_bits::speed_ext2_enabled), of.speed_ext2_enabled...);
  }
  visit(mirrored("round_trip_latency", MADBIND_PLACE(port_info, round_trip_latency), component(52)),
        of.round_trip_latency...);
  visit(mirrored("capabilities2", MADBIND_PLACE(port_info, capabilities2), component(53)), of.capabilities2...);
  visit(mirrored("speed_ext_active", wire::port_bits::speed_ext_active, component(54)), of.speed_ext_active...);
  visit(mirrored("speed_ext_supported", wire::port_bits::speed_ext_supported, component(55)),
        of.speed_ext_supported...);
  visit(mirrored("speed_ext_enabled", wire::port_bits::speed_ext_enabled, component(57)), of.speed_ext_enabled...);
}

}  // namespace detail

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
    using detail::mirrored;
    visit(field{"lid", 0, 16, component(0)}, of.lid...);
    visit(mirrored("base_version", MADBIND_PLACE(node_info, base_version), component(2)), of.base_version...);
    visit(mirrored("class_version", MADBIND_PLACE(node_info, class_version), component(3)), of.class_version...);
    visit(mirrored("type", MADBIND_PLACE(node_info, type), component(4)), of.type...);
    visit(mirrored("ports", MADBIND_PLACE(node_info, port_count), component(5)), of.ports...);
    visit(mirrored("system_image_guid", MADBIND_PLACE(node_info, system_image_guid), component(6)),
          of.system_image_guid...);
    visit(mirrored("node_guid", MADBIND_PLACE(node_info, node_guid), component(7)), of.node_guid...);
    visit(mirrored("port_guid", MADBIND_PLACE(node_info, port_guid), component(8)), of.port_guid...);
    visit(mirrored("partition_capacity", MADBIND_PLACE(node_info, partition_capacity), component(9)),
          of.partition_capacity...);
    visit(mirrored("device_id", MADBIND_PLACE(node_info, device_id), component(10)), of.device_id...);
    visit(mirrored("revision", MADBIND_PLACE(node_info, revision), component(11)), of.revision...);
    visit(mirrored("port", MADBIND_PLACE(node_info, local_port), component(12)), of.port...);
    visit(mirrored("vendor_id", MADBIND_PLACE(node_info, vendor_id), component(13)), of.vendor_id...);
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
    detail::for_each_port_info_field(visit, of...);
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
    using detail::mirrored;
    visit(field{"lid", 0, 16, component(0)}, of.lid...);
    visit(mirrored("linear_capacity", MADBIND_PLACE(switch_info, linear_capacity)), of.linear_capacity...);
    visit(mirrored("random_capacity", MADBIND_PLACE(switch_info, random_capacity)), of.random_capacity...);
    visit(mirrored("multicast_capacity", MADBIND_PLACE(switch_info, multicast_capacity)), of.multicast_capacity...);
    visit(mirrored("linear_top", MADBIND_PLACE(switch_info, linear_top)), of.linear_top...);
    visit(mirrored("default_port", MADBIND_PLACE(switch_info, default_port)), of.default_port...);
    visit(mirrored("default_multicast_primary_port", MADBIND_PLACE(switch_info, default_multicast_primary_port)),
          of.default_multicast_primary_port...);
    visit(mirrored("default_multicast_other_port", MADBIND_PLACE(switch_info, default_multicast_other_port)),
          of.default_multicast_other_port...);
    visit(mirrored("life_time", wire::switch_bits::life_time), of.life_time...);
    visit(mirrored("port_state_change", wire::switch_bits::port_state_change), of.port_state_change...);
    visit(mirrored("optimized_sl_to_vl", wire::switch_bits::optimized_sl_to_vl), of.optimized_sl_to_vl...);
    visit(mirrored("lids_per_port", MADBIND_PLACE(switch_info, lids_per_port)), of.lids_per_port...);
    visit(mirrored("partition_enforcement_capacity", MADBIND_PLACE(switch_info, partition_enforcement_capacity)),
          of.partition_enforcement_capacity...);
    visit(mirrored("capabilities", MADBIND_PLACE(switch_info, capabilities)), of.capabilities...);
    visit(mirrored("multicast_top", MADBIND_PLACE(switch_info, multicast_top)), of.multicast_top...);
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

#undef MADBIND_PLACE
