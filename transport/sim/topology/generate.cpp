#include "transport/sim/topology/generate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <string>
#include <utility>

#include "transport/base/text.hpp"

namespace madbind::sim {
namespace {

[[noreturn]] void refuse(std::string cause) { throw failure{{errc::bad_topology, std::move(cause)}}; }

constexpr std::size_t divide_up(std::size_t count, std::size_t each) noexcept { return (count + each - 1) / each; }

/// What follows the generator's name: "SIZE,name=value,...".
class arguments {
public:
  explicit arguments(std::string_view text) : size_{text.substr(0, text.find(','))} {
    for (text.remove_prefix(size_.size()); !text.empty();) {
      const std::string_view item = text.substr(1, text.find(',', 1) - 1);
      const std::size_t equals = item.find('=');
      if (equals == std::string_view::npos || !named_.emplace(item.substr(0, equals), item.substr(equals + 1)).second) {
        refuse(fmt::format("{} is not a name=value of its own", base::quote(item)));
      }
      text.remove_prefix(item.size() + 1);
    }
  }

  [[nodiscard]] std::string_view size() const noexcept { return size_; }

  static std::size_t number(std::string_view what, std::string_view text, std::size_t least, std::size_t most) {
    const auto value = base::parse_digits<std::size_t>(text);
    if (!value || *value < least || *value > most) {
      refuse(fmt::format("{} must be a number from {} to {}, not {}", what, least, most, base::quote(text)));
    }
    return *value;
  }

  std::size_t take_number(std::string_view name, std::size_t least, std::size_t most, std::size_t unless_given = 0) {
    const auto entry = named_.extract(name);
    return entry ? number(name, entry.mapped(), least, most) : unless_given;
  }

  link_rate take_rate(std::string_view unless_given = "4xEDR") {
    const auto entry = named_.extract("rate");
    const auto rate = parse_rate(entry ? entry.mapped() : unless_given);
    if (!rate) refuse(fmt::format("{} is not a rate such as 4xHDR", base::quote(entry.mapped())));
    return *rate;
  }

  void expect_no_more() const {
    if (!named_.empty()) refuse(fmt::format("there is no option {}", base::quote(named_.begin()->first)));
  }

private:
  std::string_view size_;
  std::map<std::string_view, std::string_view> named_;
};

class assembly {
public:
  assembly(std::size_t node_count, link_rate rate, const limits& bounds) : rate_{rate} {
    if (node_count > bounds.topology_nodes) {
      refuse(fmt::format("that makes {} nodes, and the limit topology_nodes is {}", node_count, bounds.topology_nodes));
    }
    fabric_.nodes.reserve(node_count);
    fabric_.notes.reserve(node_count);
  }

  void add_hosts(std::size_t count) { add(node_type::channel_adapter, "host", count, 1); }
  void add_servers(std::size_t count, std::size_t adapters) {
    for (std::size_t index = 0; index < count * adapters; ++index)
      add_one(node_type::channel_adapter, fmt::format("host{} mlx5_{}", 1 + (index / adapters), index % adapters), 1);
  }
  /// Builds one into each switch, on its last port.
  void add_aggregation_nodes() {
    for (std::size_t index = 0, count = fabric_.nodes.size(); index < count; ++index) {
      if (!fabric_.nodes[index].is_switch()) continue;
      topology::node& added = add_one(node_type::channel_adapter, fabric_.nodes[index].description + "-sharp", 1);
      added.description = "Mellanox Technologies Aggregation Node";
      added.vendor_id = 0x2c9;
      added.device_id = 0xcf09;
      added.system_guid = fabric_.nodes[index].system_guid;
      link(index, fabric_.nodes[index].port_count(), fabric_.nodes.size() - 1, 1);
    }
  }
  /// Returns the index of the first.
  node_index add_switches(std::string_view role, std::size_t count, std::size_t ports) {
    return add(node_type::switch_node, role, count, ports);
  }

  void link(std::size_t one, std::size_t one_port, std::size_t other, std::size_t other_port) {
    plug(one, one_port, other, other_port);
    plug(other, other_port, one, one_port);
  }

