#include "transport/sim/topology/draft.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "transport/base/memory.hpp"
#include "transport/base/text.hpp"

namespace madbind::sim {
namespace {

using base::located;
using base::quote;

constexpr std::size_t most_warnings = 20;

std::uint64_t key_of(port_ref port) noexcept { return std::uint64_t{port.node} << 8 | port.number; }

}  // namespace

void draft::warn(const source_line& where, std::string_view cause) {
  if (fabric_.warnings.size() < most_warnings) {
    fabric_.warnings.push_back(located(where, cause));
  } else {
    ++warnings_omitted_;
  }
}

node_index draft::add_node(topology::node node, node_notes notes, const source_line& where) {
  if (fabric_.nodes.size() == most_nodes_) {
    reject(where, fmt::format("more than {} nodes (the limit topology_nodes)", most_nodes_));
  }
  // A short line can stand for 255 ports. So each time that they have doubled, there must be room for as many again.
  ports_ += node.ports.size();
  if (ports_ >= 2 * ports_checked_) {
    ports_checked_ = ports_;
    if (!base::has_memory_for(ports_ * sizeof(topology::port)))
      reject(where, fmt::format("with {} ports so far, the fabric is too large for the memory available", ports_));
  }
  const auto index = static_cast<node_index>(fabric_.nodes.size());
  if (const auto [entry, fresh] = by_name_.emplace(keep(notes.name), index); !fresh) {
    reject(where,
           fmt::format("{} is already defined on line {}", quote(notes.name), defined_at_[entry->second].number));
  }
  if (node.description.size() > sizeof(wire::node_description)) {
    warn(where, "the description is cut to 64 bytes, which is all that a node can hold");
    node.description.resize(sizeof(wire::node_description));
  }
  fabric_.nodes.push_back(std::move(node));
  fabric_.notes.push_back(std::move(notes));
  defined_at_.push_back(where);
  return index;
}

std::optional<node_index> draft::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? std::nullopt : std::optional{found->second};
}

void draft::add_alias(std::string_view name, port_ref port, const source_line& where) {
  if (!aliases_.emplace(name, port).second) reject(where, fmt::format("the alias {} is already in use", quote(name)));
}

void draft::set_vantage(guid node, guid port, const source_line& where) {
  if (!vantage_) vantage_ = {node, port, where};
}

std::string draft::label(port_ref at) const {
  return fmt::format("{}[{}]", quote(fabric_.notes[at.node].name), at.number);
}

port_ref draft::peer_of(const link_claim& claim) const {
  const std::optional<node_index> peer = find(claim.peer_name);
  if (!peer) {
    if (const auto alias = aliases_.find(claim.peer_name); alias != aliases_.end()) return alias->second;
    const auto near_miss = near_misses_.find(claim.peer_name);
    reject(claim.where, fmt::format("the peer {} is not defined anywhere; {}", quote(claim.peer_name),
                                    near_miss == near_misses_.end()
                                        ? "is the file cut short?"
                                        : fmt::format("line {} is not a node's header", near_miss->second.number)));
  }
  if (const unsigned count = fabric_.nodes[*peer].port_count(); claim.peer_port == 0 || claim.peer_port > count) {
    reject(claim.where, fmt::format("the peer {} has ports 1 to {}, so there is no port {}", quote(claim.peer_name),
                                    count, claim.peer_port));
  }
  return {*peer, claim.peer_port};
}

void draft::add_named_nodes() {
  for (const link_claim& claim : claims_) {
    if (find(claim.peer_name) || aliases_.contains(claim.peer_name)) continue;
    add_node(
        {.type = node_type::switch_node, .ports = std::vector<topology::port>(most_ports + 1)},
        {.name = std::string{claim.peer_name}, .ports = std::vector<port_notes>(most_ports + 1), .is_only_named = true},
        claim.where);
  }
}

// As in ibsim, a port's last line counts.
void draft::drop_repeated_claims() {
  boost::unordered_flat_map<std::uint64_t, const link_claim*> latest;
  for (const link_claim& claim : claims_) latest[key_of(claim.near)] = &claim;
  std::deque<link_claim> kept;
  for (const link_claim& claim : claims_) {
    const link_claim& last = *latest.at(key_of(claim.near));
    const port_ref peer = peer_of(claim);
    if (&last == &claim) {
      kept.push_back(claim);
    } else if (peer != port(claim.near).peer && port(peer).peer == claim.near) {
      reject(last.where, fmt::format("{} is listed twice", label(claim.near)));
    } else {
      warn(claim.where, fmt::format("skipped, as line {} lists {} again", last.where.number, label(claim.near)));
    }
  }
  claims_ = std::move(kept);
}

void draft::take_peer_guid(const link_claim& claim) {
  const port_ref peer = port(claim.near).peer;
  guid& own = port(peer).guid;
  if (claim.peer_port_guid == guid{} || fabric_.nodes[peer.node].is_switch()) return;
  if (own == guid{}) own = claim.peer_port_guid;
  if (own == claim.peer_port_guid) return;
  warn(claim.where, fmt::format("{} has the port GUID {:#x} in its own record, which counts, but {:#x} here",
                                label(peer), raw(own), raw(claim.peer_port_guid)));
}

void draft::connect() {
  bool has_repeats = false;
  for (const link_claim& claim : claims_) {
    const port_ref peer = peer_of(claim);
    has_repeats = has_repeats || port(claim.near).linked();
    if (peer == claim.near) reject(claim.where, fmt::format("{} is linked to itself", label(claim.near)));
    port(claim.near).peer = peer;
  }
  if (has_repeats) drop_repeated_claims();
  for (const link_claim& claim : claims_) {
    const port_ref peer = port(claim.near).peer;
    topology::port& far = port(peer);
    // A module offers a port by alias without knowing who will use it.
    if (!far.linked() && (is_part_ || aliases_.contains(claim.peer_name))) far.peer = claim.near;
    if (!far.linked()) {
      reject(claim.where, fmt::format("{} does not list this link; a link is listed at both ends", label(peer)));
    }
    if (far.peer != claim.near) {
      reject(claim.where,
             fmt::format("{} says that it is linked to {}, not to this port", label(peer), label(far.peer)));
    }
    take_peer_guid(claim);
  }
}

