#pragma once

#include <functional>
#include <map>
#include <utility>

#include "transport/sim/fabric/context.hpp"
#include "transport/sim/fabric/delivery.hpp"

namespace madbind::sim {

/// Takes packets from the port that sends them to the node that they are for, and keeps those that take time.
class transit {
public:
  explicit transit(context& shared) noexcept : shared_{shared} {}

  /// `watcher` sees each packet as it is sent.
  void watch(std::function<void(time_point, const packet&)> watcher) { watcher_ = std::move(watcher); }

  /// For a host's packet, which leaves by QP0 or by another.
  void launch(port& origin, packet& traveller, bool by_qp0);
  void carry(port& origin, packet& traveller, bool is_past_hook = false, duration queued = {});
  /// Carries the departures, and all that they cause.
  void run();

  void hold(const in_transit& held, duration delay);
  void enqueue(agent_queues& queues, agent_queues::job&& next);
  void advance(time_point now);
  [[nodiscard]] time_point next_deadline() const noexcept;

  [[nodiscard]] delivery& arrivals() noexcept { return delivery_; }

private:
  void check_address(const port& origin, const packet& traveller);
  bool passes_hook(port& origin, packet& traveller, duration& delay);
  void carry_through_agents(port& origin, packet& traveller, duration queued);
  void relay(agent_queues::job&& next);
  void finish(agent_queues::job&& done);
  void complete(const arrival& at, packet& traveller, duration queued);

  context& shared_;
  delivery delivery_{shared_, *this};
  std::function<void(time_point, const packet&)> watcher_;
  std::multimap<time_point, in_transit> delayed_;  ///< Equal times arrive in the order in which they left.
};

}  // namespace madbind::sim
