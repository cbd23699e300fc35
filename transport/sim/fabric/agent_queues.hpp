// The time that devices take over SMPs, and the queues that this causes.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include <madbind/sim_report.hpp>

#include "transport/sim/fabric/forwarding.hpp"
#include "transport/sim/fabric/hardware.hpp"

namespace madbind::sim {

/// How long an agent takes over each kind of request.
class service_times {
public:
  /// A kind that has an attribute has a class, and that of SMPs is mgmt_class::subnet.
  void set(const request_kind& kind, duration each);
  [[nodiscard]] std::optional<duration> of(const wire::mad_header& request) const noexcept;

private:
  std::vector<std::pair<request_kind, duration>> narrowest_first_;
};

/// A node's agent works on one SMP or PerfMgt request at a time, in the order of their arrival. Only SMPs can overrun
/// it, since the others have flow control.
class agent_queues {
public:
  /// What a node leaves unset comes from the fabric's.
  struct timing {
    service_times service{};
    std::optional<duration> relay{};       ///< For a directed-route SMP that the node only passes on.
    std::optional<std::uint64_t> depth{};  ///< Those that wait, beside the one that is being worked on.
  };

  /// An SMP that needs the time of some agents. Its way has been worked out already.
  struct job {
    arrival end;
    packet traveller;
    std::vector<port*> relays{};  ///< Where it has yet to enter a switch, last first. Empty at the end of its way.
    bool is_relayed = false;

    [[nodiscard]] port& entry() const noexcept { return is_relayed ? *relays.back() : *end.entry; }
  };

  /// The settings of that node, or with null the fabric's.
  timing& timing_of(const node* which);
  /// What is queued stays so.
  void clear_timings() noexcept;

  /// Whether any node may take time to relay an SMP.
  [[nodiscard]] bool relays_slowly() const noexcept { return relays_slowly_; }
  void note_slow_relay() noexcept { relays_slowly_ = true; }
  /// Whether the node would make that packet wait.
  [[nodiscard]] bool delays(const node& agent, const packet& traveller, bool relaying) const noexcept {
    return in_use_ && (time_for(agent, traveller, relaying) != duration{} || (!relaying && holds_any(agent)));
  }

  /// False if the agent has no room for it.
  bool enter(job&& next, time_point now);
  [[nodiscard]] std::size_t size() const noexcept { return jobs_.size(); }
  [[nodiscard]] time_point next_deadline() const noexcept { return jobs_.empty() ? never : jobs_.begin()->first; }
  /// The job that is done at next_deadline().
  job take_next();
  /// Returns how many the node had.
  std::size_t discard(const node& agent);

private:
  struct agent_state {
    timing own;
    std::uint64_t held = 0;
    std::uint64_t smps_held = 0;
    time_point busy_until{};
  };

  [[nodiscard]] duration time_for(const node& agent, const packet& traveller, bool relaying) const noexcept;
  [[nodiscard]] bool holds_any(const node& agent) const noexcept;

  timing usual_;
  boost::unordered_flat_map<const node*, agent_state> agents_;
  std::multimap<time_point, job> jobs_;
  bool in_use_ = false;
  bool relays_slowly_ = false;
};

}  // namespace madbind::sim
