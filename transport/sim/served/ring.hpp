// The shared-memory queues between a served fabric and one client. Each end keeps its own position to itself and
// checks the other's, so that nonsense in the shared part can harm only the one who wrote it.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include <madbind/address.hpp>
#include <madbind/wire/mad.hpp>

namespace madbind::sim::protocol {

/// An address as plain numbers, of which any are valid.
struct flat_address {
  std::uint64_t gid_prefix;
  std::uint64_t gid_guid;
  std::uint32_t qp;
  std::uint32_t qkey;
  std::uint32_t flow_label;
  std::uint16_t lid;
  std::uint16_t pkey_index;
  std::uint8_t service_level;
  std::uint8_t path_bits;
  std::uint8_t has_grh;
  std::uint8_t traffic_class;
  std::uint8_t hop_limit;
  std::uint8_t local_gid_index;
};

inline flat_address flatten(const address& from) noexcept {
  const global_route grh = from.grh.value_or(global_route{});
  return {.gid_prefix = grh.gid.prefix,
          .gid_guid = raw(grh.gid.guid),
          .qp = raw(from.qp),
          .qkey = from.qkey,
          .flow_label = grh.flow_label,
          .lid = raw(from.lid),
          .pkey_index = from.pkey_index,
          .service_level = from.service_level,
          .path_bits = from.path_bits,
          .has_grh = static_cast<std::uint8_t>(from.grh.has_value()),
          .traffic_class = grh.traffic_class,
          .hop_limit = grh.hop_limit,
          .local_gid_index = grh.local_gid_index};
}

inline address restore(const flat_address& from) noexcept {
  address to{.lid = lid{from.lid},
             .qp = queue_pair{from.qp},
             .qkey = from.qkey,
             .pkey_index = from.pkey_index,
             .service_level = from.service_level,
             .path_bits = from.path_bits};
  if (from.has_grh != 0) {
    to.grh = {{from.gid_prefix, guid{from.gid_guid}},
              from.flow_label,
              from.traffic_class,
              from.hop_limit,
              from.local_gid_index};
  }
  return to;
}

enum class slot_kind : std::uint32_t { packet, port_changed, port_changed_reregister };

struct alignas(64) slot {
  slot_kind kind;
  std::uint32_t agent;
  flat_address peer;
  std::array<std::byte, 336> payload;  ///< A MAD, or an encoded port_info with as many P_Keys as a port can have.
};

static_assert(sizeof(slot) == 384);

struct ring {
  static constexpr std::uint32_t capacity = 256;

  alignas(64) std::atomic<std::uint32_t> written;
  alignas(64) std::atomic<std::uint32_t> read;
  /// Whoever clears one of these owes its owner a doorbell. A burst therefore costs one wake-up.
  alignas(64) std::atomic<std::uint32_t> reader_asleep;
  std::atomic<std::uint32_t> writer_asleep;
  std::array<slot, capacity> slots;
};

struct ring_pair {
  ring to_fabric;
  ring to_client;
};

inline bool take_flag(std::atomic<std::uint32_t>& flag) noexcept { return flag.load() != 0 && flag.exchange(0) != 0; }

/// A slot was last in the other side's cache, and waiting for it would cost more than all else that a packet needs.
template <bool ToWrite>
void prefetch(const slot& next) noexcept {
  const auto* bytes = reinterpret_cast<const char*>(&next);
  for (std::size_t at = 0; at < offsetof(slot, payload) + wire::mad_size; at += alignof(slot)) {
#ifdef __x86_64__
    if constexpr (ToWrite) {
      asm volatile("prefetchw %0" : : "m"(bytes[at]));  // Compilers emit it only when told the CPU's model.
      continue;
    }
#endif
    __builtin_prefetch(bytes + at, ToWrite ? 1 : 0);
  }
}

class ring_writer {
public:
  explicit ring_writer(ring& shared) noexcept : ring_{shared} {}

  /// The next slot to fill, or null if there is no room.
  slot* claim() noexcept {
    if (position_ - known_read_ >= ring::capacity && !has_room()) return nullptr;
    if (position_ + 1 - known_read_ < ring::capacity) prefetch<true>(ring_.slots[(position_ + 1) % ring::capacity]);
    return &ring_.slots[position_++ % ring::capacity];
  }

  /// Makes the claimed slots visible. Returns whether the reader must be woken.
  [[nodiscard]] bool publish() noexcept {
    if (position_ == published_) return false;
    published_ = position_;
    ring_.written.store(position_);
    return take_flag(ring_.reader_asleep);
  }

  /// Asks for a doorbell when there is room. False if there is some already.
  [[nodiscard]] bool sleep() noexcept {
    ring_.writer_asleep.store(1);
    return !has_room();
  }

private:
  bool has_room() noexcept {
    known_read_ = ring_.read.load();
    return position_ - known_read_ < ring::capacity;
  }

  ring& ring_;
  std::uint32_t position_ = 0;
  std::uint32_t published_ = 0;
  std::uint32_t known_read_ = 0;
};

class ring_reader {
public:
  explicit ring_reader(ring& shared) noexcept : ring_{shared} {}

  /// More than ring::capacity means that the writer has corrupted the ring.
  [[nodiscard]] std::uint32_t available() const noexcept { return ring_.written.load() - position_; }

  /// `more` is how many will be taken after this one.
  const slot& take(std::uint32_t more) noexcept {
    if (more >= 2) prefetch<false>(ring_.slots[(position_ + 2) % ring::capacity]);
    return ring_.slots[position_++ % ring::capacity];
  }

  /// Gives the slots that were taken back. Returns whether the writer must be woken.
  [[nodiscard]] bool release() noexcept {
    ring_.read.store(position_);
    return take_flag(ring_.writer_asleep);
  }

  /// Asks for a doorbell when there is something to read. False if there is already.
  [[nodiscard]] bool sleep() noexcept {
    ring_.reader_asleep.store(1);
    return available() == 0;
  }
  /// Whether no doorbell has been rung since.
  [[nodiscard]] bool still_asleep() const noexcept { return ring_.reader_asleep.load() != 0; }

private:
  ring& ring_;
  std::uint32_t position_ = 0;
};

}  // namespace madbind::sim::protocol
