// The ways in which devices differ.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include <madbind/error.hpp>
#include <madbind/sim_report.hpp>

namespace madbind::sim {

inline constexpr std::uint16_t most_pkeys = 128;
inline constexpr capacities usual_capacities{
    .data_lanes = 8, .mtu = 4096, .pkeys = 64, .linear_table = raw(first_multicast_lid), .multicast_table = 0x3fff};

struct capacity_field {
  std::string_view key;  ///< In a topology file.
  std::uint16_t capacities::* value;
};

inline constexpr std::array<capacity_field, 5> capacity_fields{{{"vls", &capacities::data_lanes},
                                                                {"mtu", &capacities::mtu},
                                                                {"pkeys", &capacities::pkeys},
                                                                {"linear_table", &capacities::linear_table},
                                                                {"multicast_table", &capacities::multicast_table}}};

/// `old` with the values of `changes` that are not zero, if a device can have those.
result<capacities> changed(capacities old, const capacities& changes);

/// PortInfo's code, for a valid number.
std::uint8_t lanes_code(unsigned data_lanes) noexcept;

}  // namespace madbind::sim
