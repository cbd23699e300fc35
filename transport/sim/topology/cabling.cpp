#include "transport/sim/topology/cabling.hpp"

#include <fmt/core.h>

#include <utility>

namespace madbind::sim {

node_index cabling::add_node(topology::node node, const source_line& where) {
  const guid id = node.guid;
  node_notes notes{node.guid_is_invented ? node.description : name_by_guid(node.type, id),
                   std::vector<port_notes>(node.ports.size())};
  if (node.system_guid == guid{}) node.system_guid = id;
  names_.push_back(fabric_.keep(notes.name));
  const node_index index = fabric_.add_node(std::move(node), std::move(notes), where);
  by_guid_.emplace(id, index);
  return index;
}

std::optional<node_index> cabling::find(guid node) const {
  const auto found = by_guid_.find(node);
  return found == by_guid_.end() ? std::nullopt : std::optional{found->second};
}

port_ref cabling::port_of(node_index node, unsigned number, const source_line& where) const {
  const topology::node& owner = fabric_.node(node);
  if (number > owner.port_count() || (number == 0 && !owner.is_switch()))
    reject(where, fmt::format("{} has {} ports, so there is no port {}", base::quote(owner.description),
                              owner.port_count(), number));
  return {node, static_cast<std::uint8_t>(number)};
}

bool cabling::add_cable(port_ref one, port_ref other, const source_line& where) {
  if (one.number == 0 || other.number == 0) reject(where, "port 0 cannot have a cable");
  if (one == other) reject(where, "a cable cannot have both ends at one port");
  for (const auto& [near, far] : {std::pair{one, other}, std::pair{other, one}}) {
    const auto [known, is_new] = cables_.try_emplace(near, listed_cable{far, where.number});
    if (!is_new && known->second.peer == far) return false;
    if (!is_new) {
      reject(where, fmt::format("port {} of {} has another cable on line {}", near.number,
                                base::quote(fabric_.node(near.node).description), known->second.line));
    }
    fabric_.add_claim(
        {.where = where, .near = near, .peer_name = names_[far.node], .peer_port = far.number, .rate = at(near).rate});
  }
  return true;
}

}  // namespace madbind::sim
