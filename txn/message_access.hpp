#pragma once

#include <cstdint>
#include <utility>

#include <madbind/message.hpp>

namespace madbind::detail {

/// The parts of a message that only the library writes.
struct message_access {
  /// The same as assigning what adopt() gives, with one copy of the bytes.
  static void refill(message& into, std::span<const std::byte> bytes, const address& source) {
    into.bytes_.assign(bytes);
    into.peer_ = source;
  }
  static message adopt(buffer bytes, const address& source) noexcept {
    message adopted{std::move(bytes)};
    adopted.peer_ = source;
    return adopted;
  }
  /// New bytes are zero.
  static void resize(message& of, std::size_t size) { of.bytes_.resize(size); }
  static address& peer(message& of) noexcept { return of.peer_; }
  static std::uint32_t& tries(message& of) noexcept { return of.tries_; }
  /// The status of the STOP or ABORT that ended its transfer.
  static wire::rmpp_status& ending(message& of) noexcept { return of.ending_; }
  static wire::rmpp_status ending(const message& of) noexcept { return of.ending_; }
  /// The name of the limit that it has run into, or null.
  static const char*& limit(message& of) noexcept { return of.limit_; }
  static const char* limit(const message& of) noexcept { return of.limit_; }
};

}  // namespace madbind::detail
