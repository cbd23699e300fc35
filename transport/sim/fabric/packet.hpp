#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include <madbind/types.hpp>
#include <madbind/wire/mad.hpp>
#include <madbind/wire/smp.hpp>

namespace madbind::sim {

struct global_header {
  gid source;
  gid destination;
  std::uint32_t flow_label = 0;
  std::uint8_t traffic_class = 0;
  std::uint8_t hop_limit = 0;
};

/// A MAD on the wire, with what its LRH, GRH, BTH and DETH say.
struct packet {
  lid source{};
  lid destination{};
  queue_pair source_qp{};
  queue_pair destination_qp{};
  std::uint32_t qkey = 0;
  pkey partition = default_pkey;
  std::uint8_t service_level = 0;
  std::optional<global_header> grh{};
  wire::mad mad{};

  [[nodiscard]] bool is_smp() const noexcept { return destination_qp == queue_pair{0}; }
  [[nodiscard]] wire::smp& smp() noexcept { return wire::view<wire::smp>(wire::bytes_of(mad)); }
  [[nodiscard]] const wire::smp& smp() const noexcept { return wire::view<wire::smp>(wire::bytes_of(mad)); }
};

enum class drop_cause : std::uint8_t {
  loss,
  link_down,
  port_not_active,
  no_route,
  routing_loop,
  wrong_destination,
  bad_directed_route,
  wrong_partition,
  wrong_qkey,
  malformed,
  unclaimed,
  client_overrun,
};

inline constexpr std::array<std::string_view, 12> drop_cause_names{
    "loss",         "link_down",         "port_not_active",    "no_route",
    "routing_loop", "wrong_destination", "bad_directed_route", "wrong_partition",
    "wrong_qkey",   "malformed",         "unclaimed",          "client_overrun"};

struct statistics {
  std::uint64_t packets = 0;
  std::uint64_t smps = 0;
  std::array<std::uint64_t, drop_cause_names.size()> drops{};

  [[nodiscard]] std::uint64_t dropped(drop_cause cause) const noexcept { return drops[raw(cause)]; }
};

}  // namespace madbind::sim
