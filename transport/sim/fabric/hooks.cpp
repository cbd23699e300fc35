#include "transport/sim/fabric/hooks.hpp"

#include <algorithm>
#include <utility>

#include "transport/sim/fabric/fault.hpp"

namespace madbind::sim {

void hook_table::set(const node* only, packet_hook hook) {
  hooks_.erase(only);
  if (hook) hooks_.emplace(only, std::make_shared<const packet_hook>(std::move(hook)));
}

void hook_table::call(interception& seen) {
  auto found = hooks_.find(seen.at.node);
  if (found == hooks_.end()) found = hooks_.find(nullptr);
  if (found == hooks_.end()) return;
  const std::shared_ptr<const packet_hook> hook = found->second;
  const bool was_calling = std::exchange(is_calling_, true);
  (*hook)(seen);
  is_calling_ = was_calling;
  seen.drop = seen.drop || seen.failure;
  if (seen.failure && soundness_)
    soundness_ = error{errc::invalid_argument, "the hook at " + seen.at.node->name() + " has failed: " + *seen.failure};
  seen.delay = std::clamp(seen.delay, duration{}, longest_delay);
}

}  // namespace madbind::sim
