#include "transport/ib/audit/forwarding.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include <madbind/detail/pkeys.hpp>

#include "transport/ib/audit/naming.hpp"

namespace madbind::inspect {
namespace {

fate fate_of_leaving(const snapshot& fabric, port_ref exit) {
  const snapshot::port& near = fabric.at(exit);
  if (exit.number == 0) return fate::arrives;
  if (!near.linked()) return near.state == port_state::down ? fate::link_down : fate::unknown;
  if (near.state == port_state{} || fabric.at(near.peer).state == port_state{}) return fate::unknown;
  if (near.state != port_state::active || fabric.at(near.peer).state != port_state::active) return fate::link_inactive;
  return fabric.nodes[near.peer.node].is_switch() ? fate::goes_on : fate::arrives;
}

bool are_planes(const snapshot::port& one, const snapshot::port& other) noexcept {
  return one.linked() && other.linked() && one.guid != guid{} && one.guid == other.guid && one.lid == other.lid;
}

}  // namespace

std::vector<port_ref> end_ports_of(const snapshot& fabric) {
  std::vector<port_ref> found;
  for (node_index index = 0; index < fabric.nodes.size(); ++index) {
    const snapshot::node& node = fabric.nodes[index];
    if (node.is_switch()) found.push_back({index, 0});
    for (unsigned number = 1; !node.is_switch() && number <= node.port_count(); ++number) {
      const auto is_its_plane = [&](const snapshot::port& earlier) { return are_planes(earlier, node.ports[number]); };
      if (node.ports[number].linked() && std::ranges::none_of(std::span{node.ports}.first(number), is_its_plane))
        found.push_back({index, static_cast<std::uint8_t>(number)});
    }
  }
  return found;
}

std::vector<port_ref> planes_of(const snapshot& fabric, port_ref port) {
  const snapshot::node& node = fabric.nodes.at(port.node);
  if (node.is_switch()) return {port};
  std::vector<port_ref> found;
  for (unsigned number = 1; number <= node.port_count(); ++number) {
    if (number == port.number || are_planes(node.ports[number], fabric.at(port)))
      found.push_back({port.node, static_cast<std::uint8_t>(number)});
  }
  return found;
}

std::vector<lid> lids_of(const snapshot::port& end) {
  std::vector<lid> owned;
  for (unsigned path = 0; is_unicast(end.lid) && path < 1U << end.lmc; ++path) {
    const auto next = static_cast<lid>((unsigned{raw(end.lid)} >> end.lmc << end.lmc) + path);
    if (is_unicast(next)) owned.push_back(next);
  }
  return owned;
}

std::vector<port_ref> owners_of_lids(const snapshot& fabric) {
  std::vector<port_ref> owners(raw(first_multicast_lid));
  std::vector<bool> taken(owners.size());
  for (const port_ref port : end_ports_of(fabric)) {
    for (const lid own : lids_of(fabric.at(port))) {
      owners[raw(own)] = taken[raw(own)] ? port_ref{} : port;
      taken[raw(own)] = true;
    }
  }
  return owners;
}

// Adaptive routing is set through a vendor's attributes that have no open description, so the chip has to tell.
bool may_route_adaptively(const snapshot& fabric, const snapshot::node& node) noexcept {
  constexpr std::uint32_t mellanox = 0x2c9;
  constexpr std::uint32_t bull = 0x119f;
  // From SwitchX to Quantum-3, whoever sells them. The two chips before InfiniScale IV have none.
  constexpr std::array<std::uint16_t, 6> with{0xc738, 0xcb20, 0xcf08, 0xd2f0, 0xd2f2, 0xd2f4};
  constexpr std::array<std::uint16_t, 2> without{0xa87c, 0xb924};
  if (!node.is_switch()) return false;
  if (node.routes_adaptively || std::ranges::count(with, node.device_id) != 0) return true;
  if (node.vendor_id == 0) return !fabric.has(aspect::link_states);  // Its file need not name the vendor.
  return (node.vendor_id == mellanox || node.vendor_id == bull) && std::ranges::count(without, node.device_id) == 0;
}

bool accepts(std::span<const pkey> table, pkey key) noexcept {
  const std::optional<std::uint16_t> index = detail::pkey_index(table, key);
  return table.empty() || (index && (detail::is_full_member(key) || detail::is_full_member(table[*index])));
}

bool may_talk(std::span<const pkey> one, std::span<const pkey> other) noexcept {
  return one.empty() || std::ranges::any_of(one, [other](pkey own) { return accepts(other, own); });
}

// A packet must not claim more than the port's own entry gives.
bool lets_in(const snapshot::port& gate, pkey key) noexcept {
  if (!gate.enforces_inbound || gate.pkeys.empty()) return true;
  const std::optional<std::uint16_t> index = detail::pkey_index(gate.pkeys, key);
  return index && (detail::is_full_member(gate.pkeys[*index]) || !detail::is_full_member(key));
}

bool lets_out(const snapshot::port& gate, pkey key) noexcept {
  return !gate.enforces_outbound || accepts(gate.pkeys, key);
}

bool passes_gate(const snapshot& fabric, port_ref end, pkey key) {
  const port_ref gate = fabric.at(end).peer;
  if (gate.node == no_node || !fabric.nodes[gate.node].is_switch()) return true;
  return lets_in(fabric.at(gate), key) && lets_out(fabric.at(gate), as_full_member(key));
}

std::vector<pkey> usable_keys_of(const snapshot& fabric, port_ref end) {
  std::map<pkey, pkey> best;
  for (const pkey key : fabric.at(end).pkeys) {
    if (base_of(key) != pkey{0} && passes_gate(fabric, end, key))
      best[base_of(key)] = std::max(best[base_of(key)], key);
  }
  std::vector<pkey> keys;
  keys.reserve(best.size());
  for (const auto& [partition, key] : best) keys.push_back(key);
  return keys;
}

forwarding::forwarding(const snapshot& fabric)
    : fabric_{fabric}, has_routes_(fabric.nodes.size(), fabric.has(aspect::routes)) {
  for (node_index index = 0; index < fabric.nodes.size(); ++index) {
    first_link_.push_back(static_cast<link_index>(links_.size()));
    for (std::size_t number = 0; number < fabric.nodes[index].ports.size(); ++number) {
      const port_ref exit{index, static_cast<std::uint8_t>(number)};
      links_.push_back({fate_of_leaving(fabric, exit), exit, number == 0 ? exit : fabric.at(exit).peer});
    }
  }
  for (const gap& missing : fabric.gaps) {
    if (missing.what == gap::subject::routes) has_routes_.at(missing.at.node) = false;
  }
  for (const port_ref end : end_ports_of(fabric)) {
    if (!is_host(fabric.nodes[end.node])) continue;
    ++all_hosts_;
    const std::size_t before = sources_.size();
    for (const port_ref plane : planes_of(fabric, end)) {
      if (is_active(plane) && is_unicast(fabric.at(end).lid)) sources_.push_back(plane);
    }
    if (sources_.size() != before) hosts_.push_back(end);
  }
}

std::uint64_t forwarding::pairs_with(std::uint64_t some) const noexcept {
  const auto pairs_of = [](std::uint64_t hosts) { return hosts == 0 ? 0 : hosts * (hosts - 1); };
  return pairs_of(all_hosts_) - pairs_of(all_hosts_ - std::min(some, all_hosts_));
}

forwarding::step forwarding::leave(port_ref exit, lid to) const {
  step next = leave(exit);
  if (next.fate == fate::arrives && !fabric_.at(next.entry).owns(to)) next.fate = fate::wrong_port;
  return next;
}

forwarding::step forwarding::cross(node_index a_switch, lid to) const {
  const snapshot::node& node = fabric_.nodes[a_switch];
  const std::uint8_t exit = raw(to) < node.routes.size() ? node.routes[raw(to)] : wire::no_route;
  if (!has_routes_[a_switch]) return {fate::unknown, {a_switch, 0}};
  if (exit == wire::no_route || exit >= node.ports.size()) return {fate::no_route, {a_switch, 0}};
  return leave({a_switch, exit}, to);
}

std::string forwarding::problem_at(const step& last) const {
  const std::string place = fabric_.name_of(last.exit);
  const std::string node = node_name(fabric_, last.exit.node);
  switch (last.fate) {
    case fate::no_route: return node + " has no route";
    case fate::link_down: return place + " is down";
    case fate::link_inactive: return "the link at " + place + " is not active";
    case fate::loops: return "the route comes back to " + node;
    case fate::wrong_port:
      return fmt::format("{} sends it to {}, which has another LID", node, fabric_.name_of(last.entry));
    case fate::unknown:
      return last.exit.number == 0 ? "the routes of " + node + " are not known"
                                   : "what lies beyond " + place + " is not known";
    case fate::goes_on:
    case fate::arrives: break;
  }
  return {};
}

void for_each_host_route(const forwarding& tables, const std::function<void(const host_route&)>& visit) {
  const snapshot& fabric = tables.fabric();
  std::map<node_index, std::vector<port_ref>> by_switch;
  for (const port_ref source : tables.sources()) {
    if (tables.leave(source).fate == fate::goes_on) by_switch[tables.leave(source).entry.node].push_back(source);
  }
  routes_to routes{tables, fabric.nodes.size()};
  std::vector<forwarding::step> steps;
  for (const port_ref destination : tables.hosts()) {
    for (bool is_first_lid = true; const lid to : lids_of(fabric.at(destination))) {
      routes.aim_at(to);
      for (const auto& [first, sources] : by_switch) {
        if (routes.end_from(first).fate != fate::arrives) continue;
        steps.assign(1, routes.step_at(first));
        while (steps.back().fate == fate::goes_on) steps.push_back(routes.step_at(steps.back().entry.node));
        visit({sources, destination, to, is_first_lid, steps});
      }
      is_first_lid = false;
    }
  }
}

}  // namespace madbind::inspect
