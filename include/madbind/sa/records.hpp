// The records through which hosts find and reach each other. Each kind has two forms, as in path_record and
// path_query. for_each_field(visit, records...) calls visit(field, values...) for each field, in wire order.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include <madbind/sa/fields.hpp>
#include <madbind/types.hpp>

namespace madbind::sa {

template <template <class> class Field>
struct basic_path {
  static constexpr madbind::attribute attribute{0x0035};
  static constexpr std::size_t size = 64;

  Field<std::uint64_t> service_id{};
  Field<madbind::gid> dgid{};
  Field<madbind::gid> sgid{};
  Field<madbind::lid> dlid{};
  Field<madbind::lid> slid{};
  Field<bool> raw_traffic{};
  Field<std::uint32_t> flow_label{};
  Field<std::uint8_t> hop_limit{};
  Field<std::uint8_t> traffic_class{};
  Field<bool> reversible{};
  Field<std::uint8_t> path_count{};
  Field<madbind::pkey> pkey{};
  Field<std::uint16_t> qos_class{};
  Field<std::uint8_t> sl{};
  Field<selector> mtu_selector{};
  Field<sa::mtu> mtu{};
  Field<selector> rate_selector{};
  Field<sa::rate> rate{};
  Field<selector> packet_life_selector{};
  Field<std::uint8_t> packet_life{};
  Field<std::uint8_t> preference{};

  static constexpr void for_each_field(auto visit, auto&... of) {
    using detail::component;
    visit(field{"service_id", 0, 64, component(0, 2)}, of.service_id...);
    visit(field{"dgid", 64, 128, component(2)}, of.dgid...);
    visit(field{"sgid", 192, 128, component(3)}, of.sgid...);
    visit(field{"dlid", 320, 16, component(4)}, of.dlid...);
    visit(field{"slid", 336, 16, component(5)}, of.slid...);
    visit(field{"raw_traffic", 352, 1, component(6)}, of.raw_traffic...);
    visit(field{"flow_label", 356, 20, component(8)}, of.flow_label...);
    visit(field{"hop_limit", 376, 8, component(9)}, of.hop_limit...);
    visit(field{"traffic_class", 384, 8, component(10)}, of.traffic_class...);
    visit(field{"reversible", 392, 1, component(11)}, of.reversible...);
    visit(field{"path_count", 393, 7, component(12)}, of.path_count...);
    visit(field{"pkey", 400, 16, component(13)}, of.pkey...);
    visit(field{"qos_class", 416, 12, component(14)}, of.qos_class...);
    visit(field{"sl", 428, 4, component(15)}, of.sl...);
    visit(field{"mtu_selector", 432, 2, component(16)}, of.mtu_selector...);
    visit(field{"mtu", 434, 6, component(17), true}, of.mtu...);
    visit(field{"rate_selector", 440, 2, component(18)}, of.rate_selector...);
    visit(field{"rate", 442, 6, component(19), true}, of.rate...);
    visit(field{"packet_life_selector", 448, 2, component(20)}, of.packet_life_selector...);
    visit(field{"packet_life", 450, 6, component(21), true}, of.packet_life...);
    visit(field{"preference", 456, 8, component(22)}, of.preference...);
  }
  friend bool operator==(const basic_path&, const basic_path&) = default;
};
using path_record = basic_path<present>;
using path_query = basic_path<std::optional>;

template <template <class> class Field>
struct basic_service {
  static constexpr madbind::attribute attribute{0x0031};
  static constexpr std::size_t size = 176;

  Field<std::uint64_t> id{};
  Field<madbind::gid> gid{};
  Field<madbind::pkey> pkey{};
  Field<std::uint32_t> lease{};
  Field<std::array<std::uint8_t, 16>> key{};
  Field<text> name{};
  Field<std::array<std::uint8_t, 16>> data8{};
  Field<std::array<std::uint16_t, 8>> data16{};
  Field<std::array<std::uint32_t, 4>> data32{};
  Field<std::array<std::uint64_t, 2>> data64{};

  static constexpr void for_each_field(auto visit, auto&... of) {
    using detail::component;
    visit(field{"id", 0, 64, component(0)}, of.id...);
    visit(field{"gid", 64, 128, component(1)}, of.gid...);
    visit(field{"pkey", 192, 16, component(2)}, of.pkey...);
    visit(field{"lease", 224, 32, component(4)}, of.lease...);
    visit(field{"key", 256, 8, component(5)}, of.key...);
    visit(field{"name", 384, 512, component(6)}, of.name...);
    visit(field{"data8", 896, 8, component(7, 16)}, of.data8...);
    visit(field{"data16", 1024, 16, component(23, 8)}, of.data16...);
    visit(field{"data32", 1152, 32, component(31, 4)}, of.data32...);
    visit(field{"data64", 1280, 64, component(35, 2)}, of.data64...);
  }
  friend bool operator==(const basic_service&, const basic_service&) = default;
};
using service_record = basic_service<present>;
using service_query = basic_service<std::optional>;

/// A multicast group, or a member of one.
template <template <class> class Field>
struct basic_member {
  static constexpr madbind::attribute attribute{0x0038};
  static constexpr std::size_t size = 52;

