#include "transport/sim/fabric/readiness.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "transport/sim/fabric/port_control.hpp"

namespace madbind::sim {
namespace {

/// Null if the switch has no route.
const port* exit_for(const node& here, lid to) noexcept {
  const std::uint8_t number = here.route_to(to);
  return number == no_route || number >= here.ports.size() ? nullptr : &here.ports[number];
}

bool leads_to_switch(const port* exit) noexcept {
  return exit != nullptr && exit->peer != nullptr && exit->is_up() && exit->peer->node->is_switch();
}

/// What an SM can reach from one port. Each check gives the first obstacle, or empty text.
class subnet {
public:
  subnet(const node_list& nodes, const port& sm) : is_reached_(nodes.size()), states_(nodes.size()) {
    add(sm);
    if (!sm.node->is_switch()) follow(sm);
    // NOLINTNEXTLINE(modernize-loop-convert): it grows on the way.
    for (std::size_t next = 0; next < origins_.size(); ++next) {
      for (const port& exit : origins_[next].at->ports) origins_[next].talks |= follow(exit);
    }
  }

  [[nodiscard]] bool has(const port& end) const { return std::ranges::count(ends_, &end) != 0; }

  [[nodiscard]] std::string check() {
    for (const port* end : links_) {
      if (end->state() != port_state::active) return fmt::format("{} is {}", end->name(), state_name(end->state()));
    }
    std::string obstacle = check_lids();
    if (obstacle.empty()) obstacle = check_sm_lids();
    for (std::size_t to = 1; obstacle.empty() && to < owners_.size(); ++to) {
      if (owners_[to] != nullptr) obstacle = check_routes(static_cast<lid>(to));
    }
    return obstacle;
  }

  [[nodiscard]] bool has_leftovers() const {
    return std::ranges::any_of(origins_, [](const origin& next) { return leads_into_down_link(*next.at); });
  }

private:
  struct origin {
    const node* at;
    bool talks;  ///< It has hosts, or is an SM.
  };

  enum class verdict : std::uint8_t { on_the_way, arrives, has_no_route };

  /// What is known of the route from one switch to one LID.
  struct route_state {
    lid to{};
    subnet::verdict verdict{};
    const node* last = nullptr;
  };

  static bool leads_into_down_link(const node& here) {
    std::bitset<256> down;
    for (const port& exit : here.ports) down[exit.number] = !exit.is_up() && exit.number != no_route;
    const std::size_t size = std::min<std::size_t>(here.linear_table.size(), here.switch_info.linear_top + 1U);
    if (std::ranges::any_of(std::span{here.linear_table}.first(size).subspan(std::min<std::size_t>(size, 1)),
                            [&down](std::uint8_t exit) { return down[exit]; }))
      return true;
    const auto first = here.tables.lower_bound(table_key(smp_attribute::multicast_forwarding_table, 0, 0));
    const auto last = here.tables.upper_bound(table_key(smp_attribute::multicast_forwarding_table, 255, 0));
    return std::any_of(first, last, [&down](const auto& block) {
      const std::size_t position = block.first >> 32 & 0xffU;
      return std::ranges::any_of(wire::view<std::array<wire::be16, 32>>(std::span{block.second}), [&](wire::be16 mask) {
        return (std::bitset<256>{mask.value()} << (position * 16) & down).any();
      });
    });
  }

  void add(const port& entry) {
    const node& owner = *entry.node;
    if (!owner.is_switch()) {
      if (ends_.empty() || ends_.front() != &entry) ends_.push_back(&entry);
    } else if (!is_reached_[owner.index]) {
      is_reached_[owner.index] = true;
      ends_.push_back(owner.ports.data());
      links_.push_back(owner.ports.data());
      origins_.push_back({&owner, owner.ports[0].is_sm()});
    }
  }

  /// Whether it leads to a host.
  bool follow(const port& exit) {
    if (exit.peer == nullptr || !exit.is_up() || exit.peer->node->silent) return false;
    links_.insert(links_.end(), {&exit, exit.peer});
    add(*exit.peer);
    return !exit.peer->node->is_switch();
  }

  std::string check_lids() {
    for (const port* end : ends_) {
      if (!is_unicast(end->lid())) return end->name() + " has no LID";
      const unsigned first = unsigned{end->info.lid} >> end->lmc() << end->lmc();
      const unsigned count = 1U << end->lmc();
      owners_.resize(std::max<std::size_t>(owners_.size(), first + count));
      for (unsigned own = first; own < first + count; ++own) {
        if (const port* other = std::exchange(owners_[own], end))
          return fmt::format("{} and {} both have LID {}", other->name(), end->name(), own);
      }
    }
    return {};
  }

