// The subnet administration header. Its records are in sa/records.hpp.
#pragma once

#include <cstdint>

#include <madbind/wire/mad.hpp>

namespace madbind {

namespace sa_attribute {
inline constexpr attribute node_record{0x0011};
inline constexpr attribute port_info_record{0x0012};
inline constexpr attribute path_record{0x0035};
inline constexpr attribute member_record{0x0038};
inline constexpr attribute trace_record{0x0039};
inline constexpr attribute multipath_record{0x003a};
}  // namespace sa_attribute

namespace wire {

/// With the subnet prefix, a GID that reaches the SA whichever port it runs on.
inline constexpr guid sa_guid{0x0200'0000'0000'0002};

struct sa_header {
  mad_header header;
  rmpp_header rmpp;
  be64 sm_key;
  be16 attribute_offset;  ///< The distance between records, in units of 8 bytes. May be 0 in an empty table.
  be16 reserved;
  be64 component_mask;
};

static_assert(sizeof(sa_header) == 56);

}  // namespace wire
}  // namespace madbind