  /// The hosts are the first nodes, and take the first `each` ports of one switch after another.
  void link_hosts(std::size_t count, node_index first_switch, std::size_t each) {
    for (std::size_t host = 0; host < count; ++host) link(host, 1, first_switch + (host / each), 1 + (host % each));
  }

  topology finish() { return std::move(fabric_); }

private:
  node_index add(node_type type, std::string_view role, std::size_t count, std::size_t ports) {
    const auto first = static_cast<node_index>(fabric_.nodes.size());
    for (std::size_t number = 1; number <= count; ++number) add_one(type, fmt::format("{}{}", role, number), ports);
    return first;
  }

  topology::node& add_one(node_type type, const std::string& name, std::size_t ports) {
    const bool is_switch = type == node_type::switch_node;
    // From the range that IEEE leaves to local administration, so never a real device's.
    const guid id{is_switch ? 0x0200'0000'0200'0000 + ++switches_ : 0x0200'0000'0100'0000 + (2 * ++adapters_)};
    topology::node& node =
        fabric_.nodes.emplace_back(topology::node{.type = type, .guid = id, .system_guid = id, .description = name});
    node.ports.resize(ports + 1);
    fabric_.notes.push_back({name, std::vector(ports + 1, port_notes{rate_})});
    node.ports[is_switch ? 0 : 1].guid = is_switch ? id : guid{raw(id) + 1};
    return node;
  }

  void plug(std::size_t node, std::size_t port, std::size_t peer, std::size_t peer_port) {
    topology::port& end = fabric_.nodes.at(node).ports.at(port);
    end.peer = {static_cast<node_index>(peer), static_cast<std::uint8_t>(peer_port)};
    end.rate = rate_;
  }

