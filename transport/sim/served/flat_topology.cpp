#include "transport/sim/served/flat_topology.hpp"

#include "transport/sim/served/protocol.hpp"

namespace madbind::sim::protocol {
namespace {

/// Each of its ports follows, from 0.
struct listed_node {
  sim::capacities capacities;
  madbind::guid guid;
  madbind::guid system_guid;
  std::uint32_t vendor_id;
  std::uint16_t device_id;
  node_type type;
  std::uint8_t port_count;
  std::uint8_t enhanced_port0;
  std::uint8_t guid_is_guess;
  std::uint8_t is_only_named;
  text<256> name;
  text<sizeof(wire::node_description)> description;
};

struct listed_port {
  madbind::guid guid;
  port_ref peer;
  link_rate rate;
  std::uint8_t data_lanes;
  std::uint8_t rate_is_guess;
  std::uint8_t guid_is_guess;
};

template <class Record>
void append(std::string& bytes, const Record& record) {
  bytes.append(reinterpret_cast<const char*>(&record), sizeof(record));
}

template <class Record>
bool take(std::string_view& bytes, Record& record) noexcept {
  if (bytes.size() < sizeof(record)) return false;
  bytes.copy(reinterpret_cast<char*>(&record), sizeof(record));
  bytes.remove_prefix(sizeof(record));
  return true;
}

error nonsense() { return {errc::bad_topology, "what was sent to the fabric is no topology"}; }

constexpr std::uint8_t flag(bool value) noexcept { return value ? 1 : 0; }

bool is_sound(const topology& part, port_ref place) {
  const topology::node& owner = part.nodes[place.node];
  const topology::port& end = part.at(place);
  const bool is_end_port = owner.is_switch() == (place.number == 0);
  if (!owner.is_only_named && is_end_port != (end.guid != guid{})) return false;
  if (end.rate.speed > link_speed::xdr || !parse_rate(to_string(end.rate))) return false;
  if (!changed(usual_capacities, {.data_lanes = end.data_lanes})) return false;
  if (!end.linked()) return true;
  return place.number != 0 && end.peer != place && end.peer.node < part.nodes.size() &&
         end.peer.number < part.nodes[end.peer.node].ports.size() && part.at(end.peer).peer == place;
}

}  // namespace

std::string flatten_part(const topology& part) {
  std::string bytes;
  for (const topology::node& node : part.nodes) {
    listed_node head{node.capacities,
                     node.guid,
                     node.system_guid,
                     node.vendor_id,
                     node.device_id,
                     node.type,
                     static_cast<std::uint8_t>(node.port_count()),
                     flag(node.enhanced_port0),
                     flag(node.guid_is_guess),
                     flag(node.is_only_named),
                     {},
                     {}};
    head.name.assign(node.name);
    head.description.assign(node.description);
    append(bytes, head);
    for (const topology::port& end : node.ports)
      append(bytes, listed_port{end.guid, end.peer, end.rate, end.data_lanes, flag(end.rate_is_guess),
                                flag(end.guid_is_guess)});
  }
  return bytes;
}

result<topology> restore_part(std::string_view bytes) {
  topology part;
  while (!bytes.empty()) {
    listed_node head{};
    if (!take(bytes, head) || head.port_count == 0 || raw(head.type) - 1U >= raw(node_type::router)) return nonsense();
    const result<capacities> able = changed(usual_capacities, head.capacities);
    if (!able) return nonsense();
    topology::node& node = part.nodes.emplace_back(topology::node{head.type,
                                                                  head.enhanced_port0 != 0,
                                                                  head.device_id,
                                                                  head.vendor_id,
                                                                  head.guid,
                                                                  head.system_guid,
                                                                  std::string{head.name.view()},
                                                                  std::string{head.description.view()},
                                                                  {},
                                                                  *able,
                                                                  head.guid_is_guess != 0,
                                                                  head.is_only_named != 0});
    for (listed_port end{}; node.ports.size() <= head.port_count;) {
      if (!take(bytes, end)) return nonsense();
      node.ports.push_back({.guid = end.guid,
                            .peer = end.peer,
                            .rate = end.rate,
                            .rate_is_guess = end.rate_is_guess != 0,
                            .guid_is_guess = end.guid_is_guess != 0,
                            .data_lanes = end.data_lanes});
    }
  }
  for (node_index index = 0; index < part.nodes.size(); ++index) {
    for (unsigned number = 0; number <= part.nodes[index].port_count(); ++number) {
      if (!is_sound(part, {index, static_cast<std::uint8_t>(number)})) return nonsense();
    }
  }
  return part;
}

}  // namespace madbind::sim::protocol
