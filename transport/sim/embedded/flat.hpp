// A port and a report as plain numbers, which can be copied between processes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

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

struct flat_report {
  statistics stats;
  std::int32_t capture_failure;  ///< An errno, or 0.
};

flat_port flatten(const port& end, queue_pair qp = queue_pair{1}) noexcept;

port_info restore(const flat_port& from);
result<statistics> restore(const flat_report& from);

}  // namespace madbind::sim
