// Mellanox's own attribute, and the only place where FDR10 shows.
#pragma once

#include <cstdint>

#include <madbind/wire/mad.hpp>

namespace madbind::ib {

inline constexpr attribute extended_port_info{0xff90};

struct extended_port_data {
  static constexpr std::uint32_t fdr10 = 1;

  wire::be32 state_change_enable;
  wire::be32 speed_supported;
  wire::be32 speed_enabled;
  wire::be32 speed_active;
};

}  // namespace madbind::ib
