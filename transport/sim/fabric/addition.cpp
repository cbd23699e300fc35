#include "transport/sim/fabric/addition.hpp"

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <utility>
#include <vector>

#include "transport/base/text.hpp"

namespace madbind::sim {
namespace {

using base::quote;

/// The description of the node that has each node GUID and port GUID.
class guid_owners {
public:
  explicit guid_owners(const node_list& nodes) {
    for (const node& next : nodes) add(next);
  }

  void add(const node& owner) {
    owners_.emplace(owner.guid, owner.description);
    for (const port& end : owner.ports) {
      if (end.is_end_port()) owners_.emplace(end.guid, owner.description);
    }
  }

  void require_unused(const node& fresh) const {
    std::vector<guid> wanted{fresh.guid};
    for (const port& end : fresh.ports) wanted.push_back(end.guid);
    for (const guid id : wanted) {
      if (const auto taken = owners_.find(id); taken != owners_.end()) {
        refuse(errc::in_use, "{} cannot have the GUID {:#018x}: it exists already, on {}", quote(fresh.description),
               raw(id), quote(taken->second));
      }
    }
  }

  /// A file that gives no GUIDs counts from the same start as any other.
  void replace_guesses(node& fresh, const topology::node& listed, const node_notes& notes) const {
    const auto find_unused = [this](guid& id) {
      while (id == guid{} || owners_.contains(id)) id = guid{raw(id) + (std::uint64_t{1} << 32)};
    };
    const bool is_own_system = fresh.system_guid == fresh.guid;
    if (listed.guid_is_invented) find_unused(fresh.guid);
    if (is_own_system) fresh.system_guid = fresh.guid;
    for (std::size_t number = 0; number < fresh.ports.size(); ++number) {
      if (notes.ports[number].guid_is_guess) find_unused(fresh.ports[number].guid);
    }
  }

private:
  boost::unordered_flat_map<guid, std::string_view> owners_;
};

struct addition {
  std::vector<node> nodes;  ///< With no cables. They are numbered on from the fabric's last.
  std::vector<std::pair<port_ref, port_ref>> cables;
};

class planner {
public:
  planner(const inventory& fabric, const topology& part) : fabric_{fabric}, part_{part}, guids_{fabric.nodes} {
    for (const node& next : fabric.nodes) {
      by_guid_.emplace(next.guid, next.index);
      by_name_.emplace(next.given_name, next.index);
      if (!by_description_.emplace(next.description, next.index).second) by_description_[next.description] = no_node;
    }
  }

  addition plan() && {
    made_.nodes.reserve(part_.nodes.size());  // `guids_` points to them.
    for (node_index index = 0; index < part_.nodes.size(); ++index) place_node(index);
    // Those to the fabric come first, so that a node which states no rate takes the fabric's.
    for (const bool to_fabric : {true, false}) {
      for (node_index index = 0; index < part_.nodes.size(); ++index) place_cables(index, to_fabric);
    }
    if (made_.nodes.empty() && made_.cables.empty())
      refuse(errc::in_use, "all of those nodes and cables are in the fabric already");
    return std::move(made_);
  }

private:
  template <class Map, class Key>
  static node_index look_up(const Map& in, const Key& key) {
    const auto found = in.find(key);
    return found == in.end() ? no_node : found->second;
  }

  [[nodiscard]] node_index named(const node_notes& notes) const {
    if (const node_index index = look_up(by_name_, notes.name); index != no_node) return index;
    if (const auto id = guid_in_name(notes.name); id && by_guid_.contains(*id)) return by_guid_.at(*id);
    return fabric_.find(notes.name).value().node;
  }

  /// The node of the fabric that `listed` describes again, if any.
  [[nodiscard]] node_index twin_of(const topology::node& listed, const node_notes& notes) const {
    if (const node_index namesake = look_up(by_name_, notes.name); namesake != no_node) {
      if (listed.guid_is_invented || listed.guid == fabric_.nodes[namesake].guid) return namesake;
      refuse(errc::in_use, "the fabric has a node {} already, with another GUID", quote(notes.name));
    }
    if (listed.guid_is_invented) return look_up(by_description_, notes.name);
    const node_index same = look_up(by_guid_, listed.guid);
    return same != no_node && fabric_.nodes[same].description == listed.description ? same : no_node;
  }

  void place_node(node_index index) {
    const topology::node& listed = part_.nodes[index];
    const node_notes& notes = part_.notes[index];
    if (notes.is_only_named) return places_.push_back(named(notes));
    if (const node_index twin = twin_of(listed, notes); twin != no_node) {
      if (fabric_.nodes[twin].type != listed.type)
        refuse(errc::in_use, "the fabric has a node {} already, of another kind", quote(notes.name));
      for (const capacity_field& field : capacity_fields) {
        const std::uint16_t stated = notes.capacities.*field.value;
        if (stated == usual_capacities.*field.value || stated == fabric_.nodes[twin].capacities.*field.value) continue;
        refuse(errc::in_use, "the fabric has a node {} already, with another value for {}; `fault device` changes that",
               quote(notes.name), field.key);
      }
      return places_.push_back(twin);
    }
    places_.push_back(static_cast<node_index>(fabric_.nodes.size() + made_.nodes.size()));
    node& fresh = made_.nodes.emplace_back(make_node(part_, index));
    for (std::size_t number = 0; number < fresh.ports.size(); ++number)
      fresh.ports[number].has_own_rate = listed.ports[number].linked() && !notes.ports[number].rate_is_guess;
    guids_.replace_guesses(fresh, listed, notes);
    guids_.require_unused(fresh);
    guids_.add(fresh);
  }

