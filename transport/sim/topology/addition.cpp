#include "transport/sim/topology/addition.hpp"

#include <fmt/core.h>

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <string>

#include "transport/base/text.hpp"

namespace madbind::sim {
namespace {

using base::quote;

[[noreturn]] void refuse(errc code, std::string why) { throw failure{{code, std::move(why)}}; }

/// The node that has each node GUID and port GUID.
class guid_owners {
public:
  explicit guid_owners(const topology& fabric) {
    for (const topology::node& next : fabric.nodes) add(next);
  }

  void add(const topology::node& node) {
    owners_.emplace(node.guid, &node);
    for (const topology::port& end : node.ports) {
      if (end.guid != guid{}) owners_.emplace(end.guid, &node);
    }
  }

  [[nodiscard]] bool is_free(guid id) const { return id != guid{} && !owners_.contains(id); }

  [[nodiscard]] result<void> check_free(const topology::node& node) const {
    std::vector<guid> wanted{node.guid};
    for (const topology::port& end : node.ports) wanted.push_back(end.guid);
    for (const guid id : wanted) {
      if (const auto taken = owners_.find(id); taken != owners_.end()) {
        return error{errc::in_use, fmt::format("{} cannot have the GUID {:#018x}: it exists already, on {}",
                                               quote(node.description), raw(id), quote(taken->second->description))};
      }
    }
    return {};
  }

  /// A file that gives no GUIDs counts from the same start as any other.
  void settle_guesses(topology::node& node) const {
    const auto settle = [this](guid& id) {
      while (!is_free(id)) id = guid{raw(id) + (std::uint64_t{1} << 32)};
    };
    const bool is_own_system = node.system_guid == node.guid;
    if (node.guid_is_guess) settle(node.guid);
    if (is_own_system) node.system_guid = node.guid;
    for (topology::port& end : node.ports) {
      if (end.guid_is_guess) settle(end.guid);
    }
  }

private:
  boost::unordered_flat_map<guid, const topology::node*> owners_;
};

class planner {
public:
  planner(const topology& fabric, const topology& part, const std::function<bool(port_ref)>& is_pulled)
      : fabric_{fabric}, part_{part}, is_pulled_{is_pulled}, guids_{fabric} {
    for (node_index index = 0; index < fabric.nodes.size(); ++index) {
      const topology::node& node = fabric.nodes[index];
      by_guid_.emplace(node.guid, index);
      by_name_.emplace(node.name, index);
      if (!by_description_.emplace(node.description, index).second) by_description_[node.description] = no_node;
    }
  }

