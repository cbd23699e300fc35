#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "transport/sim/fabric/context.hpp"
#include "transport/sim/fabric/fault.hpp"
#include "transport/sim/fabric/port_status.hpp"
#include "transport/sim/fabric/transit.hpp"

namespace madbind::sim {

/// A whole fabric: its hardware, the agents in it, and the clients at its ports. It does no I/O, reads no clock and
/// takes no lock. Unless a fault delays it, a packet and all that it causes has been delivered or dropped by the time
/// that send() returns.
class model {
public:
  model(topology layout, std::uint64_t seed);

  [[nodiscard]] inventory& hardware() noexcept { return shared_.hardware; }
  [[nodiscard]] const statistics& stats() const noexcept { return shared_.stats; }
  [[nodiscard]] inspect::snapshot snapshot() const;
  [[nodiscard]] result<std::vector<violation>> violations() const;
  /// Once this fails, so do violations() and readiness().
  [[nodiscard]] const result<void>& hook_soundness() const noexcept { return shared_.hooks.soundness(); }
  /// It asks the SMs, whose answers take time. So pass the `round` of the last result, or 0 at first.
  [[nodiscard]] result<sim::readiness> readiness(std::uint32_t round);
  /// The ports that a client at that node can open, the usual one first.
  [[nodiscard]] result<std::vector<port_status>> ports_at(std::string_view node_name) const;
  [[nodiscard]] result<std::vector<base::adapter>> adapters_of(std::string_view server) const;

  /// Call it before anything else that happens at a later time, and by next_deadline().
  void advance(time_point now) { transit_.advance(now); }
  [[nodiscard]] time_point next_deadline() const noexcept { return transit_.next_deadline(); }

  /// `watcher` sees each packet as it is sent.
  void watch(std::function<void(time_point, const packet&)> watcher) { transit_.watch(std::move(watcher)); }

  /// For what sends no trap. The rest goes through attach(), detach() and set_sm().
  [[nodiscard]] agent_table& agents() noexcept { return shared_.agents; }
  result<void> attach(client& joining, std::string_view node_name, std::uint8_t number, const opening& as,
                      std::int32_t process);
  void detach(client& leaving);
  result<void> set_sm(client& asking, bool is_sm);

  /// False if the agent is not the sender's.
  bool send(client& sender, agent_id agent, const address& to, const wire::mad& mad);

  /// It changes nothing if it fails.
  result<void> apply(const fault& wanted);
  /// It changes nothing if it fails.
  result<void> add(const topology& part, std::size_t most_nodes);
  /// For that node, or with no name for all that have none of their own. An empty hook takes it away.
  result<void> set_hook(std::string_view node_name, packet_hook hook);

  // For the living hosts.
  [[nodiscard]] host_register& hosts() noexcept { return shared_.hosts; }
  [[nodiscard]] time_point now() const noexcept { return shared_.now; }
  void set_standing(const port& end, host_standing standing);

  // For a raw host. Null takes its port back.
  void set_host(port& end, raw_host* host);
  void send_raw(port& origin, queue_pair own, const address& to, const wire::mad& mad);
  agent_verdict ask_agent(port& end, lid source, wire::mad& mad) {
    return transit_.arrivals().ask_agent(end, source, mad);
  }
  void change_sm_bit(port& end, bool is_sm);

private:
  context shared_;
  transit transit_{shared_};
  std::optional<inspect::snapshot> with_levels_;  ///< The saved fabric, if it has service levels.
};

}  // namespace madbind::sim
