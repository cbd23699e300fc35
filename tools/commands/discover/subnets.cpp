#include "tools/commands/discover/subnets.hpp"

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <map>
#include <utility>

namespace madbind::tools {

std::vector<std::vector<inspect::cable>> take_other_subnets(const inspect::snapshot& plan,
                                                            const inspect::snapshot& found,
                                                            std::vector<inspect::difference>& changes,
                                                            std::span<const inspect::port_ref> down) {
  using inspect::cable;
  const std::vector<cable> cables = cables_of(plan);
  const auto is_switch = [&plan](inspect::port_ref end) { return plan.nodes[end.node].is_switch(); };
  boost::disjoint_sets_with_storage<> switches{plan.nodes.size()};
  for (const cable& link : cables) {
    if (is_switch(link.one) && is_switch(link.other)) switches.union_set(link.one.node, link.other.node);
  }
  // Only switches join cables. One between two adapters is a subnet by itself.
  const auto subnet_of = [&](const cable& link) {
    const inspect::port_ref end = is_switch(link.other) ? link.other : link.one;
    return is_switch(end) ? inspect::port_ref{static_cast<inspect::node_index>(switches.find_set(end.node)), 0} : end;
  };
  const auto missing_cable = [](const inspect::difference& next) {
    return next.kind == inspect::difference::change::missing ? next.expected : std::nullopt;
  };

  std::map<inspect::port_ref, std::vector<cable>> subnets;
  std::map<inspect::port_ref, std::size_t> missing;
  for (const cable& link : cables) subnets[subnet_of(link)].push_back(link);
  for (const inspect::difference& next : changes) {
    if (const auto link = missing_cable(next)) ++missing[subnet_of(*link)];
  }
  const auto was_seen = [&missing](const auto& subnet) { return missing[subnet.first] < subnet.second.size(); };
  if (std::erase_if(subnets, was_seen) != 1) return {};
  // A plan of the hosts' cables alone would have a subnet for each leaf.
  const auto joins_switches = [&](const cable& link) { return is_switch(link.one) && is_switch(link.other); };
  if (std::ranges::none_of(cables, joins_switches) &&
      std::ranges::count_if(found.nodes, &inspect::snapshot::node::is_switch) > 1)
    return {};
  for (const cable& link : cables) {
    if (std::ranges::count(down, link.one) + std::ranges::count(down, link.other) != 0) subnets.erase(subnet_of(link));
  }

  std::erase_if(changes, [&](const inspect::difference& next) {
    const auto link = missing_cable(next);
    return link && subnets.contains(subnet_of(*link));
  });
  std::vector<std::vector<cable>> unseen;
  unseen.reserve(subnets.size());
  for (auto& [name, links] : subnets) unseen.push_back(std::move(links));
  return unseen;
}

std::vector<inspect::port_ref> local_ports_down(const inspect::snapshot& plan, const inspect::snapshot& found,
                                                std::span<const port_info> local) {
  if (local.empty()) return {};
  const inspect::snapshot::node& own = found.nodes[found.vantage.node];
  std::vector<inspect::port_ref> down;
  for (const port_info& port : local) {
    for (inspect::node_index index = 0; port.state == port_state::down && index < plan.nodes.size(); ++index) {
      const inspect::snapshot::node& node = plan.nodes[index];
      const bool is_namesake = port.node_guid == own.guid && node.description == own.description;
      if (node.guid == port.node_guid || node.guid == port.guid || is_namesake) down.push_back({index, port.number});
    }
  }
  return down;
}

}  // namespace madbind::tools
