#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "transport/base/text.hpp"

namespace madbind::base {

struct source_line {
  std::string_view file;
  std::uint32_t number = 0;
};

/// As in "my.topo:7: `text`".
std::string located(const source_line& where, std::string_view text);
/// Throws `failure`, as errc::bad_file with the file, line and cause.
[[noreturn]] void reject(const source_line& where, std::string_view cause);

inline constexpr std::size_t absent = std::string_view::npos;

/// Reads one line of any file from left to right. Blanks between items are optional, since pasting often loses them,
/// except between *tokens*: those are words with a blank after them, or texts in quotes.
class line_cursor {
public:
  line_cursor(std::string_view text, const source_line& where) noexcept
      : whole_{text}, rest_{trim(text)}, where_{where} {}

  [[nodiscard]] const source_line& where() const noexcept { return where_; }
  [[nodiscard]] std::string_view whole() const noexcept { return whole_; }
  [[nodiscard]] std::string_view rest() const noexcept { return rest_; }
  [[nodiscard]] bool at_end() const noexcept { return rest_.empty(); }
  [[nodiscard]] bool at_digit() const noexcept { return !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9'; }

  /// Whatever the case of its letters.
  bool take(std::string_view literal) noexcept {
    if (!starts_with_word(rest_, literal)) return false;
    skip(literal.size());
    return true;
  }

  void expect(std::string_view literal) {
    if (!take(literal)) complain(std::string{"'"}.append(literal) + "'");
  }

  /// Up to the next blank or #.
  std::string_view word() noexcept {
    const auto* end = std::find_if(rest_.begin() + (rest_.empty() ? 0 : 1), rest_.end(),
                                   [](char letter) { return is_blank(letter) || letter == '#'; });
    return skip(static_cast<std::size_t>(end - rest_.begin()));
  }

  /// All that comes before the first of those letters.
  std::string_view up_to(std::string_view letters) noexcept {
    return trim(skip(static_cast<std::size_t>(std::ranges::find_first_of(rest_, letters) - rest_.begin())));
  }

  /// Decimal, or hexadecimal after 0x.
  template <std::unsigned_integral Number>
  Number number(std::string_view what) {
    return has_hex_prefix(rest_) ? hex<Number>(what) : digits<Number>(what, 10);
  }

  template <std::unsigned_integral Number>
  Number hex(std::string_view what) {
    if (has_hex_prefix(rest_)) rest_.remove_prefix(2);
    return digits<Number>(what, 16);
  }

  std::string_view quoted(std::string_view what) {
    const std::size_t close = rest_.starts_with('"') ? rest_.find('"', 1) : std::string_view::npos;
    if (close == std::string_view::npos) complain(std::string{what} + " in double quotes");
    return skip(close + 1).substr(1, close - 1);
  }

  /// The next token, which is not taken. Empty at a comment.
  [[nodiscard]] std::string_view token() const noexcept {
    if (rest_.starts_with('#')) return {};
    if (const std::size_t close = rest_.starts_with('"') ? rest_.find('"', 1) : absent; close != absent)
      return rest_.substr(0, close + 1);
    return {rest_.begin(), std::ranges::find_if(rest_, is_blank)};
  }
  [[nodiscard]] bool has_token() const noexcept { return !rest_.empty() && rest_[0] != '#'; }
  std::string_view take_token() noexcept { return skip(token().size()); }

  /// As take(), for a whole token.
  bool take_keyword(std::string_view keyword) noexcept {
    const bool is_whole =
        rest_.size() == keyword.size() || (rest_.size() > keyword.size() && is_blank(rest_[keyword.size()]));
    return is_whole && !keyword.empty() && take(keyword);
  }

  template <std::unsigned_integral Number>
  Number number_token(std::string_view what, Number least = 0, Number most = std::numeric_limits<Number>::max()) {
    const std::string_view text = token();
    const std::optional<Number> value = parse_number<Number>(text);
    if (!value || *value < least || *value > most)
      complain_of_token(std::string{what} + " from " + std::to_string(least) + " to " + std::to_string(most));
    skip(text.size());
    return *value;
  }

  /// All that are left, up to one that starts with #.
  [[nodiscard]] std::vector<std::string_view> words(std::string_view separators = " \t") const;

  [[noreturn]] void complain_of_token(std::string_view expected) const { complain_of(token(), expected); }
  [[noreturn]] void complain(std::string_view expected) const { complain_of(rest_, expected); }

private:
  static constexpr bool is_blank(char letter) noexcept { return letter == ' ' || letter == '\t'; }

  [[noreturn]] void complain_of(std::string_view found, std::string_view expected) const;

  template <std::unsigned_integral Number>
  Number digits(std::string_view what, int base) {
    Number value{};
    const auto [stop, problem] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value, base);
    if (problem != std::errc{}) complain(what);
    skip(static_cast<std::size_t>(stop - rest_.data()));
    return value;
  }

  std::string_view skip(std::size_t count) noexcept {
    const std::string_view skipped = rest_.substr(0, count);
    rest_.remove_prefix(count);
    while (!rest_.empty() && is_blank(rest_[0])) rest_.remove_prefix(1);
    return skipped;
  }

  std::string_view whole_;
  std::string_view rest_;
  source_line where_;
};

/// Calls `visit` with each line, however each one ends: in LF, in CR, or in any number of CRs and then LF.
template <class Visit>
void for_each_line(std::string_view text, std::string_view file, const Visit& visit) {
  for (std::uint32_t number = 1; !text.empty();) {
    std::string_view lines = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(lines.size() + 1, text.size()));
    while (lines.ends_with('\r')) lines.remove_suffix(1);
    for (std::size_t end = 0; end != absent; lines.remove_prefix(end + 1)) {
      end = lines.find('\r');
      visit(line_cursor{lines.substr(0, end), {file, number++}});
    }
  }
}

}  // namespace madbind::base