  /// A standby has not taken over until the hosts know of it.
  [[nodiscard]] std::string check_sm_lids() const {
    if (std::ranges::none_of(ends_, &port::is_sm)) return {};
    for (const port* end : ends_) {
      const std::uint16_t sm = end->info.sm_lid;
      if (end->node->is_switch() || (sm < owners_.size() && owners_[sm] != nullptr && owners_[sm]->is_sm())) continue;
      return fmt::format("{} takes the SM to be at LID {}, where there is none", end->name(), sm);
    }
    return {};
  }

  std::string check_routes(lid to) {
    const port& owner = *owners_[raw(to)];
    for (const origin& from : origins_) {
      if (std::string obstacle = follow_route(*from.at, to); !obstacle.empty()) return obstacle;
      const route_state& end = states_[from.at->index];
      // Up/down routing leaves some switches with no way to each other, and they have nothing to say to each other.
      if (end.verdict == verdict::has_no_route && (from.talks || owner.number != 0 || owner.is_sm()))
        return fmt::format("{} has no route to LID {}, that of {}", end.last->name(), raw(to), owner.name());
    }
    return {};
  }

  // Routes join up, so each switch is looked at once for each LID.
  std::string follow_route(const node& start, lid to) {
    trail_.clear();
    const node* at = &start;
    for (; states_[at->index].to != to; at = exit_for(*at, to)->peer->node) {
      const port* exit = exit_for(*at, to);
      states_[at->index] = {to, exit == nullptr ? verdict::has_no_route : verdict::arrives, at};
      if (exit == nullptr) break;
      if (exit->number != 0 && (exit->state() != port_state::active || exit->peer->state() != port_state::active))
        return fmt::format("the route to LID {} leaves by {}, whose link is not active", raw(to), exit->name());
      if (!leads_to_switch(exit)) {
        const port& end = exit->number == 0 ? *exit : *exit->peer;
        if (&end == owners_[raw(to)]) break;
        return fmt::format("the route to LID {} ends at {}, which does not have it", raw(to), end.name());
      }
      states_[at->index].verdict = verdict::on_the_way;
      trail_.push_back(at->index);
    }
    const route_state end = states_[at->index];
    if (end.verdict == verdict::on_the_way)
      return fmt::format("the route to LID {} comes back to {}", raw(to), at->name());
    for (const node_index passed : trail_) states_[passed] = end;
    return {};
  }

  std::vector<bool> is_reached_;  ///< By node, as is the next.
  std::vector<route_state> states_;
  std::vector<origin> origins_;
  std::vector<const port*> links_;
  std::vector<const port*> ends_;
  std::vector<const port*> owners_;  ///< By LID.
  std::vector<node_index> trail_;
};

}  // namespace

readiness assess(const node_list& nodes, const port& vantage) {
  std::vector<const port*> roots;
  for (const node& owner : nodes) {
    for (const port& end : owner.ports) {
      if (end.is_sm()) roots.push_back(&end);
    }
  }
  const bool has_sm = !roots.empty();
  if (!has_sm) roots.push_back(&vantage);
  const port& first = *roots.front();
  std::erase_if(roots, [](const port* end) { return !end->is_up() || end->node->silent; });
  if (roots.empty()) return {first.name() + (first.node->silent ? " is hung" : " has no link")};

  readiness found;
  while (!roots.empty()) {
    subnet reached{nodes, *roots.front()};
    if (std::string obstacle = reached.check(); !obstacle.empty())
      return {has_sm ? std::move(obstacle) : obstacle + ", and no SM is running"};
    found.has_leftovers = found.has_leftovers || (has_sm && reached.has_leftovers());
    std::erase_if(roots, [&reached](const port* end) { return reached.has(*end); });
  }
  return found;
}

void check_for_loop(const node& start, lid to, std::size_t most_hops, violation_log& log) {
  const port* const first = exit_for(start, to);
  const port* exit = first;
  for (std::size_t hops = 1; hops <= most_hops && leads_to_switch(exit); ++hops) {
    if (exit->peer->node == &start) {
      return log.note(violation_kind::routing_loop, "LID {} is routed to {}, and comes back after {} hops", raw(to),
                      first->name(), hops);
    }
    exit = exit_for(*exit->peer->node, to);
  }
}

}  // namespace madbind::sim
