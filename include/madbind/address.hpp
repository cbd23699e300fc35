#pragma once

#include <cstdint>
#include <optional>

#include <madbind/types.hpp>

namespace madbind {

/// What goes into a packet's GRH, or came out of one.
struct global_route {
  madbind::gid gid{};  ///< The peer's.
  std::uint32_t flow_label = 0;
  std::uint8_t traffic_class = 0;
  std::uint8_t hop_limit = 64;
  std::uint8_t local_gid_index = 0;

  friend constexpr bool operator==(const global_route&, const global_route&) = default;
};

/// Where a message goes or came from. The source of a request is also the address of its reply.
struct address {
  madbind::lid lid{};
  queue_pair qp{1};  ///< Ignored for SMPs, which always use QP0.
  std::uint32_t qkey = general_services_qkey;
  std::uint16_t pkey_index = 0;  ///< In the local port's P_Key table.
  std::uint8_t service_level = 0;
  std::uint8_t path_bits = 0;  ///< Which of the local port's LIDs is used.
  std::optional<global_route> grh{};

  friend constexpr bool operator==(const address&, const address&) = default;
};

/// The address of an SMP that follows the route written in it: see message::set_route.
inline constexpr address directed{.lid = permissive_lid, .qp = queue_pair{0}, .qkey = 0};

}  // namespace madbind