  topology fabric_;
  link_rate rate_;
  std::uint64_t switches_ = 0;
  std::uint64_t adapters_ = 0;
};

constexpr std::size_t fat_tree_capacity(std::size_t radix, std::size_t levels) noexcept {
  return levels == 2 ? radix * radix / 2 : radix * radix * radix / 4;
}

// Sizes that real switches have. 36 ports serve for both depths before anything larger is tried.
std::pair<std::size_t, std::size_t> fat_tree_shape(std::size_t hosts, std::size_t radix, std::size_t levels) {
  constexpr std::array<std::pair<std::size_t, std::size_t>, 8> usual{
      {{12, 2}, {24, 2}, {36, 2}, {36, 3}, {64, 2}, {64, 3}, {128, 2}, {128, 3}}};
  for (const auto& [usual_radix, depth] : usual) {
    const std::size_t ports = radix == 0 ? usual_radix : radix;
    if ((levels == 0 || levels == depth) && hosts <= fat_tree_capacity(ports, depth)) return {ports, depth};
  }
  refuse(fmt::format("{} hosts do not fit; raise radix or levels", hosts));
}

topology fat_tree(arguments given, const limits& bounds) {
  const std::size_t hosts = arguments::number("the number of hosts", given.size(), 1, UINT32_MAX);
  const std::size_t wanted_radix = given.take_number("radix", 2, 254);
  const std::size_t wanted_levels = given.take_number("levels", 2, 3);
  const link_rate rate = given.take_rate();
  given.expect_no_more();
  if (wanted_radix % 2 != 0) refuse("radix must be even: half of a switch's ports lead up");
  if (hosts > bounds.topology_nodes) refuse(fmt::format("the limit topology_nodes is {}", bounds.topology_nodes));
  const auto [radix, levels] = fat_tree_shape(hosts, wanted_radix, wanted_levels);

  const std::size_t half = radix / 2;
  const std::size_t leaves = divide_up(hosts, half);
  const std::size_t leaves_per_pod = levels == 2 ? leaves : half;
  const std::size_t spines = divide_up(leaves, leaves_per_pod) * half;
  const std::size_t cores = levels == 2 ? 0 : half * half;

  assembly parts{hosts + leaves + spines + cores, rate, bounds};
  parts.add_hosts(hosts);
  const node_index first_leaf = parts.add_switches("leaf", leaves, radix);
  const node_index first_spine = parts.add_switches("spine", spines, radix);
  const node_index first_core = parts.add_switches("core", cores, radix);
  parts.link_hosts(hosts, first_leaf, half);
  for (std::size_t up = 0; up < half; ++up) {
    for (std::size_t leaf = 0; leaf < leaves; ++leaf) {
      const std::size_t spine = (leaf / leaves_per_pod * half) + up;
      parts.link(first_leaf + leaf, half + 1 + up, first_spine + spine, 1 + (leaf % leaves_per_pod));
    }
    for (std::size_t spine = 0; cores != 0 && spine < spines; ++spine) {
      parts.link(first_spine + spine, half + 1 + up, first_core + (spine % half * half) + up, 1 + (spine / half));
    }
  }
  return parts.finish();
}

// Today's switches have 64 ports, of which half lead up.
constexpr std::size_t rail_radix = 64;
constexpr std::size_t rail_half = rail_radix / 2;

/// The top level has as few switches as can take the uplinks of that many, but at least two.
constexpr std::size_t parallel_cables(std::size_t below) noexcept {
  return std::min(std::bit_floor(rail_radix / below), rail_half / 2);
}

// Adapter N of each server in a group of 32 goes to leaf N of that group.
topology rails(arguments given, const limits& bounds) {
  const std::size_t servers = arguments::number("the number of servers", given.size(), 1, 65536);
  const std::size_t adapters = given.take_number("adapters", 1, 32, 8);
  const std::size_t sharp = given.take_number("sharp", 0, 1);
  const link_rate rate = given.take_rate("4xNDR");
  given.expect_no_more();
  const std::size_t leaves = divide_up(servers, rail_half) * adapters;
  if (leaves > rail_radix * rail_half) refuse("three levels of switches hold at most 65536 adapters");

  const std::size_t pods = leaves <= rail_radix ? 0 : divide_up(leaves, rail_half);
  const std::size_t cables = parallel_cables(pods == 0 ? leaves : pods);
  const std::size_t tops = rail_half / cables;
  const std::size_t spines = pods == 0 ? tops : pods * rail_half;
  const std::size_t cores = pods == 0 ? 0 : rail_half * tops;
  assembly parts{(servers * adapters) + ((leaves + spines + cores) * (1 + sharp)), rate, bounds};
  parts.add_servers(servers, adapters);
  const node_index first_leaf = parts.add_switches("leaf", leaves, rail_radix + sharp);
  const node_index first_spine = parts.add_switches("spine", spines, rail_radix + sharp);
  const node_index first_core = parts.add_switches("core", cores, rail_radix + sharp);
  for (std::size_t index = 0; index < servers * adapters; ++index) {
    const std::size_t server = index / adapters;
    parts.link(index, 1, first_leaf + (server / rail_half * adapters) + (index % adapters), 1 + (server % rail_half));
  }
  for (std::size_t up = 0; up < rail_half; ++up) {
    const auto link_to_top = [&](std::size_t from, std::size_t first_top, std::size_t place) {
      parts.link(from, rail_half + 1 + up, first_top + (up / cables), 1 + (place * cables) + (up % cables));
    };
    for (std::size_t leaf = 0; leaf < leaves; ++leaf) {
      if (pods == 0) link_to_top(first_leaf + leaf, first_spine, leaf);
      if (pods != 0)
        parts.link(first_leaf + leaf, rail_half + 1 + up, first_spine + (leaf / rail_half * rail_half) + up,
                   1 + (leaf % rail_half));
    }
    for (std::size_t spine = 0; pods != 0 && spine < spines; ++spine)
      link_to_top(first_spine + spine, first_core + (spine % rail_half * tops), spine / rail_half);
  }
  if (sharp != 0) parts.add_aggregation_nodes();
  return parts.finish();
}

// Each group is a two-level fat tree, and each spine has a link to its counterpart in every other group.
topology dragonfly_plus(arguments given, const limits& bounds) {
  const std::size_t groups = arguments::number("the number of groups", given.size(), 1, most_ports);
  const std::size_t width = given.take_number("leaves", 1, most_ports, 4);
  const std::size_t hosts = given.take_number("hosts", 1, most_ports, width);
  const link_rate rate = given.take_rate();
  given.expect_no_more();
  if (width + std::max(hosts, groups - 1) > most_ports) refuse("a switch would need more than 255 ports");

  const std::size_t leaves = groups * width;
  assembly parts{leaves * (hosts + 2), rate, bounds};
  parts.add_hosts(leaves * hosts);
  const node_index first_leaf = parts.add_switches("leaf", leaves, hosts + width);
  const node_index first_spine = parts.add_switches("spine", leaves, width + groups - 1);
  parts.link_hosts(leaves * hosts, first_leaf, hosts);
  for (std::size_t index = 0; index < leaves; ++index) {
    const std::size_t group = index / width;
    const std::size_t place = index % width;
    for (std::size_t up = 0; up < width; ++up)
      parts.link(first_leaf + index, hosts + 1 + up, first_spine + (group * width) + up, 1 + place);
    for (std::size_t other = group + 1; other < groups; ++other) {
      parts.link(first_spine + index, width + other, first_spine + (other * width) + place, width + 1 + group);
    }
  }
  return parts.finish();
}

topology torus(arguments given, const limits& bounds) {
  std::vector<std::size_t> sides;
  std::size_t switches = 1;
  const std::string shape = std::string{given.size()} + 'x';
  for (std::size_t start = 0, end = 0; (end = shape.find('x', start)) != std::string::npos; start = end + 1) {
    switches *=
        sides.emplace_back(arguments::number("a side", std::string_view{shape}.substr(start, end - start), 1, 65535));
    if (sides.size() > 6) refuse("there are at most 6 dimensions");
    if (switches > bounds.topology_nodes) refuse(fmt::format("the limit topology_nodes is {}", bounds.topology_nodes));
  }
  const std::size_t hosts = given.take_number("hosts", 1, most_ports - (2 * sides.size()), 1);
  const link_rate rate = given.take_rate();
  given.expect_no_more();

  assembly parts{switches * (hosts + 1), rate, bounds};
  parts.add_hosts(switches * hosts);
  const node_index first = parts.add_switches("switch", switches, hosts + (2 * sides.size()));
  parts.link_hosts(switches * hosts, first, hosts);
  std::size_t stride = 1;
  std::size_t forwards = hosts + 1;
  for (const std::size_t side : sides) {
    for (std::size_t index = 0; side > 1 && index < switches; ++index) {
      const bool wraps = index / stride % side == side - 1;
      parts.link(first + index, forwards, first + (wraps ? index - ((side - 1) * stride) : index + stride),
                 forwards + 1);
    }
    stride *= side;
    forwards += 2;
  }
  return parts.finish();
}

struct generator {
  std::string_view prefix;
  topology (*make)(arguments, const limits&);
  std::string_view usage;
};

constexpr std::array<generator, 4> generators{{
    {"fat-tree:", fat_tree, "fat-tree:HOSTS[,radix=PORTS][,levels=2|3][,rate=4xEDR]"},
    {"rails:", rails, "rails:SERVERS[,adapters=8][,rate=4xNDR][,sharp=1]"},
    {"dragonfly+:", dragonfly_plus, "dragonfly+:GROUPS[,leaves=4][,hosts=PER_LEAF][,rate=4xEDR]"},
    {"torus:", torus, "torus:4x4x4[,hosts=PER_SWITCH][,rate=4xEDR]"},
}};

const generator* generator_for(std::string_view spec) {
  const auto* found =
      std::ranges::find_if(generators, [spec](const generator& one) { return spec.starts_with(one.prefix); });
  return found == generators.end() ? nullptr : found;
}

}  // namespace

bool is_generator(std::string_view spec) { return generator_for(spec) != nullptr; }

result<topology> generate_topology(std::string_view spec, const limits& bounds) {
  const generator* chosen = generator_for(spec);
  if (chosen == nullptr) return error{errc::bad_topology, base::quote(spec) + " names no generator"};
  try {
    return chosen->make(arguments{spec.substr(chosen->prefix.size())}, bounds);
  } catch (const failure& refusal) {
    return error{errc::bad_topology,
                 fmt::format("{}: {} (the form is {})", base::quote(spec), refusal.what(), chosen->usage)};
  }
}

}  // namespace madbind::sim
