#include "transport/sim/fabric/inventory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <vector>

#include "transport/base/text.hpp"
#include "transport/ib/audit/naming.hpp"

namespace madbind::sim {
namespace {

template <class Test>
std::vector<const node*> nodes_where(const node_list& nodes, Test test) {
  std::vector<const node*> found;
  for (const node& candidate : nodes) {
    if (test(candidate)) found.push_back(&candidate);
  }
  return found;
}

}  // namespace

port_ref inventory::usual_port(const node& owner) const {
  if (owner.is_switch()) return {owner.index, 0};
  if (vantage.node == owner.index) return vantage;
  const auto linked = std::ranges::find_if(owner.ports, [](const port& end) { return end.peer != nullptr; });
  return linked == owner.ports.end() ? port_ref{owner.index, 1} : linked->place();
}

std::optional<port_ref> inventory::find_guid(guid wanted) const {
  std::optional<port_ref> unlinked;
  for (const node& owner : nodes) {
    const auto end = std::ranges::find(owner.ports, wanted, &port::guid);
    if (end != owner.ports.end() && end->peer != nullptr) return end->place();
    if (end != owner.ports.end() && !unlinked) unlinked = end->place();
  }
  const auto owner = std::ranges::find(nodes, wanted, &node::guid);
  return owner == nodes.end() ? unlinked : usual_port(*owner);
}

result<port_ref> inventory::find(std::string_view text) const {
  if (text.empty()) return vantage.node != no_node ? vantage : usual_port(nodes[default_node_]);
  auto found = nodes_where(nodes, [text](const node& candidate) { return candidate.given_name == text; });
  if (found.empty())
    found = nodes_where(nodes, [text](const node& candidate) { return candidate.description == text; });
  if (found.empty()) {
    // Real descriptions have stray spaces that nobody types.
    found = nodes_where(nodes, [wanted = base::trim(text)](const node& candidate) {
      return base::trim(candidate.description) == wanted;
    });
  }
  if (found.size() == 1) return usual_port(*found.front());
  if (found.size() > 1) {
    return error{errc::no_such_node, fmt::format("{} nodes are described as {}; name one by its GUID, such as {:#018x}",
                                                 found.size(), base::quote(text), raw(found.front()->guid))};
  }
  if (const auto number = base::parse_guid_digits(base::trim(text)); number && *number != 0) {
    if (const auto place = find_guid(guid{*number})) return *place;
  }
  return error{errc::no_such_node,
               fmt::format("the fabric has no node with the name, description or GUID {}; one that it has is {}",
                           base::quote(text), base::quote(nodes.back().given_name))};
}

result<std::vector<base::adapter>> inventory::adapters_of(std::string_view server) const {
  std::map<std::string_view, const node*> by_device;
  std::string_view another;
  for (const node& candidate : nodes) {
    const auto [host, device] = inspect::split_adapter_name(candidate.description);
    if (candidate.type != node_type::channel_adapter || !base::is_device_name(device)) continue;
    if (host != server) {
      if (another.empty()) another = host;
    } else if (const auto [first, is_new] = by_device.emplace(device, &candidate); !is_new) {
      return error{errc::no_such_node,
                   fmt::format("{} and {} would be the same device of one server; attach at one by its GUID",
                               first->second->name(), candidate.name())};
    }
  }
  if (by_device.empty()) {
    return error{
        errc::no_such_node,
        fmt::format("no adapter has a description such as {}; {}", base::quote(fmt::format("{} mlx5_0", server)),
                    another.empty() ? "the fabric has none of that form, so name a node instead"
                                    : "a server that the fabric has is " + base::quote(another))};
  }
  std::vector<base::adapter> adapters;
  for (const auto& [device, owner] : by_device) {
    // Its name outlasts a new description and a new card, but two files may have given it out.
    const result<port_ref> named = owner->given_name.empty() ? result<port_ref>{port_ref{}} : find(owner->given_name);
    const bool has_name = named && named->node == owner->index && owner->given_name.find('\n') == std::string::npos;
    adapters.push_back({has_name ? owner->given_name : fmt::format("{:#018x}", raw(owner->guid)), std::string{device}});
  }
  return adapters;
}

port* inventory::end_port(port_ref place) noexcept {
  if (place.node >= nodes.size() || place.number >= nodes[place.node].ports.size()) return nullptr;
  return at(place).is_end_port() ? &at(place) : nullptr;
}

port& inventory::port_named(std::string_view node_name, std::uint8_t number, use wanted) {
  node& owner = node_named(node_name);
  const std::string name = base::quote(owner.description);
  const unsigned first = owner.is_switch() && wanted == use::any ? 0 : 1;
  if (number < first || number > owner.port_count())
    refuse(errc::no_such_port, "{} has ports {} to {}, so not {}", name, first, owner.port_count(), number);
  if (wanted == use::cable && owner.ports[number].peer == nullptr)
    refuse(errc::no_such_port, "the topology has no cable at port {} of {}", number, name);
  return owner.ports[number];
}

}  // namespace madbind::sim
