// The subnet administration header and records.
#pragma once

#include <cstdint>

#include <madbind/wire/mad.hpp>
#include <madbind/wire/smp.hpp>

namespace madbind {

namespace sa_attribute {
inline constexpr attribute node_record{0x0011};
inline constexpr attribute port_info_record{0x0012};
inline constexpr attribute path_record{0x0035};
inline constexpr attribute trace_record{0x0039};
inline constexpr attribute multipath_record{0x003a};
}  // namespace sa_attribute

namespace wire {

struct sa_header {
  mad_header header;
  rmpp_header rmpp;
  be64 sm_key;
  be16 attribute_offset;  ///< The distance between records, in units of 8 bytes. May be 0 in an empty table.
  be16 reserved;
  be64 component_mask;
};

struct node_record {
  be16 lid;
  be16 reserved;
  node_info info;
  node_description description;
};

struct path_record {
  be64 service_id;
  wire::gid dgid;
  wire::gid sgid;
  be16 dlid;
  be16 slid;
  be32 raw_flow_label_hop_limit;  ///< 1, 3 reserved, 20 and 8 bits.
  std::uint8_t traffic_class;
  std::uint8_t reversible_path_count;  ///< 1 and 7 bits.
  be16 pkey;
  be16 qos_class_sl;  ///< 12 and 4 bits.
  std::uint8_t mtu;   ///< This and the next two: a selector of 2 bits and a code of 6.
  std::uint8_t rate;
  std::uint8_t packet_life;
  std::uint8_t preference;
  padding<6> reserved;
};

static_assert(sizeof(sa_header) == 56 && sizeof(node_record) == 108 && sizeof(path_record) == 64);

}  // namespace wire
}  // namespace madbind
