#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <madbind/detail/config.hpp>
#include <madbind/types.hpp>

namespace madbind {

/// What the resolver can find a path to. Names compare without regard to ASCII case.
class MADBIND_API host {
public:
  /// The numbers are those of ibacm's protocol.
  enum class kind : std::uint8_t { name = 1, ipv4, ipv6, gid, lid };

  static constexpr std::size_t longest = 64;

  host(madbind::gid port) noexcept;
  host(madbind::lid port) noexcept;

  /// The value in network order. A name ends at its first NUL, and other bytes beyond the kind's size are ignored.
  /// Fails for an empty or overlong name, too few bytes, or a kind that is none.
  [[nodiscard]] static std::optional<host> from_bytes(kind of, std::span<const std::byte> value) noexcept;

  /// A number is a LID. IPv6 notation is a GID if it starts with fe80 or fec0. What is no address is a name.
  [[nodiscard]] static std::optional<host> parse(std::string_view text);
  [[nodiscard]] static std::optional<host> parse(std::string_view text, kind as);

  [[nodiscard]] kind type() const noexcept { return kind_; }
  [[nodiscard]] std::span<const std::byte> bytes() const noexcept { return std::span{bytes_}.first(size_); }
  [[nodiscard]] std::optional<madbind::gid> gid() const noexcept;
  [[nodiscard]] std::optional<madbind::lid> lid() const noexcept;

  bool operator==(const host& other) const noexcept;
  [[nodiscard]] std::size_t hash() const noexcept;
  friend std::size_t hash_value(const host& of) noexcept { return of.hash(); }

private:
  host(kind of, std::span<const std::byte> value) noexcept;

  std::array<std::byte, longest> bytes_{};
  kind kind_;
  std::uint8_t size_;
};

[[nodiscard]] MADBIND_API std::string to_string(const host& value);

}  // namespace madbind
