#include <algorithm>
#include <set>

#include <madbind/inspect/checks.hpp>

#include "transport/ib/audit/counterparts.hpp"
#include "transport/ib/audit/rate_norms.hpp"
#include "transport/ib/link_rate.hpp"

namespace madbind::inspect {
namespace {

cable cable_at(const snapshot& fabric, port_ref one) {
  const snapshot::port& near = fabric.at(one);
  const snapshot::port& far = fabric.at(near.peer);
  const bool far_counts = !near.rate || (far.rate && ib::is_slower(*far.rate, *near.rate));
  return {one, near.peer, far_counts ? far.rate : near.rate};
}

bool is_active(const snapshot& fabric, const cable& link) {
  return fabric.at(link.one).state == port_state::active && fabric.at(link.other).state == port_state::active;
}

/// An end whose state is not known does not count.
bool is_inactive(const snapshot& fabric, const cable& link) {
  return std::ranges::any_of(std::array{link.one, link.other}, [&fabric](port_ref end) {
    return fabric.at(end).state != port_state{} && fabric.at(end).state != port_state::active;
  });
}

bool is_within_a_switch(const snapshot& fabric, const cable& link) {
  return fabric.nodes[link.one.node].is_aggregation_node() || fabric.nodes[link.other.node].is_aggregation_node();
}

}  // namespace

std::vector<cable> cables_of(const snapshot& fabric) {
  std::vector<cable> cables;
  for (node_index index = 0; index < fabric.nodes.size(); ++index) {
    for (unsigned number = 1; number <= fabric.nodes[index].port_count(); ++number) {
      const port_ref one{index, static_cast<std::uint8_t>(number)};
      if (fabric.at(one).linked() && one < fabric.at(one).peer) cables.push_back(cable_at(fabric, one));
    }
  }
  return cables;
}

std::vector<node_index> counterparts_of(const snapshot& expected, const snapshot& found) {
  std::vector<node_index> nodes(expected.nodes.size());
  std::ranges::transform(counterparts(expected, found), nodes.begin(), &counterpart::node);
  return nodes;
}

std::vector<difference> compare(const snapshot& expected, const snapshot& found) {
  using enum difference::change;
  const std::vector<counterpart> match = counterparts(expected, found);
  const rate_norms norms{found};
  const auto in_found = [&](port_ref port) { return port_ref{match[port.node].node, port.number}; };
  const auto linked = [&found](port_ref port) {
    return port.node != no_node && port.number <= found.nodes[port.node].port_count() && found.at(port).linked();
  };
  const std::vector<cable> cables = cables_of(found);
  const bool is_up = std::ranges::any_of(cables, [&found](const cable& link) { return is_active(found, link); });

  std::vector<difference> differences;
  std::set<port_ref> explained;
  for (const cable& wanted : cables_of(expected)) {
    const port_ref one = in_found(wanted.one);
    const port_ref other = in_found(wanted.other);
    if (!linked(one) && !linked(other)) {
      differences.push_back({missing, wanted, {}});
      continue;
    }
    const cable actual = cable_at(found, linked(one) ? one : other);
    explained.insert({actual.one, actual.other});
    if (actual.one != one || actual.other != other) {
      differences.push_back({moved, wanted, actual});
      continue;
    }
    const counterpart::evidence weakest = std::max(match[wanted.one.node].by, match[wanted.other.node].by);
    if (weakest != counterpart::evidence::identity)
      differences.push_back({weakest == counterpart::evidence::place ? unidentified : replaced, wanted, actual});
    if (wanted.rate ? actual.rate && ib::is_slower(*actual.rate, *wanted.rate) : norms.missed_by(actual).has_value())
      differences.push_back({degraded, wanted, actual});
    if (is_inactive(found, actual) && (is_up || is_active(expected, wanted)))
      differences.push_back({inactive, wanted, actual});
  }
  for (const cable& actual : cables) {
    if (!explained.contains(actual.one) && !is_within_a_switch(found, actual))
      differences.push_back({added, {}, actual});
  }
  return differences;
}

}  // namespace madbind::inspect
