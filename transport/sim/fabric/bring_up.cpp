#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "transport/sim/fabric/port_control.hpp"

namespace madbind::sim {
namespace {

void activate(port& end) noexcept {
  end.set_state(port_state::active);
  if (end.peer == nullptr) return;
  // Both ends come down to what both can do.
  for (const wire::bits<wire::port_info> setting : {port_bits::neighbor_mtu, port_bits::operational_vls})
    setting.set(end.info, std::min(setting.in(end.info), setting.in(end.peer->info)));
}

bool leads_to_switch(const port& exit) noexcept {
  return exit.peer != nullptr && exit.is_up() && exit.peer->node->is_switch();
}

/// The plane whose LID the others take: one that has a LID, or else the first that is up.
const port& first_plane(const port& end) noexcept {
  if (end.node->is_switch()) return end.node->ports[end.number];
  return *std::ranges::max_element(end.node->ports, {}, [&end](const port& other) {
    return std::tuple{other.is_plane_of(end), other.info.lid != 0, other.is_up()};
  });
}

/// Returns the highest LID in use.
result<std::uint16_t> assign_lids(node_list& nodes) {
  std::vector<bool> taken(last_unicast_lid + 1);
  std::vector<port*> lacking;
  unsigned highest = 0;
  for (node& owner : nodes) {
    for (port& end : owner.ports) {
      if (end.is_end_port() && end.is_up() && end.info.lid == 0 && &first_plane(end) == &end) lacking.push_back(&end);
      if (end.info.lid == 0) continue;
      std::fill_n(taken.begin() + end.first_lid(), end.lid_count(), true);
      highest = std::max(highest, end.first_lid() + end.lid_count() - 1);
    }
  }
  if (highest + lacking.size() > last_unicast_lid &&
      std::cmp_greater(lacking.size(), std::count(taken.begin() + 1, taken.end(), false))) {
    return error{errc::unsupported, "the fabric has more ports than a subnet has LIDs"};
  }
  std::vector<std::uint16_t> chosen;
  for (std::uint16_t next = 1; chosen.size() < lacking.size(); ++next) {
    if (!taken[next]) chosen.push_back(next);
  }
  if (!chosen.empty()) highest = std::max<unsigned>(highest, chosen.back());
  for (const node& owner : nodes) {
    if (!owner.is_switch() || highest < owner.switch_info.linear_capacity) continue;
    return error{errc::unsupported,
                 fmt::format("the linear table of {} has no room for LID {}", owner.name(), highest)};
  }
  for (std::size_t index = 0; index < lacking.size(); ++index) {
    lacking[index]->info.lid = chosen[index];
    port_bits::lmc.set(lacking[index]->info, 0);
  }
  return static_cast<std::uint16_t>(highest);
}

/// Routes the LIDs of `target` and of its hosts, spread over the shortest paths.
void route_towards(node& target, std::vector<unsigned>& distances) {
  std::vector<std::uint16_t> lids;
  for (const port& exit : target.ports) {
    const port* end = exit.number == 0 ? &exit : exit.peer;
    if (end == nullptr || !exit.is_up() || !end->is_end_port()) continue;
    for (unsigned path = 0; path < 1U << end->lmc(); ++path) {
      lids.push_back(static_cast<std::uint16_t>(end->first_lid() + path));
      target.linear_table[lids.back()] = exit.number;
    }
  }
  constexpr unsigned unreached = UINT32_MAX;
  distances[target.index] = 0;
  std::vector<node*> reached{&target};
  std::vector<std::uint8_t> exits;
  for (std::size_t next = 0; next < reached.size(); ++next) {
    node& here = *reached[next];
    exits.clear();
    for (const port& exit : here.ports) {
      if (!leads_to_switch(exit)) continue;
      unsigned& distance = distances[exit.peer->node->index];
      if (distance == unreached) reached.push_back(exit.peer->node);
      distance = std::min(distance, distances[here.index] + 1);
      if (distance < distances[here.index]) exits.push_back(exit.number);
    }
    if (exits.empty()) continue;
    for (const std::uint16_t destination : lids) here.linear_table[destination] = exits[destination % exits.size()];
  }
  for (const node* here : reached) distances[here->index] = unreached;
}

}  // namespace

result<void> bring_up(node_list& nodes, const port& sm, consequences& after) {
  const result<std::uint16_t> top = assign_lids(nodes);
  if (!top) return top.error();
  for (node& owner : nodes) {
    if (owner.is_switch()) {
      owner.switch_info.linear_top = *top;
      owner.linear_table.assign(((*top / wire::smp_data_size) + 1) * wire::smp_data_size, no_route);
    }
    for (port& end : owner.ports) {
      if (end.is_up()) activate(end);
      if (!end.is_end_port()) continue;
      if (end.info.lid == 0) end.info.lid = first_plane(end).info.lid;
      end.info.sm_lid = sm.info.lid;
      end.sm_has_died = false;
      after.changed_ports.push_back({&end, false});
    }
  }
  std::vector<unsigned> distances(nodes.size(), UINT32_MAX);
  for (node& owner : nodes) {
    if (owner.is_switch()) route_towards(owner, distances);
  }
  return {};
}

}  // namespace madbind::sim
