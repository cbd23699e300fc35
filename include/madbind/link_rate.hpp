// What a link carries: its rate, and its largest packet.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include <madbind/detail/config.hpp>
#include <madbind/types.hpp>

namespace madbind {

/// In rising order.
enum class link_speed : std::uint8_t { sdr, ddr, qdr, fdr10, fdr, edr, hdr, ndr, xdr };

struct link_rate {
  std::uint8_t lanes = 4;
  link_speed speed = link_speed::sdr;

  friend bool operator==(const link_rate&, const link_rate&) = default;
};

/// The nominal figure, which is the same for QDR and FDR10.
constexpr double gigabits(link_rate rate) {
  constexpr std::array<double, 9> of_one_lane{2.5, 5, 10, 10, 14, 25, 50, 100, 200};
  return rate.lanes * of_one_lane.at(raw(rate.speed));
}

[[nodiscard]] MADBIND_API std::string to_string(link_rate rate);  ///< 4xHDR

/// The code that PortInfo, the SA and verbs have for it.
enum class mtu : std::uint8_t { bytes_256 = 1, bytes_512, bytes_1024, bytes_2048, bytes_4096 };

/// 0 for a code that is not assigned.
constexpr unsigned bytes_in(mtu code) noexcept { return raw(code) >= 1 && raw(code) <= 5 ? 128U << raw(code) : 0; }

constexpr std::optional<mtu> mtu_of(unsigned bytes) noexcept {
  for (std::uint8_t code = 1; code <= 5; ++code) {
    if (bytes_in(mtu{code}) == bytes) return mtu{code};
  }
  return std::nullopt;
}

}  // namespace madbind
