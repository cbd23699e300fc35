#include "transport/sim/fabric/readiness.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "transport/ib/audit/audit.hpp"
#include "transport/ib/routes.hpp"
#include "transport/sim/fabric/snapshots.hpp"

namespace madbind::sim {
namespace {

/// The hardware's forwarding tables, for ib::routes_to. A link counts as soon as it is up.
struct live_tables {
  [[nodiscard]] ib::route_step cross(node_index a_switch, lid to) const {
    const node& here = nodes[a_switch];
    const std::uint8_t number = here.route_to(to);
    if (number == no_route || number >= here.ports.size()) return {ib::fate::no_route, {a_switch, 0}};
    const port& exit = here.ports[number];
    if (!exit.is_up()) return {ib::fate::link_down, exit.place()};
    const port& entry = number == 0 ? exit : *exit.peer;
    return {entry.is_end_port() ? ib::fate::arrives : ib::fate::goes_on, exit.place(), entry.place()};
  }

  const node_list& nodes;
};

bool leads_into_down_link(const node& here) {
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

/// The ports that an SM can reach from that one: both ends of each link, and each switch's own.
std::vector<const port*> ports_around(const node_list& nodes, const port& root) {
  std::vector<const port*> ports;
  std::vector<const port*> exits{&root};
  std::vector<bool> is_reached(nodes.size());
  const auto enter = [&](const port& entry) {
    if (!entry.node->is_switch()) return ports.push_back(&entry);
    if (is_reached[entry.node->index]) return;
    is_reached[entry.node->index] = true;
    ports.push_back(entry.node->ports.data());
    for (const port& exit : entry.node->ports) exits.push_back(&exit);
  };
  if (root.number == 0) enter(root);
  for (const port& plane : root.node->ports) {
    if (&plane != &root && plane.is_plane_of(root)) exits.push_back(&plane);
  }
  // NOLINTNEXTLINE(modernize-loop-convert): it grows on the way.
  for (std::size_t next = 0; next < exits.size(); ++next) {
    const port& exit = *exits[next];
    if (exit.peer == nullptr || !exit.is_up() || exit.peer->node->silent) continue;
    ports.push_back(&exit);
    enter(*exit.peer);
  }
  if (ports.empty()) ports.push_back(&root);
  return ports;
}

/// Its SM has died, and no other has taken the port over.
bool is_orphaned(const port& end) noexcept {
  return end.sm_has_died && (end.owns(end.sm_lid()) || end.sm_lid() == lid{});
}

/// A host among those that has yet to join. Null if there is none, or if any has failed to, which an audit explains.
const port* host_at_work(const host_register& hosts, std::span<const port* const> ports) {
  const port* found = nullptr;
  for (const port* end : ports) {
    const host_standing* const host = hosts.at(*end);
    if (host == nullptr || !hosts.is_awaited(*host)) continue;
    if (hosts.has_failed(*host)) return nullptr;
    if (found == nullptr) found = end;
  }
  return found;
}

std::string judge_subnet(const node_list& nodes, const host_register& hosts, std::span<const port* const> ports) {
  // While an SM or the hosts are at work this is the answer, and spares a snapshot.
  const auto waiting = std::ranges::find_if(ports, [](const port* end) { return end->state() != port_state::active; });
  if (waiting != ports.end()) return fmt::format("{} is {}", (*waiting)->name(), detail::text_of((*waiting)->state()));
  if (const port* const host = host_at_work(hosts, ports)) return host->name() + " has yet to join its groups";
  inspect::snapshot subnet = snapshot_of(nodes, ports, inspect::depth::routes);
  add_members(nodes, hosts, subnet);
  std::vector<inspect::finding> found;
  audit_traffic(inspect::forwarding{subnet}, inspect::cut_off_parts::do_not_count, found);
  return found.empty() ? std::string{} : found.front().text;
}

}  // namespace

hardware_verdict judge_hardware(const node_list& nodes, const host_register& hosts, const port& vantage) {
  std::vector<const port*> roots;
  for (const node& owner : nodes) {
    for (const port& end : owner.ports) {
      // They are taken from the back, and a running SM speaks for its subnet before a dead one.
      if (end.is_sm() || is_orphaned(end)) roots.insert(end.is_sm() ? roots.end() : roots.begin(), &end);
    }
  }
  const bool has_sm = std::ranges::any_of(roots, &port::is_sm);
  if (roots.empty()) roots.push_back(&vantage);
  const port& first = *roots.back();
  std::erase_if(roots, [](const port* end) { return !end->is_up() || end->node->silent; });
  if (roots.empty()) return {first.name() + (first.node->silent ? " is hung" : " has no link")};

  hardware_verdict found;
  while (!roots.empty()) {
    const port* root = found.subnets.emplace_back(roots.back());
    const std::vector<const port*> ports = ports_around(nodes, *root);
    if (std::string obstacle = judge_subnet(nodes, hosts, ports); !obstacle.empty())
      return {has_sm ? std::move(obstacle) : obstacle + ", and no SM is running"};
    const auto has_leftovers = [](const port* end) { return end->number == 0 && leads_into_down_link(*end->node); };
    found.has_leftovers = found.has_leftovers || (has_sm && std::ranges::any_of(ports, has_leftovers));
    std::erase_if(roots, [&](const port* end) { return end == root || std::ranges::count(ports, end) != 0; });
  }
  return found;
}

std::string judge_managers(const node_list& nodes, std::span<const port* const> subnets, const roll_call& answers,
                           std::uint32_t since) {
  for (const port* root : subnets) {
    const std::vector<const port*> ports = ports_around(nodes, *root);
    inspect::snapshot subnet = snapshot_of(nodes, ports, inspect::depth::links);
    subnet.is_unmanaged = !root->is_sm() && !is_orphaned(*root);
    subnet.lacks.insert(inspect::aspect::sa);
    for (const port* end : ports) {
      if (!end->is_sm()) continue;
      const roll_call::answers said = answers.of(*end, since);
      const auto same = std::ranges::find(subnet.nodes, end->node->guid, &inspect::snapshot::node::guid);
      same->ports[end->number].sm_state = said.state;
      if (said.state == smp::sm_state::master && !said.has_sa)
        subnet.sa_failure = "a query for its own NodeRecord has had no reply";
    }
    std::vector<inspect::finding> found;
    audit_managers(inspect::forwarding{subnet}, found);
    if (!found.empty()) return found.front().text;
  }
  return {};
}

void check_for_loops(const node_list& nodes, std::span<const std::pair<const node*, lid>> changed, violation_log& log) {
  const live_tables tables{nodes};
  ib::routes_to routes{tables, nodes.size()};
  for (const auto& [start, to] : changed) {
    routes.aim_at(to);
    if (routes.end_from(start->index).fate != ib::fate::loops || routes.start_of_loop() != start->index) continue;
    log.note(violation_kind::routing_loop, "LID {} is routed to {}, and comes back after {} hops", raw(to),
             start->ports[routes.step_at(start->index).exit.number].name(), routes.trail().size());
  }
}

}  // namespace madbind::sim
