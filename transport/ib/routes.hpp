// Follows unicast routes, through a snapshot or through the simulator's live tables.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <madbind/inspect/snapshot.hpp>

namespace madbind::ib {

inline constexpr std::uint16_t last_unicast_lid = raw(first_multicast_lid) - 1;

enum class fate : std::uint8_t { goes_on, arrives, no_route, link_down, link_inactive, wrong_port, loops, unknown };

/// What comes of leaving by one port.
struct route_step {
  ib::fate fate;
  inspect::port_ref exit;
  inspect::port_ref entry{};  ///< Where it gets to, if anywhere.
};

/// The routes from every switch to one LID. They join up, so each switch is looked at once.
/// `Tables` has `route_step cross(node_index a_switch, lid to) const`.
template <class Tables>
class routes_to {
public:
  using node_index = inspect::node_index;

  routes_to(const Tables& tables, std::size_t nodes) : tables_{tables}, known_(nodes) {}

  void aim_at(lid to) noexcept {
    to_ = to;
    ++round_;
  }

  /// The last step of the route from that switch. In a loop, it is the exit of the loop's first node.
  const route_step& end_from(node_index start) {
    trail_.clear();
    node_index at = start;
    for (; known_[at].round != round_; at = known_[at].next.entry.node) {
      const route_step next = tables_.cross(at, to_);
      known_[at] = {round_, next, next};
      trail_.push_back(at);
      if (next.fate != fate::goes_on) break;
    }
    route_step last = known_[at].last;
    if (last.fate == fate::goes_on) {
      last = known_[*std::min_element(std::ranges::find(trail_, at), trail_.end())].next;
      last.fate = fate::loops;
    }
    for (const node_index passed : trail_) known_[passed].last = last;
    return known_[start].last;
  }

  /// The switches that the latest end_from() has been the first to pass, in order.
  [[nodiscard]] std::span<const node_index> trail() const noexcept { return trail_; }
  /// For a switch on a route whose end has been asked for.
  [[nodiscard]] const route_step& step_at(node_index index) const noexcept { return known_[index].next; }
  /// The switch to which the trail comes back, if it has just found a loop.
  [[nodiscard]] node_index start_of_loop() const noexcept { return step_at(trail_.back()).entry.node; }

private:
  struct entry {
    std::uint32_t round = 0;
    route_step next{};
    route_step last{};  ///< It `goes_on` while its route is being followed.
  };

  const Tables& tables_;
  lid to_{};
  std::uint32_t round_ = 0;
  std::vector<entry> known_;
  std::vector<node_index> trail_;
};

}  // namespace madbind::ib
