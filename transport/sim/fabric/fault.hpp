#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

#include <madbind/sim_report.hpp>
#include <madbind/types.hpp>

namespace madbind::sim {

inline constexpr duration longest_delay = std::chrono::hours{1};

enum class mishap : std::uint8_t { loss, duplication, reordering, corruption, undetected_corruption };

enum class fault_kind : std::uint8_t {
  chance,  ///< Of the mishap `which`.
  delay,
  packet_time,
  unlink,
  relink,
  degrade,
  counter,  ///< The port_counter `which`.
  silence,
  resume,
  reset,
  heal,
  bring_up,
  service_time,
  relay_time,
  smp_queue,
  unlink_node,
  relink_node,
  link,
  swap_card,  ///< The new GUID is the `value`.
  capacities,
  route,  ///< The LID is the `value`.
  trap,   ///< Its number is the `value`.
  check_loops,
  reply_buffer,  ///< Its depth is the `value`.
};

/// Which packets a fault is for, at its place.
struct selection {
  std::optional<mgmt_class> of{};
  std::optional<attribute> about{};
  std::optional<method> asking{};
  std::uint32_t skip = 0;
  std::uint32_t count = 0;  ///< Zero for no end.

  friend bool operator==(const selection&, const selection&) = default;
};

/// A change to a running fabric, as it was asked for: nothing in it has been checked. See sim::fabric for each.
struct fault {
  fault_kind kind{};
  std::string_view node{};
  std::uint8_t port = 0;
  selection only{};
  std::uint8_t which = 0;
  double probability = 0;
  duration time{};
  std::uint64_t value = 0;
  std::string_view rate{};
  std::string_view other_node{};
  std::uint8_t other_port = 0;
  sim::capacities capacities{};
};

constexpr fault loss_of(double probability) noexcept {
  return {.kind = fault_kind::chance, .which = raw(mishap::loss), .probability = probability};
}

constexpr fault loop_checks(bool on) noexcept { return {.kind = fault_kind::check_loops, .value = on ? 1U : 0U}; }

}  // namespace madbind::sim
