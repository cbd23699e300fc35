// A port and a report as plain numbers, which can be copied between processes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include <madbind/error.hpp>
#include <madbind/port.hpp>
#include <madbind/sim_report.hpp>

#include "transport/sim/fabric/hardware.hpp"

namespace madbind::sim {

struct flat_port {
  std::uint64_t guid;
  std::uint64_t node_guid;
  std::uint64_t subnet_prefix;
  std::uint16_t lid;
  std::uint16_t sm_lid;
  std::uint8_t number;
  std::uint8_t state;
  std::uint8_t lmc;
  std::uint8_t sm_service_level;
  std::array<std::uint16_t, most_pkeys> pkeys;
  std::uint64_t system_guid;
  std::uint32_t qp;
  std::uint32_t capabilities;
  std::uint16_t device_id;
  std::uint16_t mtu;
  std::uint8_t pkey_count;
  std::uint8_t node_type;
  std::uint8_t physical_state;
  link_rate rate;
};

/// The entries that the port has.
inline std::span<const std::uint16_t> pkeys_of(const flat_port& port) noexcept {
  return std::span{port.pkeys}.first(std::min<std::size_t>(port.pkey_count, port.pkeys.size()));
}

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
struct flat_details {
  flat_port port;
  std::array<std::uint64_t, guids_per_port> guids;
  std::array<std::uint64_t, detailed_counters.size()> counters;
  std::array<char, sizeof(wire::node_description)> description;
};

struct flat_report {
  statistics stats;
  std::int32_t capture_failure;  ///< An errno, or 0.
};

flat_port flatten(const port& end, queue_pair qp = queue_pair{1}) noexcept;
flat_details details_of(const port& end);

port_info restore(const flat_port& from);
result<statistics> restore(const flat_report& from);

}  // namespace madbind::sim
