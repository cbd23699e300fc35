#include "transport/sim/fabric/cabling.hpp"

#include <fmt/core.h>

#include <utility>

#include "transport/sim/fabric/addition.hpp"

namespace madbind::sim {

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
  addition planned = plan_addition(fabric.hardware, part);
  if (fabric.hardware.nodes.size() + planned.nodes.size() > most_nodes)
    throw failure{
        {errc::bad_topology, fmt::format("that makes more than {} nodes (the limit topology_nodes)", most_nodes)}};
  for (node& fresh : planned.nodes) install(std::move(fresh), fabric.hardware.nodes);
  for (const auto& [one, other] : planned.cables) join(fabric.hardware.at(one), fabric.hardware.at(other), fabric);
}

}  // namespace madbind::sim
