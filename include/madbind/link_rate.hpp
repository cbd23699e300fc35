#pragma once

#include <array>
#include <cstdint>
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

}  // namespace madbind
