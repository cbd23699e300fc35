#pragma once

#include <boost/circular_buffer.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include <madbind/sim_report.hpp>

#include "transport/sim/fabric/agent_queues.hpp"
#include "transport/sim/fabric/agent_table.hpp"
#include "transport/sim/fabric/fault.hpp"
#include "transport/sim/fabric/forwarding.hpp"
#include "transport/sim/fabric/hardware.hpp"
#include "transport/sim/fabric/impairments.hpp"
#include "transport/sim/fabric/port_control.hpp"
#include "transport/sim/fabric/traps.hpp"
#include "transport/sim/topology/topology.hpp"

namespace madbind::sim {

/// A whole fabric: its hardware, the agents in it, and the clients at its ports. It does no I/O, reads no clock and
/// takes no lock. Unless a fault delays it, a packet and all that it causes has been delivered or dropped by the time
/// that send() returns.
class model {
public:
  model(topology layout, std::uint64_t seed);
  model(const model&) = delete;
  model& operator=(const model&) = delete;

  [[nodiscard]] const topology& layout() const noexcept { return layout_; }
  [[nodiscard]] const statistics& stats() const noexcept { return stats_; }
  [[nodiscard]] inspect::snapshot snapshot() const;

  /// Call it before anything else that happens at a later time, and by next_deadline().
  void advance(time_point now);
  [[nodiscard]] time_point next_deadline() const noexcept;

  /// `watcher` sees each packet as it is sent.
  void watch(std::function<void(time_point, const packet&)> watcher) { watcher_ = std::move(watcher); }

  /// The ports that a client at that node can open, `preferred` first.
  [[nodiscard]] std::vector<const port*> ports_at(port_ref preferred) const;
  /// Null unless there is such a port, and it is an end port.
  [[nodiscard]] port* end_port(port_ref at) noexcept;

  /// For all but the next three functions, which send traps.
  [[nodiscard]] agent_table& agents() noexcept { return agents_; }
  void detach(client& leaving);
  result<void> set_sm(client& asking, bool is_sm);

  /// False if the agent is not the sender's.
  bool send(client& sender, agent_id agent, const address& to, const wire::mad& mad);

  result<void> apply(const fault& wanted);

  /// Gives the port to a raw host, or with null takes it back. The next three functions are that host's.
  void set_host(port& end, raw_host* host);
  void send_raw(port& origin, queue_pair own, const address& to, const wire::mad& mad);
  /// A reply takes the place of the request.
  agent_verdict ask_agent(port& end, lid source, wire::mad& mad);
  void change_sm_bit(port& end, bool is_sm);

private:
  struct in_transit {
    port* at;
    packet traveller;
  };

  void drop(drop_cause cause) noexcept { ++stats_.drops[raw(cause)]; }
  void run();
  void carry(port& origin, packet& traveller);
  void carry_through_agents(port& origin, packet& traveller, duration queued);
  void relay(agent_queues::job&& next);
  void enqueue(agent_queues::job&& next);
  void finish(agent_queues::job&& done);
  void complete(const arrival& at, packet& traveller, duration queued);
  void act_on_consequences();
  void raise_trap(port& end, const wire::smp& trap);
  void send_trap(const trap_table::trap& trap);

  // In model_delivery.cpp.
  void arrive(port& entry, packet& traveller);
  void arrive_at_qp0(port& entry, packet& traveller);
  void serve_at_qp0(port& entry, packet& traveller);
  void arrive_at_host(port& end, packet& traveller);
  bool checks_m_key(port& end, const packet& traveller);
  void arrive_at_group(port& end, packet& traveller);
  void cross_router(port& entry, packet& traveller);
  std::optional<address> admit(port& end, packet& traveller, std::optional<pkey> qp_partition);
  bool hand_over(const port& end, queue_pair qp, const address& source, const wire::mad& mad);
  void answer(port& end, packet& request, mad_status status);

  // In model_faults.cpp.
  result<void> apply_to_packets(const fault& wanted);
  result<void> apply_to_agents(const fault& wanted);
  result<void> apply_to_link(const fault& wanted);
  result<void> apply_to_node(const fault& wanted);
  result<port*> port_of(const fault& wanted, bool needs_cable);
  void reset(node& target);
  void heal();

  topology layout_;
  std::vector<node> nodes_;
  agent_table agents_;
  statistics stats_;
  impairments impairments_;
  agent_queues agent_queues_;
  trap_table traps_;
  std::function<void(time_point, const packet&)> watcher_;
  consequences after_;

  time_point now_{};
  boost::circular_buffer_space_optimized<in_transit> departures_{{std::size_t{1} << 24, 16}};
  std::multimap<time_point, in_transit> delayed_;  ///< Equal times arrive in the order in which they left.
  duration packet_time_{};
  boost::unordered_flat_map<const port*, time_point> sending_until_;
};

}  // namespace madbind::sim
