// Cabling that differs from that of its like, and so slows a job although nothing is broken.
#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "transport/ib/audit/naming.hpp"
#include "transport/ib/traffic/loads.hpp"

namespace madbind::inspect {
namespace {

/// The key with the highest count, and of several such the last.
template <class Key>
std::pair<Key, std::size_t> highest_count_in(const std::map<Key, std::size_t>& counts) {
  return *std::ranges::max_element(counts, {}, [](const auto& entry) { return std::tie(entry.second, entry.first); });
}

struct cabled_adapter {
  port_ref port;
  std::string_view device;
  node_index leaf;
};

using device_set = std::set<std::string_view>;

/// Servers of different models number their adapters differently, so only those with the same devices are compared.
/// One that lacks a cable goes with the commonest model that has all of its devices.
std::map<device_set, std::vector<cabled_adapter>> adapters_by_model(const snapshot& fabric) {
  std::map<std::string_view, std::pair<device_set, std::vector<cabled_adapter>>> servers;
  for (const port_ref end : hosts_of(fabric)) {
    const adapter_name name = adapter_name_of(fabric.nodes[end.node]);
    const node_index leaf = fabric.at(end).peer.node;
    if (name.device.empty() || !fabric.nodes[leaf].is_switch()) continue;
    servers[name.server].first.insert(name.device);
    servers[name.server].second.push_back({end, name.device, leaf});
  }
  std::map<device_set, std::size_t> models;
  for (const auto& [name, server] : servers) ++models[server.first];
  std::map<device_set, std::vector<cabled_adapter>> found;
  for (const auto& [name, server] : servers) {
    if (server.first.size() < 2) continue;
    const device_set* best = &server.first;
    for (const auto& [devices, count] : models) {
      if (count > models.at(*best) && std::ranges::includes(devices, server.first)) best = &devices;
    }
    found[*best].insert(found[*best].end(), server.second.begin(), server.second.end());
  }
  return found;
}

/// A leaf serves a rail if two thirds of its adapters, and at least two, are the same device of their servers. The
/// tree is rail-optimised if three quarters of all adapters are on their rail.
std::vector<route_loads::stray_adapter> strays_among(std::span<const cabled_adapter> adapters) {
  std::map<node_index, std::map<std::string_view, std::size_t>> devices;
  std::map<node_index, std::size_t> totals;
  for (const cabled_adapter& next : adapters) {
    ++devices[next.leaf][next.device];
    ++totals[next.leaf];
  }
  std::vector<route_loads::stray_adapter> strays;
  std::size_t on_rail = 0;
  for (const cabled_adapter& next : adapters) {
    const auto [rail, count] = highest_count_in(devices[next.leaf]);
    if (count < 2 || 3 * count < 2 * totals[next.leaf]) continue;
    if (rail == next.device) {
      ++on_rail;
    } else {
      strays.push_back({next.port, std::string{rail}});
    }
  }
  if (4 * on_rail < 3 * adapters.size()) strays.clear();
  return strays;
}

}  // namespace

std::vector<route_loads::thin_leaf> thin_leaves_of(const forwarding& tables, std::span<const port_ref> hosts) {
  const snapshot& fabric = tables.fabric();
  std::map<node_index, std::size_t> hosts_at;
  std::set<node_index> of_interest;
  for (const port_ref end : hosts_of(fabric)) {
    for (const port_ref plane : planes_of(fabric, end)) {
      const node_index first = fabric.at(plane).peer.node;
      if (fabric.nodes[first].is_switch()) ++hosts_at[first];
      if (std::ranges::binary_search(hosts, end)) of_interest.insert(first);
    }
  }
  if (hosts_at.empty()) return {};
  // A spine may have a host or two, such as the SM's, and is no leaf for that.
  const std::size_t enough = highest_count_in(hosts_at).second / 4;
  std::erase_if(hosts_at, [enough](const auto& entry) { return entry.second <= enough; });

  const auto uplinks_of = [&](node_index leaf) {
    unsigned count = 0;
    for (unsigned number = 1; number <= fabric.nodes[leaf].port_count(); ++number) {
      const forwarding::step& link = tables.leave({leaf, static_cast<std::uint8_t>(number)});
      if (link.entry.node != no_node && link.entry.node != leaf && fabric.nodes[link.entry.node].is_switch() &&
          link.fate != fate::link_inactive)
        ++count;
    }
    return count;
  };
  const auto model_of = [&fabric](node_index leaf) {
    return std::pair{fabric.nodes[leaf].device_id, fabric.nodes[leaf].port_count()};
  };
  std::map<std::pair<std::uint16_t, unsigned>, std::map<unsigned, std::size_t>> by_model;
  for (const auto& [leaf, count] : hosts_at) ++by_model[model_of(leaf)][uplinks_of(leaf)];
  std::vector<route_loads::thin_leaf> thin;
  for (const auto& [leaf, count] : hosts_at) {
    const route_loads::thin_leaf own{leaf, uplinks_of(leaf), highest_count_in(by_model[model_of(leaf)]).first};
    if (own.uplinks < own.usual_uplinks && of_interest.contains(leaf)) thin.push_back(own);
  }
  std::ranges::sort(thin, {}, [](const route_loads::thin_leaf& next) { return std::pair{next.uplinks, next.node}; });
  return thin;
}

std::vector<route_loads::stray_adapter> stray_adapters_of(const snapshot& fabric, std::span<const port_ref> hosts) {
  std::vector<route_loads::stray_adapter> strays;
  for (const auto& [model, adapters] : adapters_by_model(fabric)) {
    for (route_loads::stray_adapter& next : strays_among(adapters)) {
      if (std::ranges::binary_search(hosts, next.port)) strays.push_back(std::move(next));
    }
  }
  return strays;
}

}  // namespace madbind::inspect
