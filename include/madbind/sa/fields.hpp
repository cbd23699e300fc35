// The values in SA records, and how they lie on the wire.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <madbind/link_rate.hpp>
#include <madbind/types.hpp>

namespace madbind::sa {

/// Up to 64 bytes, as the fabric has them: they need not be UTF-8.
class text {
public:
  static constexpr std::size_t capacity = 64;

  text() = default;
  /// Throws std::length_error if it is too long.
  template <std::convertible_to<std::string_view> Source>
  constexpr text(const Source& source) {
    const std::string_view letters{source};
    if (letters.size() > capacity) throw std::length_error{"madbind::sa::text: more than 64 bytes"};
    std::ranges::copy(letters, letters_.begin());
  }

  [[nodiscard]] constexpr std::string_view view() const noexcept {
    return {letters_.begin(), std::ranges::find(letters_, '\0')};
  }
  friend constexpr bool operator==(const text& one, const text& other) noexcept { return one.view() == other.view(); }

private:
  std::array<char, capacity> letters_{};
};

using madbind::bytes_in;
using madbind::mtu;
using madbind::mtu_of;

/// A code. They are not in order of speed.
enum class rate : std::uint8_t {};

/// 0 for a code that is not assigned.
constexpr double gigabits(rate code) noexcept {
  constexpr std::array<double, 25> rates{0,   0,   2.5, 10,  30,  5,   20, 40, 60,  80,  120, 14,  56,
                                         112, 168, 25,  100, 200, 300, 28, 50, 400, 600, 800, 1200};
  return raw(code) < rates.size() ? rates[raw(code)] : 0;
}

constexpr std::optional<rate> rate_of(double wanted_gigabits) noexcept {
  for (std::uint8_t code = 2; gigabits(rate{code}) != 0; ++code) {
    if (gigabits(rate{code}) == wanted_gigabits) return rate{code};
  }
  return std::nullopt;
}

/// How a query's MTU, rate or packet life is meant. One that is given without its selector is meant exactly.
enum class selector : std::uint8_t { greater_than, less_than, exactly, best };

/// Where a field lies, in bits, and which bits of the component mask select it.
struct field {
  std::string_view name;
  unsigned offset = 0;
  unsigned width = 0;  ///< Of one element, in an array.
  std::uint64_t components = 0;
  bool follows_selector = false;
};

/// A record has every field. In a query each is optional, and those that are set make the component mask.
template <class Value>
using present = Value;

namespace detail {

constexpr std::uint64_t component(unsigned first, unsigned count = 1) noexcept {
  return ((std::uint64_t{1} << count) - 1) << first;
}

template <class Value>
  requires(std::is_integral_v<Value> || std::is_enum_v<Value>)
constexpr void read(std::span<const std::byte> from, unsigned offset, unsigned width, Value& into) {
  std::uint64_t bits = 0;
  const unsigned end = offset + width;
  for (unsigned at = offset / 8; at < (end + 7) / 8; ++at) bits = bits << 8 | std::to_integer<std::uint64_t>(from[at]);
  into = static_cast<Value>(bits >> (8 - end % 8) % 8 & UINT64_MAX >> (64 - width));
}
constexpr void read(std::span<const std::byte> from, unsigned offset, unsigned /*width*/, gid& into) {
  read(from, offset, 64, into.prefix);
  read(from, offset + 64, 64, into.guid);
}
inline void read(std::span<const std::byte> from, unsigned offset, unsigned /*width*/, text& into) {
  into = std::string_view{reinterpret_cast<const char*>(&from[offset / 8]), text::capacity};
}
template <class Value, std::size_t Size>
constexpr void read(std::span<const std::byte> from, unsigned offset, unsigned width, std::array<Value, Size>& into) {
  for (Value& next : into) read(from, std::exchange(offset, offset + width), width, next);
}

/// False if the value does not fit.
template <class Value>
  requires(std::is_integral_v<Value> || std::is_enum_v<Value>)
constexpr bool write(std::span<std::byte> to, unsigned offset, unsigned width, Value from) {
  const unsigned end = offset + width;
  std::uint64_t bits = static_cast<std::uint64_t>(from);
  if (bits > UINT64_MAX >> (64 - width)) return false;
  bits <<= (8 - end % 8) % 8;
  std::uint64_t mask = UINT64_MAX >> (64 - width) << (8 - end % 8) % 8;
  for (unsigned at = (end + 7) / 8; at-- > offset / 8; bits >>= 8, mask >>= 8)
    to[at] = (to[at] & ~static_cast<std::byte>(mask)) | static_cast<std::byte>(bits);
  return true;
}
constexpr bool write(std::span<std::byte> to, unsigned offset, unsigned /*width*/, const gid& from) {
  return write(to, offset, 64, from.prefix) && write(to, offset + 64, 64, from.guid);
}
inline bool write(std::span<std::byte> to, unsigned offset, unsigned /*width*/, const text& from) {
  std::ranges::copy(std::as_bytes(std::span{from.view()}), to.subspan(offset / 8).begin());
  return true;
}
template <class Value, std::size_t Size>
constexpr bool write(std::span<std::byte> to, unsigned offset, unsigned width, const std::array<Value, Size>& from) {
  return std::ranges::all_of(from,
                             [&](Value next) { return write(to, std::exchange(offset, offset + width), width, next); });
}

template <class Query>
struct forms_of;
template <template <template <class> class> class Kind, template <class> class Field>
struct forms_of<Kind<Field>> {
  using record = Kind<present>;
  using query = Kind<std::optional>;
};

}  // namespace detail

/// Either form of any kind of record.
template <class Kind>
concept record_kind = requires { typename detail::forms_of<Kind>::record; };

template <record_kind Kind>
using record_of = typename detail::forms_of<Kind>::record;
template <record_kind Kind>
using query_of = typename detail::forms_of<Kind>::query;

/// `bytes` must have at least Record::size.
template <record_kind Record>
Record decode(std::span<const std::byte> bytes) {
  Record made;
  Record::for_each_field([&](const field& at, auto& value) { detail::read(bytes, at.offset, at.width, value); }, made);
  if constexpr (requires { Record::mend(made); }) Record::mend(made);
  return made;
}

/// Writes a record, or what is set in a query, into zeroed bytes. Returns the component mask. Throws
/// std::out_of_range for a value that is too wide for its field.
template <record_kind Kind>
std::uint64_t encode(const Kind& from, std::span<std::byte> bytes) {
  std::uint64_t mask = 0;
  const auto put = [&](const field& at, const auto& value) {
    if (!detail::write(bytes, at.offset, at.width, value))
      throw std::out_of_range{"madbind::sa: " + std::string{at.name} + " is too large"};
    if (at.follows_selector && (mask & at.components >> 1) == 0) {
      detail::write(bytes, at.offset - 2, 2, selector::exactly);
      mask |= at.components >> 1;
    }
    mask |= at.components;
  };
  Kind::for_each_field(
      [&put](const field& at, const auto& value) {
        if constexpr (std::is_same_v<Kind, record_of<Kind>>) {
          put(at, value);
        } else if (value) {
          put(at, *value);
        }
      },
      from);
  return mask;
}

}  // namespace madbind::sa
