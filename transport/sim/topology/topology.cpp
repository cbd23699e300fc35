#include "transport/sim/topology/topology.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "transport/base/text.hpp"
#include "transport/sim/topology/generate.hpp"
#include "transport/sim/topology/read.hpp"

namespace madbind::sim {
namespace {

port_ref usual_port(const topology& fabric, node_index index) {
  const topology::node& node = fabric.nodes[index];
  if (node.is_switch()) return {index, 0};
  if (fabric.vantage.node == index) return fabric.vantage;
  const auto linked = std::ranges::find_if(node.ports, &topology::port::linked);
  return {index, static_cast<std::uint8_t>(linked == node.ports.end() ? 1 : linked - node.ports.begin())};
}

// Tools ask for FDR10 only on the devices that they know to have it, so a node that names none becomes one of those.
void make_fdr10_visible(topology::node& node) noexcept {
  const auto is_fdr10 = [](const topology::port& end) { return end.rate.speed == link_speed::fdr10; };
  if (node.device_id != 0 || node.vendor_id != 0 || std::ranges::none_of(node.ports, is_fdr10)) return;
  node.vendor_id = 0x2c9;
  node.device_id = node.is_switch() ? 0xc738 : 0x1003;
}

node_index best_default(const topology& fabric) {
  const auto best = std::ranges::max_element(fabric.nodes, {}, [](const topology::node& node) {
    return std::pair{std::ranges::any_of(node.ports, &topology::port::linked), node.type == node_type::channel_adapter};
  });
  return static_cast<node_index>(best - fabric.nodes.begin());
}

template <class Test>
std::vector<node_index> nodes_where(const topology& fabric, Test test) {
  std::vector<node_index> found;
  for (node_index index = 0; index < fabric.nodes.size(); ++index) {
    if (test(fabric.nodes[index])) found.push_back(index);
  }
  return found;
}

std::optional<port_ref> find_guid(const topology& fabric, guid wanted) {
  for (node_index index = 0; index < fabric.nodes.size(); ++index) {
    const auto& ports = fabric.nodes[index].ports;
    const auto port = std::ranges::find(ports, wanted, &topology::port::guid);
    if (port != ports.end() && port->linked()) return port_ref{index, static_cast<std::uint8_t>(port - ports.begin())};
  }
  const auto nodes = nodes_where(fabric, [wanted](const topology::node& node) { return node.guid == wanted; });
  if (!nodes.empty()) return usual_port(fabric, nodes.front());
  for (node_index index = 0; index < fabric.nodes.size(); ++index) {
    const auto& ports = fabric.nodes[index].ports;
    const auto port = std::ranges::find(ports, wanted, &topology::port::guid);
    if (port != ports.end()) return port_ref{index, static_cast<std::uint8_t>(port - ports.begin())};
  }
  return std::nullopt;
}

}  // namespace

result<port_ref> topology::find(std::string_view text) const {
  if (text.empty()) {
    if (vantage.node != no_node) return vantage;
    return usual_port(*this, default_node != no_node ? default_node : best_default(*this));
  }
  auto found = nodes_where(*this, [text](const node& candidate) { return candidate.name == text; });
  if (found.empty())
    found = nodes_where(*this, [text](const node& candidate) { return candidate.description == text; });
  if (found.empty()) {
    // Real descriptions have stray spaces that nobody types.
    found = nodes_where(*this, [wanted = base::trim(text)](const node& candidate) {
      return base::trim(candidate.description) == wanted;
    });
  }
  if (found.size() == 1) return usual_port(*this, found.front());
  if (found.size() > 1) {
    return error{errc::no_such_node, fmt::format("{} nodes are described as {}; name one by its GUID, such as {:#018x}",
                                                 found.size(), base::quote(text), raw(nodes[found.front()].guid))};
  }
  if (const auto number = base::parse_guid_digits(base::trim(text)); number && *number != 0) {
    if (const auto port = find_guid(*this, guid{*number})) return *port;
  }
  return error{errc::no_such_node,
               fmt::format("the fabric has no node with the name, description or GUID {}; one that it has is {}",
                           base::quote(text), base::quote(nodes.back().name))};
}

std::optional<guid> guid_in_name(std::string_view name) noexcept {
  if (name.size() != 18 || name[1] != '-' || std::string_view{"SHRshr"}.find(name[0]) == std::string_view::npos)
    return {};
  const auto digits = base::parse_digits<std::uint64_t>(name.substr(2), 16);
  return digits ? std::optional{guid{*digits}} : std::nullopt;
}

bool is_topology_text(std::string_view spec) {
  return spec.find('\n') != std::string_view::npos && ::access(std::string{spec}.c_str(), F_OK) != 0;
}

result<topology> load_topology(std::string_view spec, const limits& bounds, extent as) {
  try {
    result<topology> loaded = is_topology_text(spec) ? parse_topology(std::string{spec}, "the topology", bounds, as)
                              : is_generator(spec)   ? generate_topology(spec, bounds)
                                                     : read_topology(std::string{spec}, bounds, as);
    if (!loaded) return loaded;
    std::ranges::for_each(loaded->nodes, make_fdr10_visible);
    loaded->default_node = best_default(*loaded);
    return loaded;
  } catch (const std::bad_alloc&) {
    return error{errc::bad_topology, fmt::format("{} is too large for the memory available", base::quote(spec))};
  }
}

}  // namespace madbind::sim
