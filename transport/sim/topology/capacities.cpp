#include "transport/sim/topology/capacities.hpp"

#include <fmt/core.h>

#include <bit>

#include "transport/ib/link_rate.hpp"

namespace madbind::sim {

std::uint8_t lanes_code(unsigned data_lanes) noexcept {
  return static_cast<std::uint8_t>(std::bit_width(data_lanes - 1) + 1);
}

result<capacities> changed(capacities old, const capacities& changes) {
  for (const capacity_field& field : capacity_fields) {
    if (changes.*field.value != 0) old.*field.value = changes.*field.value;
  }
  const auto refuse = [](std::string_view rule, unsigned given) {
    return error{errc::invalid_argument, fmt::format("{}, not {}", rule, given)};
  };
  if (old.data_lanes == 0 || ib::data_lanes_in(lanes_code(old.data_lanes)) != old.data_lanes)
    return refuse("a port has 1, 2, 4, 8 or 15 data lanes", old.data_lanes);
  if (!mtu_of(old.mtu)) return refuse("an MTU is 256, 512, 1024, 2048 or 4096", old.mtu);
  if (old.pkeys > most_pkeys) return refuse("a simulated port holds up to 128 P_Keys", old.pkeys);
  if (old.linear_table > usual_capacities.linear_table)
    return refuse("a linear table has up to 49152 entries", old.linear_table);
  if (old.multicast_table > usual_capacities.multicast_table)
    return refuse("a multicast table has up to 16383 entries", old.multicast_table);
  return old;
}

}  // namespace madbind::sim
