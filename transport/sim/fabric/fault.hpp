// Changes to a running fabric, as they were asked for: nothing in them has been checked. sim::fabric describes each.
// A new one needs a struct and a place in the variant here, and an apply() in faults.cpp.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <variant>
#include <vector>

#include <madbind/sim_report.hpp>
#include <madbind/types.hpp>

namespace madbind::sim {

inline constexpr duration longest_delay = std::chrono::hours{1};

enum class packet_fault : std::uint8_t { loss, duplication, reordering, corruption, undetected_corruption };

namespace faults {

using node_name = std::string_view;

struct chance {
  packet_fault effect;
  double probability;
  scope where{};
};
struct delay {
  duration time;
  scope where{};
};
struct packet_time {
  duration each;
};
struct service_time {
  duration each;
  node_name node{};
  request_kind only{};
};
struct relay_time {
  duration each;
  node_name node{};
};
struct smp_queue {
  std::uint32_t depth;
  node_name node{};
};
struct reply_buffer {
  duration each;
  std::uint32_t depth;
  node_name node{};
};
struct pull_cable {
  node_name node;
  std::uint8_t port;
  bool pulled = true;
};
struct pull_cables {
  node_name node;
  bool pulled = true;
};
struct degrade {
  node_name node;
  std::uint8_t port;
  std::string_view rate;
};
struct link {
  node_name node;
  std::uint8_t port;
  node_name other_node;
  std::uint8_t other_port;
};
struct set_counter {
  node_name node;
  std::uint8_t port;
  port_counter which;
  std::uint64_t value;
};
struct silence {
  node_name node;
  bool silent = true;
};
struct reset {
  node_name node;
};
struct swap_card {
  node_name node;
  guid node_guid;
};
struct set_capacities {
  node_name node;
  capacities changes;
};
struct set_route {
  node_name node;
  lid destination;
  std::uint8_t port;
};
struct raise_trap {
  node_name node;
  std::uint16_t number;
  std::uint8_t port = 0;
  std::vector<std::byte> details{};
};
struct rename {
  node_name node;
  std::string_view description;
};
struct hide_extended_speeds {
  node_name node;
  bool hides = true;
};
struct start_job {
  std::uint32_t peers;
};
struct bring_up {
  node_name sm_node{};
};
struct check_loops {
  bool on = true;
};
struct heal {};

}  // namespace faults

using fault =
    std::variant<faults::chance, faults::delay, faults::packet_time, faults::service_time, faults::relay_time,
                 faults::smp_queue, faults::reply_buffer, faults::pull_cable, faults::pull_cables, faults::degrade,
                 faults::link, faults::set_counter, faults::silence, faults::reset, faults::swap_card,
                 faults::set_capacities, faults::set_route, faults::raise_trap, faults::bring_up, faults::check_loops,
                 faults::heal, faults::rename, faults::hide_extended_speeds, faults::start_job>;

struct context;

/// Throws `failure`, having changed nothing, if that cannot be done.
void apply_fault(const fault& wanted, context& fabric);

}  // namespace madbind::sim