  Field<madbind::gid> mgid{};
  Field<madbind::gid> port_gid{};
  Field<std::uint32_t> qkey{};
  Field<madbind::lid> mlid{};
  Field<selector> mtu_selector{};
  Field<sa::mtu> mtu{};
  Field<std::uint8_t> traffic_class{};
  Field<madbind::pkey> pkey{};
  Field<selector> rate_selector{};
  Field<sa::rate> rate{};
  Field<selector> packet_life_selector{};
  Field<std::uint8_t> packet_life{};
  Field<std::uint8_t> sl{};
  Field<std::uint32_t> flow_label{};
  Field<std::uint8_t> hop_limit{};
  Field<std::uint8_t> scope{};
  Field<std::uint8_t> join_state{};
  Field<bool> proxy_join{};

  static constexpr void for_each_field(auto visit, auto&... of) {
    using detail::component;
    visit(field{"mgid", 0, 128, component(0)}, of.mgid...);
    visit(field{"port_gid", 128, 128, component(1)}, of.port_gid...);
    visit(field{"qkey", 256, 32, component(2)}, of.qkey...);
    visit(field{"mlid", 288, 16, component(3)}, of.mlid...);
    visit(field{"mtu_selector", 304, 2, component(4)}, of.mtu_selector...);
    visit(field{"mtu", 306, 6, component(5), true}, of.mtu...);
    visit(field{"traffic_class", 312, 8, component(6)}, of.traffic_class...);
    visit(field{"pkey", 320, 16, component(7)}, of.pkey...);
    visit(field{"rate_selector", 336, 2, component(8)}, of.rate_selector...);
    visit(field{"rate", 338, 6, component(9), true}, of.rate...);
    visit(field{"packet_life_selector", 344, 2, component(10)}, of.packet_life_selector...);
    visit(field{"packet_life", 346, 6, component(11), true}, of.packet_life...);
    visit(field{"sl", 352, 4, component(12)}, of.sl...);
    visit(field{"flow_label", 356, 20, component(13)}, of.flow_label...);
    visit(field{"hop_limit", 376, 8, component(14)}, of.hop_limit...);
    visit(field{"scope", 384, 4, component(15)}, of.scope...);
    visit(field{"join_state", 388, 4, component(16)}, of.join_state...);
    visit(field{"proxy_join", 392, 1, component(17)}, of.proxy_join...);
  }
  friend bool operator==(const basic_member&, const basic_member&) = default;
};
using member_record = basic_member<present>;
using member_query = basic_member<std::optional>;

/// A subscription. In a vendor's, `trap` is the device ID and `producer` the vendor ID.
template <template <class> class Field>
struct basic_inform {
  static constexpr madbind::attribute attribute{0x00f3};
  static constexpr std::size_t size = 60;

  Field<madbind::gid> subscriber{};
  Field<std::uint16_t> index{};
  Field<madbind::gid> gid{};
  Field<madbind::lid> first_lid{};
  Field<madbind::lid> last_lid{};
  Field<bool> generic{};
  Field<bool> subscribe{};
  Field<std::uint16_t> type{};
  Field<std::uint16_t> trap{};
  Field<queue_pair> qp{};
  Field<std::uint8_t> response_time{};
  Field<std::uint32_t> producer{};

  static constexpr void for_each_field(auto visit, auto&... of) {
    using detail::component;
    visit(field{"subscriber", 0, 128, component(0)}, of.subscriber...);
    visit(field{"index", 128, 16, component(1)}, of.index...);
    visit(field{"gid", 192, 128, component(3)}, of.gid...);
    visit(field{"first_lid", 320, 16, component(4)}, of.first_lid...);
    visit(field{"last_lid", 336, 16, component(5)}, of.last_lid...);
    visit(field{"generic", 368, 8, component(7)}, of.generic...);
    visit(field{"subscribe", 376, 8, component(8)}, of.subscribe...);
    visit(field{"type", 384, 16, component(9)}, of.type...);
    visit(field{"trap", 400, 16, component(10)}, of.trap...);
    visit(field{"qp", 416, 24, component(11)}, of.qp...);
    visit(field{"response_time", 443, 5, component(13)}, of.response_time...);
    visit(field{"producer", 456, 24, component(15)}, of.producer...);
  }
  friend bool operator==(const basic_inform&, const basic_inform&) = default;
};
using inform_record = basic_inform<present>;
using inform_query = basic_inform<std::optional>;

}  // namespace madbind::sa
