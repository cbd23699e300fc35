#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <madbind/types.hpp>

namespace madbind::sim {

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
};

/// A change to a running fabric, as it was asked for: nothing in it has been checked. See sim::fabric for each.
struct fault {
  fault_kind kind{};
  std::string_view node{};
  std::uint8_t port = 0;
  std::optional<mgmt_class> only{};
  std::uint8_t which = 0;
  double probability = 0;
  duration time{};
  std::uint64_t value = 0;
  std::string_view rate{};
};

constexpr fault loss_of(double probability) noexcept {
  return {.kind = fault_kind::chance, .which = raw(mishap::loss), .probability = probability};
}

}  // namespace madbind::sim
