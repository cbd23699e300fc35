// A test's own code, which sees the packets at a node.
#include <algorithm>
#include <utility>

#include "transport/sim/fabric/model.hpp"

namespace madbind::sim {

result<void> model::set_hook(std::string_view node_name, packet_hook hook) {
  const result<port_ref> found = layout_.find(node_name);
  if (!found) return found.error();
  const node* const only = node_name.empty() ? nullptr : &nodes_[found->node];
  hooks_.erase(only);
  if (hook) hooks_.emplace(only, std::make_shared<const packet_hook>(std::move(hook)));
  return {};
}

bool model::call_hook(interception& seen) {
  auto found = hooks_.find(seen.at.node);
  if (found == hooks_.end()) found = hooks_.find(nullptr);
  if (found == hooks_.end()) return true;
  const std::shared_ptr<const packet_hook> hook = found->second;
  const bool was_in_hook = std::exchange(is_in_hook_, true);
  (*hook)(seen);
  is_in_hook_ = was_in_hook;
  seen.delay = std::clamp(seen.delay, duration{}, longest_delay);
  if (!seen.drop) return true;
  drop(drop_cause::hook);
  return false;
}

bool model::passes_hook_arriving(port& entry, packet& traveller) {
  port& end = entry.node->end_port_for(entry);
  interception seen{entry, source_of(traveller, end), false, traveller.mad};
  if (!call_hook(seen)) return false;
  if (seen.answer) {
    traveller.mad = *seen.answer;
    if (const auto own = end.index_of(traveller.partition)) traveller.partition = end.pkey_at(*own);
    turn_round(traveller);
    departures_.push_back({&end, traveller, true, seen.delay});
    return false;
  }
  if (seen.delay == duration{}) return true;
  hold({&entry, traveller, true}, seen.delay);
  return false;
}

bool model::passes_hook_leaving(port& origin, packet& traveller, duration& delay) {
  const address peer{.lid = traveller.destination,
                     .qp = traveller.destination_qp,
                     .qkey = traveller.qkey,
                     .service_level = traveller.service_level};
  interception seen{origin, peer, true, traveller.mad};
  const bool passes = call_hook(seen);
  delay = seen.delay;
  return passes;
}

}  // namespace madbind::sim
