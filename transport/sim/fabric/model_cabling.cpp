// Changes to what a running fabric is made of.
#include <algorithm>
#include <iterator>
#include <utility>

#include "transport/sim/fabric/model.hpp"
#include "transport/sim/topology/addition.hpp"

namespace madbind::sim {
namespace {

port_ref place_of(const port& end) noexcept { return {end.node->index, end.number}; }

}  // namespace

result<void> model::link(const fault& wanted) {
  const result<port*> one = port_of(wanted.node, wanted.port, port_use::socket);
  const result<port*> other = one ? port_of(wanted.other_node, wanted.other_port, port_use::socket) : one;
  if (!other) return other.error();
  if (*one == *other) return error{errc::invalid_argument, "a cable needs two ports, and those are one"};
  for (const port* end : {*one, *other}) {
    if (end->peer != nullptr && !end->cable.pulled) return port_in_use(layout_, place_of(*end));
  }
  join(**one, **other);
  return {};
}

void model::set_cable(port& end, const port* peer, link_rate own) {
  topology::port& listed = layout_.nodes[end.node->index].ports[end.number];
  listed.peer = peer == nullptr ? port_ref{} : place_of(*peer);
  listed.rate = own;
  listed.has_own_rate = true;
  recable(end, nodes_);
}

void model::join(port& one, port& other) {
  for (port* end : {&one, &other}) {
    port* const old = end->peer;
    if (old == nullptr) continue;
    impairments_.forget_link(*end);
    set_cable(*old, nullptr, old->rate);
    set_cable(*end, nullptr, end->rate);
  }
  const std::optional<link_rate> near = ability_of(*one.node->description, one.number);
  const std::optional<link_rate> far = ability_of(*other.node->description, other.number);
  set_cable(one, &other, near.value_or(far.value_or(link_rate{})));
  set_cable(other, &one, far.value_or(one.rate));
  train_link(one);
}

result<void> model::add(const topology& part, std::size_t most_nodes) {
  const auto at = [this](port_ref end) -> port& { return nodes_[end.node].ports[end.number]; };
  result<addition> planned = plan_addition(layout_, part, [&at](port_ref end) { return at(end).cable.pulled; });
  if (!planned) return planned.error();
  if (layout_.nodes.size() + planned->nodes.size() > most_nodes)
    return error{errc::bad_topology,
                 fmt::format("that makes more than {} nodes (the limit topology_nodes)", most_nodes)};
  std::ranges::move(planned->nodes, std::back_inserter(layout_.nodes));
  power_on_more(layout_, nodes_);
  for (const auto& [one, other] : planned->cables) join(at(one), at(other));
  run();
  return {};
}

result<void> model::swap_card(node& target, const fault& wanted) {
  topology::node& listed = layout_.nodes[target.index];
  if (wanted.kind == fault_kind::swap_card) {
    result<topology::node> fresh = with_new_guid(layout_, listed, guid{wanted.value});
    if (!fresh) return fresh.error();
    listed = std::move(*fresh);
  } else {
    const capacities& changes = wanted.capacities;
    if (!target.is_switch() && (changes.linear_table != 0 || changes.multicast_table != 0))
      return error{errc::invalid_argument, target.name() + " is not a switch, so it has no forwarding tables"};
    const result<capacities> next = changed(listed.capacities, changes);
    if (!next) return next.error();
    listed.capacities = *next;
    for (topology::port& end : listed.ports) {
      if (changes.data_lanes != 0) end.data_lanes = 0;
    }
  }
  reset(target);
  return {};
}

}  // namespace madbind::sim
