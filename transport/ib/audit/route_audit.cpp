// Follows the route from every end port to every unicast LID, and groups those that fail by where and why.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "transport/ib/audit/audit.hpp"
#include "transport/ib/audit/naming.hpp"

namespace madbind::inspect {
namespace {

class route_audit {
public:
  explicit route_audit(const forwarding& tables)
      : tables_{tables}, fabric_{tables.fabric()}, routes_{tables, fabric_.nodes.size()} {
    std::map<std::vector<node_index>, std::uint64_t> by_switches;
    for (const port_ref host : tables.hosts()) ++by_switches[switches_of(host)];
    std::vector<origin> by_node(fabric_.nodes.size());
    for (const auto& [switches, hosts] : by_switches) {
      for (const node_index first : switches) {
        by_node[first].hosts += hosts;
        by_node[first].neighborhoods.push_back(neighborhoods_.size());
      }
      neighborhoods_.push_back({switches, hosts});
    }
    for (node_index index = 0; index < by_node.size(); ++index) {
      by_node[index].node = index;
      if (fabric_.nodes[index].is_switch()) origins_.push_back(std::move(by_node[index]));
    }
    for (const port_ref host : tables.sources()) {
      if (tables.leave(host).fate != fate::goes_on) without_switch_.push_back(host);
    }
  }

  /// For all LIDs of an end port. `owner` need not own them: they may be those of a virtual port behind it.
  void follow_all_to(std::span<const lid> lids, port_ref owner, bool is_virtual = false) {
    const target goal{owner, switches_of(owner), is_host(fabric_.nodes[owner.node]) && !is_virtual};
    counted_.clear();
    for (const lid to : lids) {
      routes_.aim_at(to);
      follow_from_switches(to, goal, is_virtual);
      for (const port_ref host : without_switch_) {
        const forwarding::step only = tables_.leave(host, to);
        if (is_virtual || host.node == owner.node || only.fate == fate::arrives) continue;
        count(only, to, 1).host_pairs += goal.is_host && to == lids.front() ? 1U : 0U;
      }
    }
  }

  /// For a LID whose port is cut off, and which therefore need have no route.
  void follow_those_that_end_in(fate end, lid to) {
    routes_.aim_at(to);
    for (const origin& from : origins_) {
      if (const forwarding::step& last = routes_.end_from(from.node); last.fate == end) count(last, to, from.hosts + 1);
    }
  }

  /// A LID that no port owns is that of a virtual port if most switches route it, and to a host. Any other is left
  /// over, and harms only if it goes round in a circle.
  void follow_unowned(lid to) {
    routes_.aim_at(to);
    std::map<port_ref, std::size_t> deliveries;
    std::size_t entries = 0;
    for (const origin& from : origins_) {
      const forwarding::step& last = routes_.end_from(from.node);
      if (last.fate == fate::wrong_port && fabric_.nodes[last.entry.node].type == node_type::channel_adapter)
        ++deliveries[last.entry];
      if (last.fate != fate::no_route || last.exit.node != from.node) ++entries;
      if (last.fate == fate::link_down) left_over_[last.exit].insert(to);
    }
    const auto most = std::ranges::max_element(deliveries, {}, [](const auto& at) { return at.second; });
    if (most == deliveries.end() || 2 * entries <= origins_.size()) return follow_those_that_end_in(fate::loops, to);
    has_virtual_ports_ = true;
    follow_all_to({&to, 1}, most->first, true);
  }

  /// The routes to a host that is switched off may stay. More LIDs than one port has are all that shows of a part of
  /// the fabric that has been cut off, unless hosts have virtual ports and the switch is one for hosts.
  void count_cut_off_parts() {
    std::uint8_t lmc = 0;
    for (const port_ref host : tables_.hosts()) lmc = std::max(lmc, fabric_.at(host).lmc);
    std::set<lid> lost;
    for (const auto& [exit, lids] : left_over_) {
      const auto is_its_leaf = [node = exit.node](const origin& at) { return at.node == node && at.hosts != 0; };
      if (has_virtual_ports_ && std::ranges::any_of(origins_, is_its_leaf)) continue;
      if (raw(*lids.begin()) >> lmc != raw(*lids.rbegin()) >> lmc) lost.insert(lids.begin(), lids.end());
    }
    for (const lid to : lost) follow_those_that_end_in(fate::link_down, to);
  }

