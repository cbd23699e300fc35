// The ways from one end port: to one LID, and to every other end port and back.
#include <algorithm>

#include <madbind/detail/pkeys.hpp>
#include <madbind/inspect/checks.hpp>

#include "transport/ib/audit/forwarding.hpp"

namespace madbind::inspect {
namespace {

forwarding::step first_step(const forwarding& tables, port_ref from, lid to) {
  if (tables.fabric().nodes.at(from.node).is_switch()) return {fate::goes_on, {from.node, 0}, {from.node, 0}};
  return tables.fabric().at(from).owns(to) ? forwarding::step{fate::arrives, from, from} : tables.leave(from, to);
}

route trace_plane(const forwarding& tables, port_ref from, lid to) {
  const snapshot& fabric = tables.fabric();
  route way{.start = from};
  forwarding::step next = first_step(tables, from, to);
  if (next.fate == fate::goes_on) {
    routes_to routes{tables, fabric.nodes.size()};
    routes.aim_at(to);
    const bool loops = routes.end_from(next.entry.node).fate == fate::loops;
    for (const node_index passed : routes.trail()) {
      const std::uint8_t in_port = next.entry.number;
      next = routes.step_at(passed);
      const bool has_exit = next.fate != fate::no_route && tables.has_routes(passed);
      way.hops.push_back({passed, in_port, has_exit ? next.exit.number : wire::no_route,
                          may_route_adaptively(fabric, fabric.nodes[passed])});
    }
    if (loops) next = {fate::loops, routes.step_at(routes.start_of_loop()).exit};
  }
  way.end = next.fate == fate::arrives ? next.entry : next.exit;
  way.problem = tables.problem_at(next);
  return way;
}

/// One direction of a contact: its steps as far as they are known, or why it fails.
struct leg {
  std::vector<forwarding::step> steps{};
  std::string problem{};

  [[nodiscard]] bool admits(const snapshot& fabric, pkey key) const {
    return std::ranges::all_of(steps, [&](const forwarding::step& link) {
      const auto is_gate = [&fabric](port_ref end) { return end.number != 0 && fabric.nodes[end.node].is_switch(); };
      return (!is_gate(link.exit) || lets_out(fabric.at(link.exit), key)) &&
             (!is_gate(link.entry) || lets_in(fabric.at(link.entry), key));
    });
  }
};

/// `routes` is aimed at `to`.
leg leg_from(const forwarding& tables, routes_to& routes, port_ref from, lid to) {
  forwarding::step link = first_step(tables, from, to);
  const forwarding::step last = link.fate == fate::goes_on ? routes.end_from(link.entry.node) : link;
  if (last.fate != fate::arrives && last.fate != fate::unknown) return {.problem = tables.problem_at(last)};
  leg made;
  for (; link.fate == fate::goes_on; link = routes.step_at(link.entry.node)) made.steps.push_back(link);
  if (link.fate == fate::arrives) made.steps.push_back(link);
  return made;
}

/// The reply carries the receiver's own entry for the partition.
std::optional<pkey> partition_for(const snapshot& fabric, port_ref from, port_ref to, const leg& there,
                                  const leg& back) {
  const std::vector<pkey>& own = fabric.end_port(from).pkeys;
  const std::vector<pkey>& theirs = fabric.at(to).pkeys;
  if (own.empty()) return default_pkey;
  const auto works = [&](pkey key) {
    const std::optional<std::uint16_t> index = detail::pkey_index(theirs, key);
    return !same_partition(key, pkey{0}) && accepts(theirs, key) && there.admits(fabric, key) &&
           back.admits(fabric, index ? theirs[*index] : key);
  };
  const auto found = std::ranges::find_if(own, works);
  return found == own.end() ? std::nullopt : std::optional{*found};
}

bool are_partitioned(const snapshot& fabric, port_ref one, port_ref other) {
  if (one.node == other.node || fabric.at(one).pkeys.empty() || fabric.at(other).pkeys.empty()) return false;
  const std::vector<pkey> own = usable_keys_of(fabric, one);
  const std::vector<pkey> theirs = usable_keys_of(fabric, other);
  return own.empty() || theirs.empty() || !may_talk(own, theirs);
}

}  // namespace

route trace(const snapshot& fabric, port_ref from, lid to) {
  const forwarding tables{fabric};
  route way = trace_plane(tables, from, to);
  for (const port_ref plane : planes_of(fabric, from)) {
    if (plane == from || !way.problem.empty()) continue;
    route other = trace_plane(tables, plane, to);
    // A switch is in one plane, and only a host has to be reached by all.
    if (!other.problem.empty() && way.end.number != 0) way = std::move(other);
  }
  way.is_partitioned = way.problem.empty() && are_partitioned(fabric, from, way.end);
  return way;
}

std::vector<contact> contacts_of(const snapshot& fabric, port_ref from) {
  const forwarding tables{fabric};
  const lid home = fabric.end_port(from).lid;
  routes_to outwards{tables, fabric.nodes.size()};
  routes_to homewards{tables, fabric.nodes.size()};
  homewards.aim_at(home);
  std::vector<contact> contacts;
  for (const port_ref to : end_ports_of(fabric)) {
    contact& made = contacts.emplace_back(contact{to});
    if (!is_unicast(fabric.at(to).lid)) {
      made.problem = "it has no LID";
      continue;
    }
    outwards.aim_at(fabric.at(to).lid);
    const leg there = leg_from(tables, outwards, from, fabric.at(to).lid);
    const leg back = leg_from(tables, homewards, to, home);
    const std::optional<pkey> partition = partition_for(fabric, from, to, there, back);
    made.partition = partition.value_or(default_pkey);
    if (!there.problem.empty()) {
      made.problem = "no route leads there: " + there.problem;
    } else if (!back.problem.empty()) {
      made.problem = "no route leads back: " + back.problem;
    } else if (!partition) {
      made.problem = "it shares no partition with " + fabric.name_of(from);
    }
  }
  return contacts;
}

}  // namespace madbind::inspect
