// The main attributes of performance management. A counter stops at its highest value.
#pragma once

#include <cstdint>

#include <madbind/wire/mad.hpp>

namespace madbind {

namespace performance_attribute {
inline constexpr attribute port_counters{0x0012};
inline constexpr attribute port_counters_extended{0x001d};
}  // namespace performance_attribute

namespace wire {

struct port_counters {
  std::uint8_t reserved;
  std::uint8_t port;
  be16 select;  ///< In a Set, a bit for each counter to write.
  be16 symbol_errors;
  std::uint8_t link_error_recoveries;
  std::uint8_t link_downed;
  be16 rcv_errors;
  be16 rcv_remote_physical_errors;
  be16 rcv_switch_relay_errors;
  be16 xmit_discards;
  std::uint8_t xmit_constraint_errors;
  std::uint8_t rcv_constraint_errors;
  std::uint8_t select2;
  std::uint8_t link_integrity_buffer_overruns;  ///< 4 and 4 bits.
  be16 qp1_dropped;
  be16 vl15_dropped;
  be32 xmit_data;  ///< In units of four bytes, as is `rcv_data`.
  be32 rcv_data;
  be32 xmit_packets;
  be32 rcv_packets;
  be32 xmit_wait;
};

struct port_counters_extended {
  std::uint8_t reserved;
  std::uint8_t port;
  be16 select;
  be32 select2;
  be64 xmit_data;
  be64 rcv_data;
  be64 xmit_packets;
  be64 rcv_packets;
  be64 unicast_xmit_packets;
  be64 unicast_rcv_packets;
  be64 multicast_xmit_packets;
  be64 multicast_rcv_packets;
};

static_assert(sizeof(port_counters) == 44 && sizeof(port_counters_extended) == 72);

}  // namespace wire
}  // namespace madbind