// A link trains to what both ends can do.
void draft::resolve_rates() {
  boost::unordered_flat_map<std::uint64_t, link_rate> stated;
  for (const link_claim& claim : claims_) {
    const port_ref peer = port(claim.near).peer;
    port_notes& near = fabric_.notes_at(claim.near);
    const link_rate rate = claim.rate.value_or(claim.guessed_rate.value_or(near.ability));
    if (const auto other = stated.find(key_of(peer)); other != stated.end()) {
      const link_rate far = other->second;
      stated.erase(other);
      if (!claim.rate) continue;
      if (far != rate) {
        warn(claim.where, fmt::format("this link is {} here and {} at its other end; each end reports its own",
                                      to_string(rate), to_string(far)));
        near.ability = rate;
        continue;
      }
    } else if (claim.rate) {
      stated.emplace(key_of(claim.near), rate);
    }
    near.ability = fabric_.notes_at(peer).ability = rate;
    const bool is_guess = !claim.rate && (claim.guessed_rate || near.rate_is_guess || rate == link_rate{});
    near.rate_is_guess = fabric_.notes_at(peer).rate_is_guess = is_guess;
  }
  for (const link_claim& claim : claims_) {
    for (const port_ref end : {claim.near, port(claim.near).peer}) {
      if (const port_notes& notes = fabric_.notes_at(end); !notes.rate_is_guess) port(end).rate = notes.ability;
    }
  }
}

void draft::resolve_node_guids() {
  boost::unordered_flat_map<guid, node_index> owners;
  for (node_index index = 0; index < fabric_.nodes.size(); ++index) {
    const topology::node& node = fabric_.nodes[index];
    if (notes(index).is_only_named) continue;
    if (node.guid == guid{}) reject(defined_at_[index], "a node's GUID cannot be zero");
    if (const auto [entry, fresh] = owners.emplace(node.guid, index); !fresh) {
      reject(defined_at_[index],
             fmt::format("the node GUID {:#018x} is also that of {} on line {}", raw(node.guid),
                         quote(fabric_.notes[entry->second].name), defined_at_[entry->second].number));
    }
  }
}

void draft::resolve_port_guids() {
  boost::unordered_flat_map<guid, node_index> owners;
  for (node_index index = 0; index < fabric_.nodes.size(); ++index) {
    for (topology::port& end : fabric_.nodes[index].ports) {
      if (end.guid == guid{} || owners.emplace(end.guid, index).second) continue;
      const node_index first = owners.at(end.guid);
      const auto& earlier = *std::ranges::find(fabric_.nodes[first].ports, end.guid, &topology::port::guid);
      if (first == index && is_unicast(end.lid) && earlier.lid == end.lid) continue;  // They are planes of one port.
      warn(defined_at_[index], fmt::format("the port GUID {:#018x} is also that of {} on line {}, so this port gets "
                                           "another",
                                           raw(end.guid), quote(fabric_.notes[first].name), defined_at_[first].number));
      end.guid = {};
    }
  }
  for (const bool of_switches : {true, false}) {
    for (node_index index = 0; index < fabric_.nodes.size(); ++index) {
      if (fabric_.nodes[index].is_switch() == of_switches) guess_port_guids(index, owners);
    }
  }
}

// A port whose GUID the file does not give gets the customary one, unless a neighbour really has that.
void draft::guess_port_guids(node_index index, boost::unordered_flat_map<guid, node_index>& owners) {
  topology::node& node = fabric_.nodes[index];
  if (notes(index).is_only_named) return;
  for (unsigned number = node.is_switch() ? 0 : 1; number <= (node.is_switch() ? 0 : node.port_count()); ++number) {
    if (node.ports[number].guid != guid{}) continue;
    std::uint64_t candidate = raw(node.guid) + number;
    while (candidate == 0 || !owners.emplace(guid{candidate}, index).second) candidate += (std::uint64_t{1} << 32) + 1;
    node.ports[number].guid = guid{candidate};
    notes(index).ports[number].guid_is_guess = true;
  }
}

void draft::resolve_vantage() {
  if (!vantage_) return;
  const auto node = std::ranges::find(fabric_.nodes, vantage_->node, &topology::node::guid);
  if (node == fabric_.nodes.end()) return warn(vantage_->where, "the vantage point is not among the nodes");
  if (node->is_aggregation_node()) return;
  auto end = std::ranges::find(node->ports, vantage_->port, &topology::port::guid);
  if (end == node->ports.end() || vantage_->port == guid{})
    end = std::ranges::find_if(node->ports, &topology::port::linked);
  const auto number = end == node->ports.end() ? 1 : end - node->ports.begin();
  fabric_.vantage = {static_cast<node_index>(node - fabric_.nodes.begin()),
                     static_cast<std::uint8_t>(node->is_switch() ? 0 : number)};
}

topology draft::finish() {
  if (is_part_) add_named_nodes();
  connect();
  resolve_rates();
  resolve_node_guids();
  resolve_port_guids();
  resolve_vantage();
  if (!is_part_) fit_abilities(fabric_);
  if (warnings_omitted_ != 0) fabric_.warnings.push_back(fmt::format("and {} more warnings", warnings_omitted_));
  return std::move(fabric_);
}

}  // namespace madbind::sim
