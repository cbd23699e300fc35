#pragma once

#include <boost/container_hash/hash.hpp>
#include <cstddef>
#include <cstdint>

#include <madbind/address.hpp>
#include <madbind/wire/mad.hpp>

namespace madbind::txn {

/// A peer's port: its GID if there is a GRH, else its LID.
struct peer_key {
  std::uint64_t prefix = 0;
  std::uint64_t id = 0;

  static peer_key of(const address& peer) noexcept {
    return peer.grh ? peer_key{peer.grh->gid.prefix, raw(peer.grh->gid.guid)} : peer_key{0, raw(peer.lid)};
  }

  friend bool operator==(const peer_key&, const peer_key&) = default;
  friend std::size_t hash_value(const peer_key& key) noexcept {
    std::size_t seed = key.prefix;
    boost::hash_combine(seed, key.id);
    return seed;
  }
};

/// Class and lower TID half of a transaction that we started. We keep those unique on a port; the upper half is
/// the transport's.
inline std::uint64_t own_key(const wire::mad_header& header) noexcept {
  return std::uint64_t{raw(header.mgmt_class)} << 32 | (header.tid & 0xffffffffU);
}

struct transaction_key {
  std::uint64_t tid = 0;
  peer_key peer{};
  queue_pair qp{};
  madbind::mgmt_class mgmt_class{};
  bool ours = false;

  static transaction_key started_by_us(const wire::mad_header& header) noexcept {
    return {.tid = own_key(header), .mgmt_class = header.mgmt_class, .ours = true};
  }
  /// Different peers may pick the same TID.
  static transaction_key started_by(const address& peer, const wire::mad_header& header) noexcept {
    return {.tid = header.tid, .peer = peer_key::of(peer), .qp = peer.qp, .mgmt_class = header.mgmt_class};
  }

  friend bool operator==(const transaction_key&, const transaction_key&) = default;
  friend std::size_t hash_value(const transaction_key& key) noexcept {
    std::size_t seed = hash_value(key.peer);
    boost::hash_combine(seed, key.tid);
    boost::hash_combine(seed, std::uint64_t{raw(key.qp)} << 8 | raw(key.mgmt_class));
    return seed;
  }
};

}  // namespace madbind::txn
