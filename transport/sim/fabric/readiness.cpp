#include "transport/sim/fabric/readiness.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "transport/ib/routes.hpp"

namespace madbind::sim {
namespace {

/// The hardware's forwarding tables, for ib::routes_to.
struct live_tables {
  [[nodiscard]] ib::route_step cross(node_index a_switch, lid to) const {
    const node& here = nodes[a_switch];
    const std::uint8_t number = here.route_to(to);
    if (number == no_route || number >= here.ports.size()) return {ib::fate::no_route, {a_switch, 0}};
    const port& exit = here.ports[number];
    if (number != 0 && (exit.state() < usable || exit.peer->state() < usable))
      return {ib::fate::link_inactive, exit.place()};
    const port& entry = number == 0 ? exit : *exit.peer;
    if (!entry.is_end_port()) return {ib::fate::goes_on, exit.place(), entry.place()};
    return {ib::fate::arrives, exit.place(), entry.place()};
  }

  const node_list& nodes;
  port_state usable;  ///< The least state in which a link counts.
};

/// What an SM can reach from one port. Each check gives the first obstacle, or empty text.
class subnet {
public:
  subnet(const node_list& nodes, const port& sm)
      : tables_{nodes, port_state::active}, routes_{tables_, nodes.size()}, is_reached_(nodes.size()) {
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
      if (end->state() != port_state::active)
        return fmt::format("{} is {}", end->name(), detail::text_of(end->state()));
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
      return std::ranges::any_of(wire::view<group_masks>(std::span{block.second}), [&](wire::be16 mask) {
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
      const unsigned past_last = end->first_lid() + end->lid_count();
      owners_.resize(std::max<std::size_t>(owners_.size(), past_last));
      for (unsigned own = end->first_lid(); own < past_last; ++own) {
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
    const auto name = [this](port_ref place) { return tables_.nodes[place.node].ports[place.number].name(); };
    routes_.aim_at(to);
    for (const origin& from : origins_) {
      const ib::route_step& last = routes_.end_from(from.at->index);
      if (last.fate == ib::fate::arrives && last.entry != owner.place())
        return fmt::format("the route to LID {} ends at {}, which does not have it", raw(to), name(last.entry));
      if (last.fate == ib::fate::link_inactive)
        return fmt::format("the route to LID {} leaves by {}, whose link is not active", raw(to), name(last.exit));
      if (last.fate == ib::fate::loops)
        return fmt::format("the route to LID {} comes back to {}", raw(to), name({routes_.start_of_loop(), 0}));
      if (last.fate == ib::fate::no_route && ib::needs_route(!from.talks, owner.number == 0 && !owner.is_sm()))
        return fmt::format("{} has no route to LID {}, that of {}", name(last.exit), raw(to), owner.name());
    }
    return {};
  }

  live_tables tables_;
  ib::routes_to<live_tables> routes_;
  std::vector<bool> is_reached_;  ///< By node.
  std::vector<origin> origins_;
  std::vector<const port*> links_;
  std::vector<const port*> ends_;
  std::vector<const port*> owners_;  ///< By LID.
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

void check_for_loops(const node_list& nodes, std::span<const std::pair<const node*, lid>> changed, violation_log& log) {
  const live_tables tables{nodes, port_state::init};
  ib::routes_to routes{tables, nodes.size()};
  for (const auto& [start, to] : changed) {
    routes.aim_at(to);
    if (routes.end_from(start->index).fate != ib::fate::loops || routes.start_of_loop() != start->index) continue;
    log.note(violation_kind::routing_loop, "LID {} is routed to {}, and comes back after {} hops", raw(to),
             start->ports[routes.step_at(start->index).exit.number].name(), routes.trail().size());
  }
}

}  // namespace madbind::sim
