#include "transport/sim/fabric/snapshots.hpp"

#include <algorithm>

namespace madbind::sim {
namespace {

using inspect::lane_map;
using inspect::snapshot;

lane_map lanes_at(const port& exit, std::uint8_t in_port) {
  lane_map lanes{};
  for (std::uint8_t level = 0; std::uint8_t& lane : lanes) lane = exit.lane_for(in_port, level++);
  return lanes;
}

/// As a walk finds them, which does not ask about ports that are down.
std::vector<lane_map> all_lanes_at(const port& exit) {
  std::vector<lane_map> tables{lanes_at(exit, 0)};
  for (const port& entry : exit.node->ports) {
    if (!exit.node->is_switch() || entry.state() == port_state::down) continue;
    const lane_map own = lanes_at(exit, entry.number);
    if (own == tables.front()) continue;
    tables.resize(exit.node->ports.size(), lane_map{tables.front()});
    tables[entry.number] = own;
  }
  return tables;
}

void describe_port(const port& end, snapshot::port& into) {
  into.state = end.state();
  into.disabled = end.disabled;
  if (end.is_end_port()) {
    into.guid = end.guid;
    into.lid = end.lid();
    into.lmc = end.lmc();
    into.sm_lid = end.sm_lid();
    into.subnet_prefix = end.info.subnet_prefix;
    into.is_sm = end.is_sm();
  }
  if (end.state() == port_state::down) return;
  into.pkeys = end.pkeys.empty() ? std::vector{default_pkey} : end.pkeys;
  while (into.pkeys.size() > 1 && into.pkeys.back() == pkey{0}) into.pkeys.pop_back();
  if (end.number == 0) return;
  into.peer = end.peer->place();
  into.rate = end.active_rate();
  into.best_rate = end.rate;
  into.enabled_rate = ib::limit_in(end.info);
  if (end.rate.speed == link_speed::fdr10) {
    const link_rate standard = into.enabled_rate.value_or(link_rate{end.rate.lanes, link_speed::qdr});
    const link_rate own = end.fdr10_enabled && standard.speed == link_speed::qdr
                              ? link_rate{standard.lanes, link_speed::fdr10}
                              : standard;
    into.enabled_rate = own == end.rate ? std::nullopt : std::optional{own};
  }
  into.mtu = static_cast<std::uint16_t>(bytes_in(mtu{port_bits::neighbor_mtu.in(end.info)}));
  into.data_lanes = static_cast<std::uint8_t>(end.lanes_in_use());
  into.enforces_inbound = port_bits::enforces_inbound.in(end.info);
  into.enforces_outbound = port_bits::enforces_outbound.in(end.info);
}

void describe_switch(const node& from, snapshot::node& into) {
  into.routes = from.linear_table;
  into.routes.resize(from.switch_info.linear_top + 1U, no_route);
  into.multicast_top = lid{from.switch_info.multicast_top.value()};
  const auto first = from.tables.lower_bound(table_key(smp_attribute::multicast_forwarding_table, 0, 0));
  const auto last = from.tables.upper_bound(table_key(smp_attribute::multicast_forwarding_table, 255, 0));
  for (auto block = first; block != last; ++block) {
    for (unsigned entry = 0; entry < groups_per_block; ++entry) {
      const auto group =
          static_cast<lid>(raw(first_multicast_lid) + ((block->first & 0x1ffU) * groups_per_block) + entry);
      if (!is_multicast(group) || into.groups.contains(group)) continue;
      const std::bitset<256> exits = from.multicast_exits(group);
      for (const port& exit : from.ports) {
        if (exits[exit.number]) into.groups[group].push_back(exit.number);
      }
    }
  }
}

void restore_lanes(const std::vector<lane_map>& tables, port& exit) {
  const std::size_t inputs = exit.node->is_switch() ? exit.node->ports.size() : 1;
  for (std::uint32_t in_port = 0; !tables.empty() && in_port < inputs; ++in_port) {
    const lane_map& lanes = tables[tables.size() == 1 ? 0 : in_port];
    table_block block{};
    for (std::size_t level = 0; level < lanes.size(); level += 2)
      block[level / 2] = static_cast<std::byte>(lanes[level] << 4 | lanes[level + 1]);
    if (block != exit.lanes_at_power_on())
      exit.node->tables[table_key(smp_attribute::sl_to_vl_table, exit.number, in_port)] = block;
  }
}

void restore_link(const snapshot::port& from, const snapshot::port& far, port& end) {
  const link_rate allowed = ib::shared_rate(from.enabled_rate.value_or(end.rate), far.enabled_rate.value_or(end.rate));
  if (from.rate && *from.rate != ib::shared_rate(allowed, end.rate) && end.peer->rate == end.rate)
    end.cable.at_most = end.peer->cable.at_most = from.rate;
  if (from.enabled_rate) enable_up_to(*from.enabled_rate, end);
  if (const auto code = mtu_of(from.mtu)) port_bits::neighbor_mtu.set(end.info, raw(*code));
  for (std::uint8_t code = 1; ib::data_lanes_in(code) != 0; ++code) {
    if (ib::data_lanes_in(code) != from.data_lanes) continue;
    port_bits::operational_vls.set(end.info, code);
    port_bits::vl_capacity.set(end.info, std::max(code, port_bits::vl_capacity.in(end.info)));
  }
  port_bits::enforces_inbound.set(end.info, from.enforces_inbound);
  port_bits::enforces_outbound.set(end.info, from.enforces_outbound);
  restore_lanes(from.lanes, end);
}

void restore_port(const snapshot::port& from, port& end) {
  if (from.state > port_state::init && end.state() == port_state::init) end.set_state(from.state);
  end.disabled = from.disabled && end.state() == port_state::down;
  if (end.disabled) end.set_physical(physical_state::disabled);
  end.pkeys = from.pkeys;
  end.pkeys.resize(std::min<std::size_t>(end.pkeys.size(), most_pkeys));
  if (!end.is_end_port()) return;
  end.info.lid = is_unicast(from.lid) ? raw(from.lid) : std::uint16_t{0};
  port_bits::lmc.set(end.info, from.lmc);
  end.info.sm_lid = is_unicast(from.sm_lid) ? raw(from.sm_lid) : std::uint16_t{0};
  if (from.subnet_prefix != 0) end.info.subnet_prefix = from.subnet_prefix;
}

/// For a file that does not say which SM its ports follow.
lid likeliest_sm_lid(const snapshot& saved) {
  for (const snapshot::node& owner : saved.nodes) {
    const auto manager = std::ranges::find_if(owner.ports, &snapshot::port::is_sm);
    if (manager != owner.ports.end() && is_unicast(manager->lid)) return manager->lid;
  }
  const std::vector<snapshot::port>& home = saved.nodes[default_node_of(saved)].ports;
  const auto addressed = std::ranges::find_if(home, is_unicast, &snapshot::port::lid);
  return addressed == home.end() ? lid{} : addressed->lid;
}

void restore_switch(const snapshot::node& from, node& into) {
  into.linear_table = from.routes;
  into.linear_table.resize((from.routes.size() + wire::smp_data_size - 1) / wire::smp_data_size * wire::smp_data_size,
                           no_route);
  into.switch_info.linear_top = static_cast<std::uint16_t>(std::max<std::size_t>(from.routes.size(), 1) - 1);
  into.switch_info.multicast_top = raw(from.multicast_top);
  for (const auto& [group, exits] : from.groups) {
    const unsigned entry = raw(group) - raw(first_multicast_lid);
    for (const std::uint8_t exit : exits) {
      table_block& block =
          into.tables[table_key(smp_attribute::multicast_forwarding_table, exit / 16, entry / groups_per_block)];
      wire::view<group_masks>(std::span<std::byte>{block})[entry % groups_per_block] |=
          static_cast<std::uint16_t>(1U << exit % 16);
    }
  }
}

}  // namespace

snapshot::node without_ports(const node& from) {
  return {.type = from.type,
          .guid = from.guid,
          .system_guid = from.system_guid,
          .vendor_id = from.vendor_id,
          .device_id = from.device_id,
          .description = from.description,
          .ports = std::vector<snapshot::port>(from.ports.size()),
          .enhanced_port0 = from.enhanced_port0};
}

snapshot take_snapshot(const node_list& nodes) {
  snapshot made{.depth = inspect::depth::everything};
  made.nodes.reserve(nodes.size());
  for (const node& from : nodes) {
    snapshot::node& into = made.nodes.emplace_back(without_ports(from));
    for (const port& end : std::span{from.ports}.subspan(from.is_switch() ? 0 : 1)) {
      snapshot::port& own = into.ports[end.number];
      describe_port(end, own);
      if (own.linked()) own.lanes = all_lanes_at(end);
    }
    if (from.is_switch()) describe_switch(from, into);
  }
  return made;
}

snapshot snapshot_of(const node_list& nodes, std::span<const port* const> ports, inspect::depth how_deep) {
  snapshot made{.depth = how_deep};
  std::vector<node_index> places(nodes.size(), no_node);
  for (const port* end : ports) {
    const node& from = *end->node;
    if (places[from.index] != no_node) continue;
    places[from.index] = static_cast<node_index>(made.nodes.size());
    snapshot::node& into = made.nodes.emplace_back(without_ports(from));
    for (const port& any : std::span{from.ports}.subspan(1)) {
      into.ports[any.number].state = from.is_switch() ? any.state() : port_state::down;
      if (from.is_switch() && any.is_up() && any.peer->node->silent)
        made.gaps.push_back({{places[from.index], any.number}, inspect::gap::subject::neighbor, "it is hung"});
    }
    if (from.is_switch() && how_deep >= inspect::depth::routes) describe_switch(from, into);
  }
  for (const port* end : ports) {
    snapshot::port& own = made.nodes[places[end->node->index]].ports[end->number];
    describe_port(*end, own);
    if (own.linked()) own.peer.node = places[own.peer.node];
  }
  return made;
}

void add_members(const node_list& nodes, const host_register& hosts, snapshot& made) {
  if (hosts.size() == 0) return;
  std::map<guid, node_index> places;
  for (node_index index = 0; index < made.nodes.size(); ++index) places.emplace(made.nodes[index].guid, index);
  for (const node& owner : nodes) {
    const auto place = places.find(owner.guid);
    for (const port& end : owner.ports) {
      const host_standing* const host = place == places.end() ? nullptr : hosts.at(end);
      if (host == nullptr || !made.at({place->second, end.number}).linked()) continue;
      for (const lid group : host->groups) made.members.push_back({group, {place->second, end.number}});
      if (hosts.has_failed(*host) && !owner.silent)
        made.failed_joins.push_back({{place->second, end.number}, host->trouble});
    }
  }
  std::ranges::sort(made.members);
}

void keep_levels(const snapshot& saved, snapshot& now) {
  const auto same_routes = [](const snapshot::node& one, const snapshot::node& other) {
    return one.routes == other.routes && one.ports.size() == other.ports.size();
  };
  if (!std::ranges::equal(saved.nodes, now.nodes, same_routes)) return;
  for (std::size_t index = 0; index < now.nodes.size(); ++index) {
    for (std::size_t number = 0; number < now.nodes[index].ports.size(); ++number)
      now.nodes[index].ports[number].service_levels = saved.nodes[index].ports[number].service_levels;
  }
}

void restore_snapshot(const snapshot& saved, node_list& nodes) {
  if (saved.depth == inspect::depth::cables) return;
  for (node& into : nodes) {
    const snapshot::node& from = saved.nodes[into.index];
    for (std::size_t number = into.is_switch() ? 0 : 1; number < into.ports.size(); ++number) {
      const snapshot::port& end = from.ports[number];
      if (end.linked()) restore_link(end, saved.at(end.peer), into.ports[number]);
      restore_port(end, into.ports[number]);
    }
    if (into.is_switch()) restore_switch(from, into);
  }
  const lid sm_lid = likeliest_sm_lid(saved);
  for (node& owner : nodes) {
    for (port& end : owner.ports) {
      if (end.peer != nullptr) train(end);
      if (end.is_end_port() && !saved.has(inspect::aspect::port_settings)) end.info.sm_lid = raw(sm_lid);
    }
  }
}

}  // namespace madbind::sim
