#pragma once

#include <cstdint>

#include <madbind/wire/mad.hpp>

namespace madbind::wire {

/// The global route header. RoCE over IPv6 has the same 40 bytes.
struct grh {
  static constexpr unsigned ip_version = 6;
  static constexpr std::uint8_t transport_follows = 0x1b;

  be32 version_class_flow;  ///< 4, 8 and 20 bits.
  be16 payload_size;
  std::uint8_t next_header;
  std::uint8_t hop_limit;
  wire::gid source;
  wire::gid destination;

  [[nodiscard]] unsigned version() const noexcept { return version_class_flow >> 28U; }
  [[nodiscard]] std::uint8_t traffic_class() const noexcept {
    return static_cast<std::uint8_t>(version_class_flow >> 20U);
  }
  [[nodiscard]] std::uint32_t flow_label() const noexcept { return version_class_flow & 0xfffffU; }

  static constexpr std::uint32_t first_word(std::uint8_t traffic_class, std::uint32_t flow_label) noexcept {
    return ip_version << 28U | std::uint32_t{traffic_class} << 20U | (flow_label & 0xfffffU);
  }
};

static_assert(sizeof(grh) == 40);

}  // namespace madbind::wire
