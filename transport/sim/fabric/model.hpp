#pragma once

#include <boost/circular_buffer.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include <madbind/sim_report.hpp>

#include "transport/sim/fabric/agent_queues.hpp"
#include "transport/sim/fabric/agent_table.hpp"
#include "transport/sim/fabric/fault.hpp"
#include "transport/sim/fabric/forwarding.hpp"
#include "transport/sim/fabric/hardware.hpp"
#include "transport/sim/fabric/hook.hpp"
#include "transport/sim/fabric/impairments.hpp"
#include "transport/sim/fabric/lid_register.hpp"
#include "transport/sim/fabric/port_control.hpp"
#include "transport/sim/fabric/readiness.hpp"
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
  [[nodiscard]] std::vector<violation> violations() const;
  [[nodiscard]] const sim::readiness& readiness();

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

  /// Each changes nothing if it fails.
  result<void> apply(const fault& wanted);
  result<void> add(const topology& part, std::size_t most_nodes);
  /// For that node, or with no name for all that have none of their own. An empty hook takes it away.
  result<void> set_hook(std::string_view node_name, packet_hook hook);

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
    bool is_past_hook = false;
    duration delay{};  ///< Of a hook's answer.
  };

  void drop(drop_cause cause) noexcept { ++stats_.drops[raw(cause)]; }
  void run();
  void carry(port& origin, packet& traveller, bool is_past_hook = false, duration queued = {});
  void launch(port& origin, packet& traveller, bool by_qp0);
  void check_address(const port& origin, const packet& traveller);
  void hold(const in_transit& held, duration delay);
  void carry_through_agents(port& origin, packet& traveller, duration queued);
  void relay(agent_queues::job&& next);
  void enqueue(agent_queues& queues, agent_queues::job&& next);
  void finish(agent_queues::job&& done);
  void complete(const arrival& at, packet& traveller, duration queued);
  void act_on_consequences();
  void train_link(port& end);
  void raise_trap(port& end, const wire::smp& trap);
  void send_trap(const trap_table::trap& trap);

  // In model_delivery.cpp.
  void arrive(port& entry, packet& traveller, bool is_past_hook = false);
  void accept(port& entry, packet& traveller);
  void arrive_at_qp0(port& entry, packet& traveller);
  void serve_at_qp0(port& entry, packet& traveller);
  /// These two return nothing if no answer is due.
  std::optional<mad_status> serve_in_firmware(port& entry, wire::mad& mad);
  std::optional<mad_status> serve_in_agent(port& entry, packet& traveller);
  void arrive_at_host(port& end, packet& traveller);
  bool checks_m_key(port& end, const packet& traveller);
  void arrive_at_group(port& end, packet& traveller);
  void cross_router(port& entry, packet& traveller);
  std::optional<address> admit(port& end, packet& traveller, std::optional<pkey> qp_partition);
  bool hand_over(const port& end, queue_pair qp, const address& source, const wire::mad& mad);
  void answer(port& end, packet& request, mad_status status);

  // In model_hooks.cpp. Each returns whether the packet goes on now.
  bool passes_hook_arriving(port& entry, packet& traveller);
  bool passes_hook_leaving(port& origin, packet& traveller, duration& delay);
  bool call_hook(interception& seen);

  // In model_cabling.cpp.
  result<void> link(const fault& wanted);
  void join(port& one, port& other);
  void set_cable(port& end, const port* peer, link_rate own);
  result<void> swap_card(node& target, const fault& wanted);

  // In model_faults.cpp.
  result<void> apply_to_packets(const fault& wanted);
  result<void> apply_to_agents(const fault& wanted);
  result<void> apply_to_link(const fault& wanted);
  result<void> apply_to_node(const fault& wanted);
  result<void> pull_cables(node& target, bool pulled);
  result<void> set_route(node& target, const fault& wanted);
  result<void> force_trap(port& usual, const fault& wanted);
  enum class port_use : std::uint8_t { any, socket, cable };
  result<port*> port_of(std::string_view node_name, std::uint8_t number, port_use use);
  void set_cable_fault(port& end, const cable_fault& next);
  void reset(node& target);
  void heal();

  topology layout_;
  node_list nodes_;
  agent_table agents_;
  statistics stats_;
  impairments impairments_;
  agent_queues agent_queues_;
  agent_queues reply_buffers_;  ///< An adapter hands its host one reply at a time, as an agent serves one request.
  trap_table traps_;
  std::function<void(time_point, const packet&)> watcher_;
  consequences after_;
  violation_log log_;
  lid_register lids_{nodes_};
  std::optional<sim::readiness> readiness_;  ///< Kept until something changes.
  /// By node, and under null for the rest. Shared, so that a hook can replace itself.
  boost::unordered_flat_map<const node*, std::shared_ptr<const packet_hook>> hooks_;
  bool is_in_hook_ = false;

  time_point now_{};
  boost::circular_buffer_space_optimized<in_transit> departures_{{std::size_t{1} << 24, 16}};
  std::multimap<time_point, in_transit> delayed_;  ///< Equal times arrive in the order in which they left.
  duration packet_time_{};
  boost::unordered_flat_map<const port*, time_point> sending_until_;
};

}  // namespace madbind::sim
