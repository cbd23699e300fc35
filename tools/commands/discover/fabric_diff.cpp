#include "tools/commands/discover/fabric_diff.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <string>
#include <unordered_map>

namespace madbind::tools {
namespace {

using sim::no_node;
using sim::node_index;
using sim::port_ref;
using sim::topology;

cable cable_at(const topology& fabric, port_ref one) {
  const topology::port& end = fabric.at(one);
  return {one, end.peer, std::ranges::min(end.rate, fabric.at(end.peer).rate, {}, sim::gigabits)};
}

/// For each expected node, the one that was found or no_node. A ports report has each port of a CA as a node.
std::vector<node_index> counterparts(const topology& expected, const topology& found) {
  std::unordered_map<guid, node_index> by_guid;
  for (node_index index = 0; index < found.nodes.size(); ++index) by_guid.emplace(found.nodes[index].guid, index);
  for (node_index index = 0; index < found.nodes.size(); ++index) {
    for (const topology::port& end : found.nodes[index].ports) {
      if (end.guid != guid{}) by_guid.emplace(end.guid, index);
    }
  }
  std::vector<node_index> match;
  std::vector<bool> taken(found.nodes.size());
  for (const topology::node& node : expected.nodes) {
    const auto known = by_guid.find(node.guid);
    match.push_back(known == by_guid.end() ? no_node : known->second);
    if (known != by_guid.end()) taken[known->second] = true;
  }

  struct namesakes {
    std::vector<node_index> expected;
    std::vector<node_index> found;
  };
  std::unordered_map<std::string_view, namesakes> by_description;
  for (node_index index = 0; index < expected.nodes.size(); ++index)
    by_description[expected.nodes[index].description].expected.push_back(index);
  for (node_index index = 0; index < found.nodes.size(); ++index)
    by_description[found.nodes[index].description].found.push_back(index);
  for (const auto& [text, both] : by_description) {
    if (both.expected.size() == 1 && both.found.size() == 1 && match[both.expected[0]] == no_node &&
        !taken[both.found[0]])
      match[both.expected[0]] = both.found[0];
  }
  return match;
}

}  // namespace

std::vector<cable> cables_of(const topology& fabric, const std::vector<node_index>& order) {
  std::vector<cable> cables;
  std::vector<bool> done(fabric.nodes.size());
  for (const node_index index : order) {
    for (unsigned number = 1; number <= fabric.nodes[index].port_count(); ++number) {
      const port_ref one{index, static_cast<std::uint8_t>(number)};
      const port_ref other = fabric.at(one).peer;
      if (other.node != no_node && !done[other.node] && (other.node != index || other.number >= number))
        cables.push_back(cable_at(fabric, one));
    }
    done[index] = true;
  }
  return cables;
}

std::vector<difference> compare(const topology& expected, const topology& found,
                                const std::vector<node_index>& found_order) {
  const std::vector<node_index> match = counterparts(expected, found);
  const auto in_found = [&](port_ref port) { return port_ref{match[port.node], port.number}; };
  const auto linked = [&found](port_ref port) {
    return port.node != no_node && port.number <= found.nodes[port.node].port_count() && found.at(port).linked();
  };
  std::vector<node_index> order(expected.nodes.size());
  std::iota(order.begin(), order.end(), node_index{});

  std::vector<difference> differences;
  std::set<std::pair<node_index, std::uint8_t>> explained;
  for (const cable& wanted : cables_of(expected, order)) {
    const port_ref one = in_found(wanted.one);
    const port_ref other = in_found(wanted.other);
    if (!linked(one) && !linked(other)) {
      differences.push_back({"missing", wanted, {}});
      continue;
    }
    const cable actual = cable_at(found, linked(one) ? one : other);
    for (const port_ref end : {actual.one, actual.other}) explained.emplace(end.node, end.number);
    if (actual.one != one || actual.other != other) {
      differences.push_back({"moved", wanted, actual});
    } else if (sim::gigabits(actual.rate) < sim::gigabits(wanted.rate)) {
      differences.push_back({"degraded", wanted, actual});
    }
  }
  for (const cable& actual : cables_of(found, found_order)) {
    if (!explained.contains({actual.one.node, actual.one.number})) differences.push_back({"added", {}, actual});
  }
  return differences;
}

}  // namespace madbind::tools
