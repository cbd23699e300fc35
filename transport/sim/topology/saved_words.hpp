// The words of one line of a saved fabric.
#pragma once

#include <algorithm>
#include <boost/crc.hpp>
#include <concepts>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "transport/base/text.hpp"
#include "transport/base/text_file.hpp"

namespace madbind::sim::saved {

using base::lower_case;

/// A text in quotes is one word. A function that finds something else than it expects calls base::reject_line.
class words {
public:
  explicit words(std::string_view line) : rest_{line} { skip(); }

  [[nodiscard]] bool at_end() const noexcept { return word_.empty(); }
  [[nodiscard]] std::string_view peek() const noexcept { return word_; }

  void skip() noexcept {
    const auto is_blank = [](char letter) { return letter == ' ' || letter == '\t'; };
    rest_ = {std::ranges::find_if_not(rest_, is_blank), rest_.end()};
    if (rest_.starts_with('#')) rest_ = {};
    const std::size_t close = rest_.starts_with('"') ? rest_.find('"', 1) : std::string_view::npos;
    word_ = close != std::string_view::npos ? rest_.substr(0, close + 1)
                                            : std::string_view{rest_.begin(), std::ranges::find_if(rest_, is_blank)};
    rest_.remove_prefix(word_.size());
  }

  bool take(std::string_view keyword) noexcept {
    const bool found = !at_end() && base::same_word(word_, keyword);
    if (found) skip();
    return found;
  }

  template <class Enum>
  std::optional<Enum> take_one_of(std::span<const std::string_view> names) {
    const auto found = std::ranges::find_if(names, [this](std::string_view name) { return take(name); });
    return found == names.end() ? std::nullopt : std::optional{static_cast<Enum>(found - names.begin())};
  }
  template <class Enum>
  Enum one_of(std::span<const std::string_view> names) {
    const std::optional<Enum> found = take_one_of<Enum>(names);
    if (!found) complain("a word such as " + std::string{names.back()});
    return *found;
  }

  template <std::unsigned_integral Number>
  Number number(std::string_view what, Number least = 0, Number most = std::numeric_limits<Number>::max()) {
    const std::optional<Number> value = base::parse_number<Number>(word_);
    if (!value || *value < least || *value > most)
      complain(std::string{what} + " from " + std::to_string(least) + " to " + std::to_string(most));
    skip();
    return *value;
  }

  std::string text() {
    if (word_.size() < 2 || !word_.starts_with('"') || !word_.ends_with('"')) complain("a text in double quotes");
    std::string plain;
    for (std::string_view rest = word_.substr(1, word_.size() - 2); !rest.empty();) {
      const bool is_escape = rest.front() == '\\';
      const auto code = is_escape && rest.size() >= 4 && lower_case(rest[1]) == 'x'
                            ? base::parse_digits<std::uint8_t>(rest.substr(2, 2), 16)
                            : std::nullopt;
      if (is_escape && !code) complain("x and two hexadecimal digits after each backslash");
      plain += is_escape ? static_cast<char>(*code) : rest.front();
      rest.remove_prefix(is_escape ? 4 : 1);
    }
    skip();
    return plain;
  }

  void expect_end() const {
    if (!at_end()) complain("the end of the line");
  }

  [[noreturn]] void complain(std::string_view expected) const {
    base::reject_line("expected " + std::string{expected} + ", but " +
                      (at_end() ? "the line ends" : "found " + base::quote(word_)));
  }

private:
  std::string_view word_;
  std::string_view rest_;
};

/// Over the words alone, so that it survives other line endings, blanks, comments and capitals.
class checksum {
public:
  void add(std::string_view line) {
    for (words rest{line}; !rest.at_end(); rest.skip()) {
      const bool is_text = rest.peek().starts_with('"');
      for (const char letter : rest.peek())
        sum_.process_byte(static_cast<unsigned char>(is_text ? letter : lower_case(letter)));
      sum_.process_byte(' ');
    }
  }
  [[nodiscard]] std::uint32_t value() const { return sum_.checksum(); }

private:
  boost::crc_32_type sum_;
};

}  // namespace madbind::sim::saved
