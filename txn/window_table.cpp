#include "txn/window_table.hpp"

#include <boost/container_hash/hash.hpp>
#include <utility>

#include <madbind/wire/smp.hpp>

namespace madbind::txn {

std::uint64_t window_key(const message& request) noexcept {
  const address& peer = request.peer();
  const std::span<const std::uint8_t> route = request.route();
  std::uint64_t word =
      std::uint64_t{raw(request.mgmt_class())} << 24 | route.size() << 16 | (peer.grh ? 0 : raw(peer.lid));
  std::size_t seed = peer.grh ? hash_value(peer_key::of(peer)) : 0;
  if (request.mgmt_class() == mgmt_class::subnet_directed)
    seed += std::size_t{request.headers<wire::smp>().dr_dlid} << 8;
  // Four hops to a word, so that most routes are mixed only once or twice.
  for (std::size_t hop = 0; hop < route.size(); ++hop) {
    if (hop % 4 == 0 && hop != 0) boost::hash_combine(seed, std::exchange(word, 0));
    word |= std::uint64_t{route[hop]} << (32 + (8 * (hop % 4)));
  }
  boost::hash_combine(seed, word);
  return seed;
}

window_table::window& window_table::window_for(std::uint64_t key) {
  if (last_ == nullptr || key != last_key_) last_ = &windows_[key];
  last_key_ = key;
  return *last_;
}

bool window_table::acquire(operation& request, std::size_t window_size) {
  request.state.destination = window_key(request.message);
  window& destination = window_for(request.state.destination);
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
  window& destination = window_for(request.state.destination);
  if (destination.waiting.empty()) {
    if (--destination.in_flight == 0) {
      windows_.erase(request.state.destination);
      last_ = nullptr;
    }
    return nullptr;
  }
  operation& heir = destination.waiting.front();
  destination.waiting.pop_front();
  heir.state.has_credit = true;
  return &heir;
}

}  // namespace madbind::txn
