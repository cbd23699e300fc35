#pragma once

#include <algorithm>
#include <concepts>
#include <optional>
#include <string>
#include <string_view>

#include "transport/base/text.hpp"
#include "transport/sim/topology/draft.hpp"

namespace madbind::sim {

inline constexpr std::size_t absent = std::string_view::npos;

/// Reads one line from left to right. Blanks between items are optional, since pasting often loses them.
class line_cursor {
public:
  line_cursor(std::string_view text, const source_line& where) noexcept
      : whole_{text}, rest_{base::trim(text)}, where_{where} {}

  [[nodiscard]] const source_line& where() const noexcept { return where_; }
  [[nodiscard]] std::string_view whole() const noexcept { return whole_; }
  [[nodiscard]] std::string_view rest() const noexcept { return rest_; }
  [[nodiscard]] bool at_end() const noexcept { return rest_.empty(); }
  [[nodiscard]] bool at_digit() const noexcept { return !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9'; }

  /// Whatever the case of its letters.
  bool take(std::string_view literal) noexcept {
    if (!base::starts_with_word(rest_, literal)) return false;
    skip(literal.size());
    return true;
  }

  void expect(std::string_view literal) {
    if (!take(literal)) complain(std::string{"'"}.append(literal) + "'");
  }

  /// Up to the next blank or #.
  std::string_view word() noexcept {
    const auto* end = std::find_if(rest_.begin() + (rest_.empty() ? 0 : 1), rest_.end(),
                                   [](char letter) { return letter == ' ' || letter == '\t' || letter == '#'; });
    return skip(static_cast<std::size_t>(end - rest_.begin()));
  }

  /// All that comes before the first of those letters.
  std::string_view up_to(std::string_view letters) noexcept {
    return base::trim(skip(std::min(rest_.find_first_of(letters), rest_.size())));
  }

  /// Decimal, or hexadecimal after 0x.
  template <std::unsigned_integral Number>
  Number number(std::string_view what) {
    return base::has_hex_prefix(rest_) ? hex<Number>(what) : digits<Number>(what, 10);
  }

  template <std::unsigned_integral Number>
  Number hex(std::string_view what) {
    if (base::has_hex_prefix(rest_)) rest_.remove_prefix(2);
    return digits<Number>(what, 16);
  }

  std::string_view quoted(std::string_view what) {
    const std::size_t close = rest_.starts_with('"') ? rest_.find('"', 1) : std::string_view::npos;
    if (close == std::string_view::npos) complain(std::string{what} + " in double quotes");
    return skip(close + 1).substr(1, close - 1);
  }

  [[noreturn]] void complain(std::string_view expected) const {
    reject(where_, "expected " + std::string{expected} + ", but " +
                       (rest_.empty() ? "the line ends" : "found " + base::quote(rest_)));
  }

private:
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
    while (!rest_.empty() && (rest_[0] == ' ' || rest_[0] == '\t')) rest_.remove_prefix(1);
    return skipped;
  }

  std::string_view whole_;
  std::string_view rest_;
  source_line where_;
};

/// Calls `visit` with each line, whether it ends in LF, CRLF or CR.
template <class Visit>
void for_each_line(std::string_view text, std::string_view file, Visit visit) {
  const char separator = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  for (std::uint32_t number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find(separator), text.size());
    visit(line_cursor{text.substr(0, end), {file, number}});
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

}  // namespace madbind::sim
