#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstddef>

#include <madbind/limits.hpp>

#include "txn/operation.hpp"
#include "txn/transaction_key.hpp"

namespace madbind::txn {

/// The memory in RMPP messages that are on their way out. A peer decides how many replies it is owed and how long
/// each is held, so those are counted by peer, and apart from what the program sends of its own accord.
class outgoing_budget {
public:
  /// The name of the limit that has no room for it, or null.
  [[nodiscard]] const char* limit_in_way(const operation& op, const limits& bounds) const noexcept {
    if (op.kind != operation_kind::reply) return own_ < bounds.outgoing_bytes ? nullptr : "outgoing_bytes";
    const auto peer = by_peer_.find(peer_key::of(op.message.peer()));
    const std::size_t held = peer == by_peer_.end() ? 0 : peer->second;
    if (held >= bounds.outgoing_bytes_per_peer) return "outgoing_bytes_per_peer";
    return held + replies_ < bounds.outgoing_bytes ? nullptr : "outgoing_bytes";
  }

  void charge(operation& op) {
    const std::size_t pages = (op.message.bytes().size() / page) + 1;  // The rest of a page is for its sender's state.
    if (op.kind == operation_kind::reply) by_peer_[peer_key::of(op.message.peer())] += pages * page;
    (op.kind == operation_kind::reply ? replies_ : own_) += pages * page;
    op.pages_charged = pages & 0xffffffU;
  }

  void release(operation& op) noexcept {
    const std::size_t bytes = op.pages_charged * page;
    op.pages_charged = 0;
    (op.kind == operation_kind::reply ? replies_ : own_) -= bytes;
    if (op.kind != operation_kind::reply) return;
    const auto peer = by_peer_.find(peer_key::of(op.message.peer()));
    peer->second -= bytes;
    if (peer->second == 0) by_peer_.erase(peer);
  }

private:
  static constexpr std::size_t page = 1024;

  std::size_t own_ = 0;
  std::size_t replies_ = 0;
  boost::unordered_flat_map<peer_key, std::size_t> by_peer_;
};

}  // namespace madbind::txn