  void report(std::vector<finding>& found) {
    std::map<port_ref, std::size_t> inactive;
    for (std::size_t index = 0; index < found.size(); ++index) {
      if (found[index].kind != finding_kind::inactive_link) continue;
      for (const port_ref end : found[index].ports) inactive[end] = index;
    }
    for (const auto& [key, broken] : by_cause_) {
      if (broken.last.fate != fate::link_inactive) {
        found.push_back(finding_for(broken));
        continue;
      }
      finding& link = found[inactive.at(broken.last.exit)];
      link.routes += broken.routes;
      if (link.ports.size() <= 2 && joins_switches(link.ports)) link.host_pairs += broken.host_pairs;
      link.lids.insert(link.lids.end(), broken.lids.begin(), broken.lids.end());
    }
    for (finding& link : found) {
      if (link.kind == finding_kind::inactive_link && link.routes != 0 && link.ports.size() <= 2)
        link.text += ", which breaks " + counted(link.routes, "route");
    }
  }

private:
  struct origin {
    node_index node = no_node;
    std::uint64_t hosts = 0;
    std::vector<std::size_t> neighborhoods;
  };

  /// The hosts that are cabled to the same switches, which are several if they have planes.
  struct neighborhood {
    std::vector<node_index> switches;
    std::uint64_t hosts;
  };

  struct target {
    port_ref owner;
    std::vector<node_index> switches;
    bool is_host;
  };

  struct cause {
    forwarding::step last{};
    std::vector<lid> lids{};
    std::uint64_t routes = 0;
    std::uint64_t host_pairs = 0;
  };

  void follow_from_switches(lid to, const target& goal, bool is_virtual) {
    std::optional<bool> unrouted;
    for (const origin& from : origins_) {
      const forwarding::step& last = routes_.end_from(from.node);
      if (last.fate == fate::arrives || last.fate == fate::unknown) continue;
      if (is_virtual && last.fate == fate::wrong_port && last.entry.node == goal.owner.node) continue;
      const std::uint64_t sources = last.fate == fate::no_route ? sources_in_need(from, last, goal) : from.hosts + 1;
      if (sources == 0) continue;
      if (last.fate == fate::no_route && !unrouted) unrouted = is_unrouted(to, goal);
      const bool is_forgotten = last.fate == fate::no_route && unrouted == true;
      count_pairs(count(is_forgotten ? forwarding::step{fate::no_route, {}} : last, to, sources), from, goal);
    }
  }

  /// Its own, or those to which its active planes lead.
  [[nodiscard]] std::vector<node_index> switches_of(port_ref end) const {
    if (end.number == 0) return {end.node};
    std::set<node_index> found;
    for (const port_ref plane : planes_of(fabric_, end)) {
      if (tables_.leave(plane).fate == fate::goes_on) found.insert(tables_.leave(plane).entry.node);
    }
    return {found.begin(), found.end()};
  }

  [[nodiscard]] bool joins_switches(const std::vector<port_ref>& ends) const {
    return std::ranges::all_of(ends, [this](port_ref end) { return fabric_.nodes[end.node].is_switch(); });
  }

  /// Up/down routing leaves no way between two switches if each way would go down and then up. Such a gap is there in
  /// both directions, and never between neighbors. A lost entry is missing in one direction.
  [[nodiscard]] bool are_kept_apart(node_index one, node_index other) const {
    const auto has_none = [this](node_index from, node_index to) {
      return tables_.cross(from, fabric_.at({to, 0}).lid).fate == fate::no_route;
    };
    const auto is_other = [other](const snapshot::port& exit) { return exit.peer.node == other; };
    return one != other && has_none(one, other) && has_none(other, one) &&
           std::ranges::none_of(fabric_.nodes[one].ports, is_other);
  }

  /// How many of a switch and its hosts need the route that is missing.
  [[nodiscard]] std::uint64_t sources_in_need(const origin& from, const forwarding::step& last,
                                              const target& goal) const {
    const bool to_host = is_host(fabric_.nodes[goal.owner.node]);
    const bool to_sm = fabric_.at(goal.owner).is_sm;
    // Switches and their parts have nothing to say to each other, unless one is the SM.
    const bool switch_talks = to_host || to_sm || fabric_.at({from.node, 0}).is_sm;
    if (from.hosts == 0 && !switch_talks) return 0;
    const bool is_on_purpose =
        last.exit.node == from.node && !goal.switches.empty() &&
        std::ranges::all_of(goal.switches, [&](node_index other) { return are_kept_apart(from.node, other); });
    if (is_on_purpose) return to_host || to_sm ? from.hosts : 0;
    return from.hosts + (switch_talks ? 1 : 0);
  }

