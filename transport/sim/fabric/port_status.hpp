#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <madbind/port.hpp>
#include <madbind/sim_report.hpp>

#include "transport/sim/fabric/hardware.hpp"

namespace madbind::sim {

/// By their names in sysfs.
inline constexpr std::array<std::pair<std::string_view, tally>, 21> detailed_counters{
    {{"symbol_error", tally_of(port_counter::symbol_errors)},
     {"link_error_recovery", tally_of(port_counter::link_error_recoveries)},
     {"link_downed", tally_of(port_counter::link_downed)},
     {"port_rcv_errors", tally_of(port_counter::rcv_errors)},
     {"port_rcv_remote_physical_errors", tally_of(port_counter::rcv_remote_physical_errors)},
     {"port_rcv_switch_relay_errors", tally_of(port_counter::rcv_switch_relay_errors)},
     {"port_xmit_discards", tally_of(port_counter::xmit_discards)},
     {"port_xmit_constraint_errors", tally_of(port_counter::xmit_constraint_errors)},
     {"port_rcv_constraint_errors", tally_of(port_counter::rcv_constraint_errors)},
     {"local_link_integrity_errors", tally_of(port_counter::local_link_integrity_errors)},
     {"excessive_buffer_overrun_errors", tally_of(port_counter::excessive_buffer_overruns)},
     {"VL15_dropped", tally_of(port_counter::vl15_dropped)},
     {"port_xmit_data", tally_of(port_counter::xmit_data)},
     {"port_rcv_data", tally_of(port_counter::rcv_data)},
     {"port_xmit_packets", tally_of(port_counter::xmit_packets)},
     {"port_rcv_packets", tally_of(port_counter::rcv_packets)},
     {"port_xmit_wait", tally_of(port_counter::xmit_wait)},
     {"unicast_xmit_packets", tally::unicast_xmit_packets},
     {"unicast_rcv_packets", tally::unicast_rcv_packets},
     {"multicast_xmit_packets", tally::multicast_xmit_packets},
     {"multicast_rcv_packets", tally::multicast_rcv_packets}}};

/// All that a host can learn of its own port with no MAD.
struct port_status {
  port_info info;
  guid system_guid;
  std::uint32_t capabilities;
  std::uint16_t device_id;
  node_type type;
  physical_state physical;
  link_rate rate;
  std::string description;
  std::array<guid, guids_per_port> guids;
  std::array<std::uint64_t, detailed_counters.size()> counters;
};

/// It has no device and no fabric_id, which the client knows.
port_info info_of(const port& end, queue_pair qp);
port_status status_of(const port& end);

}  // namespace madbind::sim
