#pragma once

#include <boost/circular_buffer.hpp>
#include <cstdint>
#include <random>
#include <vector>

#include <madbind/port.hpp>

#include "transport/sim/fabric/agent_table.hpp"
#include "transport/sim/fabric/hardware.hpp"
#include "transport/sim/fabric/packet.hpp"
#include "transport/sim/fabric/port_control.hpp"
#include "transport/sim/topology/topology.hpp"

namespace madbind::sim {

/// A whole fabric: its hardware, the agents in it, and the clients at its ports. It does no I/O and takes no lock.
/// A packet, and all that it causes, has been delivered or dropped by the time that send() returns.
class model {
public:
  model(topology layout, std::uint64_t seed);
  model(const model&) = delete;
  model& operator=(const model&) = delete;

  [[nodiscard]] const topology& layout() const noexcept { return layout_; }
  [[nodiscard]] const statistics& stats() const noexcept { return stats_; }

  /// The ports that a client at that node can open, `preferred` first.
  [[nodiscard]] std::vector<port_info> ports_at(port_ref preferred) const;
  /// Null unless there is such a port, and it is an end port.
  [[nodiscard]] port* end_port(port_ref at) noexcept;
  [[nodiscard]] static port_info describe(const port& end);

  void attach(client& joining, port& end) { agents_.attach(joining, end); }
  void detach(client& leaving, port& end);
  result<agent_id> register_agent(client& owner, port& end, const agent_spec& spec) {
    return agents_.add(owner, end, spec);
  }
  void unregister_agent(const client& owner, agent_id id) { agents_.remove(owner, id); }
  result<void> set_sm(client& asking, port& end, bool is_sm);

  /// False if the agent is not the sender's.
  bool send(const client& sender, agent_id agent, const address& to, const wire::mad& mad);

  /// From 0 to 1.
  result<void> set_loss(double probability);

private:
  struct departure {
    port* origin;
    packet traveller;
  };

  void drop(drop_cause cause) noexcept { ++stats_.drops[raw(cause)]; }
  void run();
  void carry(port& origin, packet& traveller);
  void arrive(port& entry, packet& traveller);
  void hand_to_client(port& end, packet& traveller);
  void answer(port& end, packet& request, mad_status status);
  void act_on_consequences();
  void change_sm_bit(port& end, bool is_sm);
  void send_trap(port& end, const wire::smp& trap);

  topology layout_;
  std::vector<node> nodes_;
  agent_table agents_;
  statistics stats_;
  std::mt19937_64 random_;
  double loss_ = 0;
  std::uint32_t last_trap_tid_ = 0;
  boost::circular_buffer_space_optimized<departure> departures_{{std::size_t{1} << 24, 16}};
  consequences after_;
};

}  // namespace madbind::sim
