#include "txn/window_table.hpp"

#include <boost/container_hash/hash.hpp>
#include <utility>

namespace madbind::txn {
namespace {

// A hash rather than the route itself: at worst, two destinations in 2^64 share a window.
std::uint64_t window_key(const message& request) noexcept {
  std::size_t seed = hash_value(peer_key::of(request.peer()));
  boost::hash_combine(seed, raw(request.mgmt_class()));
  const auto route = request.route();
  boost::hash_combine(seed, route.size());
  boost::hash_range(seed, route.data(), route.data() + route.size());
  return seed;
}

}  // namespace

bool window_table::acquire(operation& request, std::size_t window_size) {
  request.state.window = window_key(request.message);
  window& destination = windows_[request.state.window];
  if (destination.in_flight >= window_size) {
    destination.waiting.push_back(request);
    return false;
  }
  ++destination.in_flight;
  request.state.has_credit = true;
  return true;
}

operation* window_table::release(operation& request) noexcept {
  request.queue_hook.unlink();
  if (!std::exchange(request.state.has_credit, false)) return nullptr;
  const auto found = windows_.find(request.state.window);
  window& destination = found->second;
  if (destination.waiting.empty()) {
    if (--destination.in_flight == 0) windows_.erase(found);
    return nullptr;
  }
  operation& heir = destination.waiting.front();
  destination.waiting.pop_front();
  heir.state.has_credit = true;
  return &heir;
}

}  // namespace madbind::txn
