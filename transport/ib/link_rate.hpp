// A link's rate in text, in PortInfo, and beside another.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include <madbind/link_rate.hpp>
#include <madbind/wire/smp.hpp>

namespace madbind::ib {

inline constexpr std::array<std::string_view, 9> speed_names{"SDR", "DDR", "QDR", "FDR10", "FDR",
                                                             "EDR", "HDR", "NDR", "XDR"};

constexpr std::string_view name_of(link_speed speed) { return speed_names.at(raw(speed)); }

/// As in "4xHDR".
std::optional<link_rate> parse_rate(std::string_view text);

/// PortInfo's bit for each number of lanes, widest first.
inline constexpr std::array<std::pair<std::uint8_t, std::uint8_t>, 5> width_bits{
    {{12, 8}, {8, 4}, {4, 2}, {2, 16}, {1, 1}}};

/// The most lanes that a mask of those bits names.
std::uint8_t widest_in(unsigned widths) noexcept;

/// FDR10 does not show in PortInfo, and reads as QDR. An extended speed counts only if the capabilities announce it.
/// The external ports of a switch have none, and are believed unless they are given those of port 0.
link_rate active_rate_in(const wire::port_info& info) noexcept;
link_rate supported_rate_in(const wire::port_info& info) noexcept;
/// The best that is enabled, if that is less than what is supported.
std::optional<link_rate> limit_in(const wire::port_info& info) noexcept;

/// For PortInfo's codes of virtual lanes; 0 for one that is not assigned.
constexpr std::uint8_t data_lanes_in(unsigned code) noexcept {
  constexpr std::array<std::uint8_t, 6> lanes{0, 1, 2, 4, 8, 15};
  return code < lanes.size() ? lanes[code] : 0;
}

/// Up to QDR, a fifth of the nominal rate goes on the line code.
constexpr double data_gigabits(link_rate rate) { return gigabits(rate) * (rate.speed <= link_speed::qdr ? 4 : 5) / 5; }
constexpr bool is_slower(link_rate one, link_rate other) { return data_gigabits(one) < data_gigabits(other); }

/// What a link between two such ports can train to.
constexpr link_rate shared_rate(link_rate one, link_rate other) noexcept {
  return {std::min(one.lanes, other.lanes), std::min(one.speed, other.speed)};
}

}  // namespace madbind::ib
