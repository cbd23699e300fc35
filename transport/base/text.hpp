// Reading numbers, and showing text that came from a user or a fabric.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace madbind::base {

/// All of `text` as a number that fits.
template <std::unsigned_integral Number>
std::optional<Number> parse_digits(std::string_view text, int base = 10) noexcept {
  Number value{};
  const char* end = std::to_address(text.end());
  const auto [stop, problem] = std::from_chars(std::to_address(text.begin()), end, value, base);
  return problem == std::errc{} && stop == end ? std::optional{value} : std::nullopt;
}

inline bool has_hex_prefix(std::string_view text) noexcept { return text.starts_with("0x") || text.starts_with("0X"); }

/// Decimal, or hexadecimal after 0x.
template <std::unsigned_integral Number>
std::optional<Number> parse_number(std::string_view text) noexcept {
  return has_hex_prefix(text) ? parse_digits<Number>(text.substr(2), 16) : parse_digits<Number>(text);
}

/// Hexadecimal with or without 0x, or in four or eight groups between colons.
std::optional<std::uint64_t> parse_guid_digits(std::string_view text);

constexpr char lower_case(char letter) noexcept {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

/// Whatever the case of their letters.
constexpr bool same_word(std::string_view one, std::string_view other) noexcept {
  return std::ranges::equal(one, other, {}, lower_case, lower_case);
}
constexpr bool starts_with_word(std::string_view text, std::string_view word) noexcept {
  return same_word(text.substr(0, word.size()), word);
}

/// For a struct that is copied as bytes. What is too long is cut off.
template <std::size_t Size>
struct fixed_text {
  std::array<char, Size> letters{};

  void assign(std::string_view from) noexcept {
    letters = {};
    from.copy(letters.data(), Size);
  }
  [[nodiscard]] std::string_view view() const noexcept { return {letters.begin(), std::ranges::find(letters, '\0')}; }
};

std::string_view trim(std::string_view text) noexcept;

/// With each byte that is not part of valid UTF-8 replaced by U+FFFD.
std::string valid_utf8(std::string_view text);

/// In quotes, as valid UTF-8, and with each character escaped that printable() would not show.
std::string json_string(std::string_view text);

/// Safe to print on a terminal: control characters and invalid bytes become \xNN.
std::string printable(std::string_view text);

/// printable, for between the quotes of a label in Prometheus text.
std::string prometheus_label(std::string_view text);

/// As one word of a shell command.
std::string shell_word(std::string_view text);

/// printable, in quotes, and cut short if it is long.
std::string quote(std::string_view text);

/// Only ASCII letters change, whatever the locale.
std::string in_lower_case(std::string_view text);

}  // namespace madbind::base