  [[nodiscard]] bool is_there(port_ref end) const noexcept { return end.node < fabric_.nodes.size(); }

  [[nodiscard]] port_ref place_of(port_ref in_part) const {
    const port_ref end{places_[in_part.node], in_part.number};
    if (!is_there(end) || end.number <= fabric_.nodes[end.node].port_count()) return end;
    const node& owner = fabric_.nodes[end.node];
    refuse(errc::no_such_port, "{} has ports 1 to {}, so not {}", quote(owner.description), owner.port_count(),
           end.number);
  }

  void take(port_ref end) {
    if (is_there(end)) require_free(fabric_.at(end));
    // A part can name one node in two ways.
    if (!taken_.emplace(std::uint64_t{end.node} << 8 | end.number).second) {
      refuse(errc::in_use, "port {} of {} is given two cables", end.number, quote(fabric_.nodes[end.node].description));
    }
  }

  void place_cables(node_index index, bool to_fabric) {
    for (unsigned number = 1; number <= part_.nodes[index].port_count(); ++number) {
      const port_ref near{index, static_cast<std::uint8_t>(number)};
      if (!part_.at(near).linked() || part_.at(near).peer < near) continue;
      const port_ref one = place_of(near);
      const port_ref other = place_of(part_.at(near).peer);
      if ((is_there(one) || is_there(other)) != to_fabric) continue;
      if (is_there(one) && is_there(other) && fabric_.at(one).peer == &fabric_.at(other) &&
          !fabric_.at(one).cable.pulled)
        continue;
      take(one);
      take(other);
      made_.cables.emplace_back(one, other);
    }
  }

  const inventory& fabric_;
  const topology& part_;
  guid_owners guids_;
  boost::unordered_flat_map<guid, node_index> by_guid_;
  boost::unordered_flat_map<std::string_view, node_index> by_name_;
  boost::unordered_flat_map<std::string_view, node_index> by_description_;  ///< No node, if several have it.
  boost::unordered_flat_set<std::uint64_t> taken_;
  std::vector<node_index> places_;  ///< By the part's index.
  addition made_;
};

}  // namespace

void join(port& one, port& other, context& fabric) {
  for (port* end : {&one, &other}) {
    port* const old = end->peer;
    if (old == nullptr) continue;
    fabric.impairments.forget_link(*end);
    recable(*old, nullptr, old->rate);
    recable(*end, nullptr, end->rate);
  }
  const std::optional<link_rate> near = ability_of(one);
  const std::optional<link_rate> far = ability_of(other);
  recable(one, &other, near.value_or(far.value_or(link_rate{})));
  recable(other, &one, far.value_or(one.rate));
  fabric.train_link(one);
}

void add_part(const topology& part, std::size_t most_nodes, context& fabric) {
  addition planned = planner{fabric.hardware, part}.plan();
  if (fabric.hardware.nodes.size() + planned.nodes.size() > most_nodes)
    refuse(errc::bad_topology, "that makes more than {} nodes (the limit topology_nodes)", most_nodes);
  for (node& fresh : planned.nodes) install(std::move(fresh), fabric.hardware.nodes);
  for (const auto& [one, other] : planned.cables) join(fabric.hardware.at(one), fabric.hardware.at(other), fabric);
}

void give_new_guid(const node_list& nodes, node& target, guid wanted) {
  if (wanted == guid{} || raw(wanted) > UINT64_MAX - most_ports)
    refuse(errc::invalid_argument, "{:#x} cannot be a node's GUID", raw(wanted));
  node fresh;
  fresh.guid = wanted;
  fresh.description = target.description;
  for (const port& end : target.ports) {
    // Vendors differ in whether the first port shares its node's GUID, and the new card is like the old one.
    const guid own{raw(wanted) + (end.guid == target.guid ? 0 : end.number)};
    fresh.ports.emplace_back().guid = end.is_end_port() ? own : guid{};
  }
  guid_owners{nodes}.require_unused(fresh);
  for (std::size_t number = 0; number < target.ports.size(); ++number)
    target.ports[number].guid = fresh.ports[number].guid;
  if (target.system_guid == target.guid) target.system_guid = wanted;
  target.guid = wanted;
}

void require_free(const port& end) {
  if (end.peer == nullptr || end.cable.pulled) return;
  refuse(errc::in_use, "port {} of {} is in use: its cable leads to port {} of {}; unlink it first", end.number,
         quote(end.node->description), end.peer->number, quote(end.peer->node->description));
}

}  // namespace madbind::sim