  /// Then it is the LID that has been forgotten, and no one switch is to blame.
  [[nodiscard]] bool is_unrouted(lid to, const target& goal) const {
    return origins_.size() > goal.switches.size() && std::ranges::all_of(origins_, [&](const origin& from) {
             return std::ranges::binary_search(goal.switches, from.node) ||
                    tables_.cross(from.node, to).fate == fate::no_route;
           });
  }

  cause& count(const forwarding::step& last, lid to, std::uint64_t sources) {
    cause& same = by_cause_[{last.fate, last.exit}];
    same.last = last;
    same.routes += sources;
    if (same.lids.empty() || same.lids.back() != to) same.lids.push_back(to);
    return same;
  }

  /// A pair counts once for a cause, however many of its LIDs and planes that breaks.
  void count_pairs(cause& broken, const origin& from, const target& goal) {
    if (!goal.is_host) return;
    for (const std::size_t index : from.neighborhoods) {
      const neighborhood& sources = neighborhoods_[index];
      if (counted_.emplace(&broken, index).second)
        broken.host_pairs += sources.hosts - (sources.switches == goal.switches ? 1 : 0);
    }
  }

  [[nodiscard]] finding finding_for(const cause& broken) const {
    finding made{.kind = finding_kind::unreachable,
                 .lids = broken.lids,
                 .routes = broken.routes,
                 .host_pairs = broken.host_pairs};
    std::ranges::sort(made.lids);
    std::string why = "the switches have no route";
    if (broken.last.fate == fate::loops) {
      made.kind = finding_kind::routing_loop;
      for (const route::hop& hop : trace(fabric_, {broken.last.exit.node, 0}, broken.lids.front()).hops)
        made.ports.push_back({hop.node, hop.out_port});
      why = "packets go round by " + listed(fabric_, made.ports);
    } else if (broken.last.exit.node != no_node) {
      made.ports.push_back(broken.last.exit);
      why = tables_.problem_at(broken.last);
    }
    made.text = fmt::format("{}, which breaks {} to {}", why, counted(broken.routes, "route"), listed(made.lids));
    return made;
  }

  const forwarding& tables_;
  const snapshot& fabric_;
  routes_to routes_;
  std::vector<origin> origins_;
  std::vector<neighborhood> neighborhoods_;
  std::vector<port_ref> without_switch_;
  std::set<std::pair<const cause*, std::size_t>> counted_;  ///< The neighborhoods, for the present target.
  std::map<port_ref, std::set<lid>> left_over_;             ///< By port that is down, the unowned LIDs that lead there.
  std::map<std::pair<fate, port_ref>, cause> by_cause_;
  bool has_virtual_ports_ = false;
};

}  // namespace

void audit_routes(const forwarding& tables, cut_off_parts cut_off, std::vector<finding>& found) {
  const snapshot& fabric = tables.fabric();
  if (!fabric.has(aspect::routes)) return;
  route_audit routes{tables};
  const std::vector<port_ref> owners = owners_of_lids(fabric);
  std::vector<bool> is_owned(owners.size());
  for (const port_ref end : end_ports_of(fabric)) {
    std::vector<lid> lids = lids_of(fabric.at(end));
    for (const lid own : lids) is_owned[raw(own)] = true;
    std::erase_if(lids, [&](lid own) { return owners[raw(own)] != end; });
    if (std::ranges::any_of(planes_of(fabric, end), [&tables](port_ref own) { return tables.is_active(own); })) {
      routes.follow_all_to(lids, end);
    } else if (tables.leave(end).fate == fate::link_inactive) {
      for (const lid to : lids) routes.follow_those_that_end_in(fate::link_inactive, to);
    }
  }
  std::size_t routed = 0;
  for (const snapshot::node& node : fabric.nodes) routed = std::max(routed, node.routes.size());
  for (std::size_t index = 1; index < std::min(routed, owners.size()); ++index) {
    if (!is_owned[index]) routes.follow_unowned(static_cast<lid>(index));
  }
  if (cut_off == cut_off_parts::count) routes.count_cut_off_parts();
  routes.report(found);
}

}  // namespace madbind::inspect