  addition plan() && {
    made_.nodes.reserve(part_.nodes.size());  // `guids_` points to them.
    for (const topology::node& next : part_.nodes) place_node(next);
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

  [[nodiscard]] node_index named(const topology::node& node) const {
    if (const node_index index = look_up(by_name_, node.name); index != no_node) return index;
    if (const auto id = guid_in_name(node.name); id && by_guid_.contains(*id)) return by_guid_.at(*id);
    return fabric_.find(node.name).value().node;
  }

  /// The node of the fabric that `node` describes again, if any.
  [[nodiscard]] node_index twin_of(const topology::node& node) const {
    if (const node_index namesake = look_up(by_name_, node.name); namesake != no_node) {
      if (node.guid_is_guess || node.guid == fabric_.nodes[namesake].guid) return namesake;
      refuse(errc::in_use, fmt::format("the fabric has a node {} already, with another GUID", quote(node.name)));
    }
    if (node.guid_is_guess) return look_up(by_description_, node.name);
    const node_index same = look_up(by_guid_, node.guid);
    return same != no_node && fabric_.nodes[same].description == node.description ? same : no_node;
  }

  void place_node(const topology::node& node) {
    if (node.is_only_named) return places_.push_back(named(node));
    if (const node_index twin = twin_of(node); twin != no_node) {
      if (fabric_.nodes[twin].type != node.type)
        refuse(errc::in_use, fmt::format("the fabric has a node {} already, of another kind", quote(node.name)));
      for (const capacity_field& field : capacity_fields) {
        const std::uint16_t stated = node.capacities.*field.value;
        if (stated == usual_capacities.*field.value || stated == fabric_.nodes[twin].capacities.*field.value) continue;
        refuse(errc::in_use,
               fmt::format("the fabric has a node {} already, with another value for {}; `fault device` changes that",
                           quote(node.name), field.key));
      }
      return places_.push_back(twin);
    }
    places_.push_back(static_cast<node_index>(fabric_.nodes.size() + made_.nodes.size()));
    topology::node& fresh = made_.nodes.emplace_back(node);
    for (topology::port& end : fresh.ports) {
      end.has_own_rate = end.linked() && !end.rate_is_guess;
      end.peer = {};
      end.lid = {};
      end.lmc = 0;
    }
    guids_.settle_guesses(fresh);
    guids_.check_free(fresh).value();
    guids_.add(fresh);
  }

  [[nodiscard]] bool is_there(port_ref end) const noexcept { return end.node < fabric_.nodes.size(); }

  [[nodiscard]] port_ref place_of(port_ref in_part) const {
    const port_ref end{places_[in_part.node], in_part.number};
    if (!is_there(end) || end.number <= fabric_.nodes[end.node].port_count()) return end;
    const topology::node& owner = fabric_.nodes[end.node];
    refuse(errc::no_such_port,
           fmt::format("{} has ports 1 to {}, so not {}", quote(owner.description), owner.port_count(), end.number));
  }

  void take(port_ref end) {
    if (is_there(end) && fabric_.at(end).linked() && !is_pulled_(end)) throw failure{port_in_use(fabric_, end)};
    // A part can name one node in two ways.
    if (!taken_.emplace(std::uint64_t{end.node} << 8 | end.number).second) {
      refuse(errc::in_use,
             fmt::format("port {} of {} is given two cables", end.number, quote(fabric_.nodes[end.node].description)));
    }
  }

  void place_cables(node_index index, bool to_fabric) {
    for (unsigned number = 1; number <= part_.nodes[index].port_count(); ++number) {
      const port_ref near{index, static_cast<std::uint8_t>(number)};
      if (!part_.at(near).linked() || part_.at(near).peer < near) continue;
      const port_ref one = place_of(near);
      const port_ref other = place_of(part_.at(near).peer);
      if ((is_there(one) || is_there(other)) != to_fabric) continue;
      if (is_there(one) && fabric_.at(one).peer == other && !is_pulled_(one)) continue;
      take(one);
      take(other);
      made_.cables.emplace_back(one, other);
    }
  }

  const topology& fabric_;
  const topology& part_;
  const std::function<bool(port_ref)>& is_pulled_;
  guid_owners guids_;
  boost::unordered_flat_map<guid, node_index> by_guid_;
  boost::unordered_flat_map<std::string_view, node_index> by_name_;
  boost::unordered_flat_map<std::string_view, node_index> by_description_;  ///< No node, if several have it.
  boost::unordered_flat_set<std::uint64_t> taken_;
  std::vector<node_index> places_;  ///< By the part's index.
  addition made_;
};

}  // namespace

result<addition> plan_addition(const topology& fabric, const topology& part,
                               const std::function<bool(port_ref)>& is_pulled) {
  try {
    return planner{fabric, part, is_pulled}.plan();
  } catch (const failure& refusal) {
    return error{refusal.code(), refusal.what()};
  }
}

result<topology::node> with_new_guid(const topology& fabric, topology::node node, guid wanted) {
  if (wanted == guid{} || raw(wanted) > UINT64_MAX - most_ports)
    return error{errc::invalid_argument, fmt::format("{:#x} cannot be a node's GUID", raw(wanted))};
  for (std::size_t number = 0; number < node.ports.size(); ++number) {
    // Vendors differ in whether the first port shares its node's GUID, and the new card is like the old one.
    guid& own = node.ports[number].guid;
    if (own != guid{}) own = guid{raw(wanted) + (own == node.guid ? 0 : number)};
  }
  if (node.system_guid == node.guid) node.system_guid = wanted;
  node.guid = wanted;
  const result<void> free = guid_owners{fabric}.check_free(node);
  if (!free) return free.error();
  return node;
}

error port_in_use(const topology& fabric, port_ref end) {
  const port_ref peer = fabric.at(end).peer;
  return {errc::in_use, fmt::format("port {} of {} is in use: its cable leads to port {} of {}; unlink it first",
                                    end.number, quote(fabric.nodes[end.node].description), peer.number,
                                    quote(fabric.nodes[peer.node].description))};
}

}  // namespace madbind::sim
