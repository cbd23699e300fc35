#pragma once

#include <cstddef>
#include <cstdint>

#include <madbind/address.hpp>
#include <madbind/wire/mad.hpp>

namespace madbind::txn {

/// 2^64 over the golden ratio. The tables mix a hash themselves, so it need only keep a key's fields apart.
inline constexpr std::uint64_t spread = 0x9e37'79b9'7f4a'7c15U;

/// A peer's port: its GID if there is a GRH, else its LID.
struct peer_key {
  std::uint64_t prefix = 0;
  std::uint64_t id = 0;

  static peer_key of(const address& peer) noexcept {
    return peer.grh ? peer_key{peer.grh->gid.prefix, raw(peer.grh->gid.guid)} : peer_key{0, raw(peer.lid)};
  }

  friend bool operator==(const peer_key&, const peer_key&) = default;
  friend std::size_t hash_value(const peer_key& key) noexcept { return (key.prefix * spread) + key.id; }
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
    const std::uint64_t service = std::uint64_t{raw(key.qp)} << 8 | raw(key.mgmt_class);
    return (((hash_value(key.peer) * spread) + service) * spread) + key.tid;
  }
};

}  // namespace madbind::txn
