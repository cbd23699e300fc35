#pragma once

#include <cstddef>
#include <cstdint>

#include <madbind/wire/mad.hpp>

namespace madbind::wire {

/// A value that shares a byte of `Layout` with others.
///
///     port_state now = port_bits::state.in(info);
///     port_bits::state.set(info, port_state::armed);
template <format Layout, class Value = std::uint8_t>
struct bits {
  std::size_t byte;
  unsigned skip;  ///< The bits of that byte that come before it, from the most significant down.
  unsigned width;

  [[nodiscard]] Value in(const Layout& from) const noexcept {
    return static_cast<Value>((std::to_integer<unsigned>(bytes_of(from)[byte]) & mask()) >> shift());
  }
  /// Leaves out the bits of `value` that do not fit.
  void set(Layout& into, Value value) const noexcept {
    std::byte& shared = bytes_of(into)[byte];
    const unsigned placed = static_cast<unsigned>(value) << shift() & mask();
    shared = static_cast<std::byte>((std::to_integer<unsigned>(shared) & ~mask()) | placed);
  }

private:
  [[nodiscard]] constexpr unsigned shift() const noexcept { return 8 - skip - width; }
  [[nodiscard]] constexpr unsigned mask() const noexcept { return ((1U << width) - 1) << shift(); }
};

}  // namespace madbind::wire
