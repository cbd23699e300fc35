#pragma once

#include <boost/circular_buffer.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <optional>

#include <madbind/sim_report.hpp>

#include "transport/sim/fabric/agent_queues.hpp"
#include "transport/sim/fabric/agent_table.hpp"
#include "transport/sim/fabric/hooks.hpp"
#include "transport/sim/fabric/host_register.hpp"
#include "transport/sim/fabric/impairments.hpp"
#include "transport/sim/fabric/inventory.hpp"
#include "transport/sim/fabric/lid_register.hpp"
#include "transport/sim/fabric/port_control.hpp"
#include "transport/sim/fabric/readiness.hpp"
#include "transport/sim/fabric/traps.hpp"

namespace madbind::sim {

struct in_transit {
  port* at;
  packet traveller;
  bool is_past_hook = false;
  duration delay{};  ///< Of a hook's answer.
};

/// A MAD as it leaves that port.
packet make_packet(const port& origin, const address& to, const wire::mad& mad, bool smp);

/// The state of a running fabric, which the parts of the model share.
struct context {
  context(topology& layout, std::uint64_t seed) : hardware{layout}, impairments{seed} {}
  context(const context&) = delete;
  context& operator=(const context&) = delete;

  void drop(drop_cause cause) noexcept { ++stats.drops[raw(cause)]; }
  void raise_trap(port& end, const wire::smp& trap);
  void send_trap(const trap_table::trap& trap);
  void train_link(port& end);
  /// Empties `after`, which may add to `departures`.
  void act_on_consequences();

  inventory hardware;
  agent_table agents;
  statistics stats;
  sim::impairments impairments;
  agent_queues smp_queues;
  agent_queues reply_buffers;  ///< An adapter hands its host one reply at a time, as an agent serves one request.
  duration packet_time{};
  boost::unordered_flat_map<const port*, time_point> sending_until;
  trap_table traps;
  hook_table hooks;
  host_register hosts;
  consequences after;
  violation_log log;
  lid_register lids{hardware.nodes};
  std::optional<hardware_verdict> readiness;  ///< Kept until something changes.
  sim::roll_call roll_call;
  bool is_unmanaged = true;  ///< No SM has run since the fabric was opened or brought up.

  time_point now{};
  boost::circular_buffer_space_optimized<in_transit> departures{{std::size_t{1} << 24, 16}};
};

}  // namespace madbind::sim
