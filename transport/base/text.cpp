#include "transport/base/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/nowide/utf/utf.hpp>
#include <cctype>

namespace madbind::base {
namespace {

struct code_point {
  char32_t value = 0;
  std::size_t length = 0;  ///< Zero if the bytes are not valid UTF-8.
};

code_point decode(std::string_view text) noexcept {
  namespace utf = boost::nowide::utf;
  std::string_view::iterator next = text.begin();
  const utf::code_point value = utf::utf_traits<char>::decode(next, text.end());
  if (value == utf::illegal || value == utf::incomplete) return {};
  return {value, static_cast<std::size_t>(next - text.begin())};
}

bool is_control(char32_t value) noexcept {
  const bool breaks_line = value == 0x2028 || value == 0x2029;
  const bool reorders_text = (value >= 0x202a && value <= 0x202e) || (value >= 0x2066 && value <= 0x2069) ||
                             value == 0x200e || value == 0x200f || value == 0x61c;
  const bool is_barred_from_xml = value == 0xfffe || value == 0xffff;
  return value < 0x20 || (value >= 0x7f && value < 0xa0) || breaks_line || reorders_text || is_barred_from_xml;
}

}  // namespace

std::optional<std::uint64_t> parse_guid_digits(std::string_view text) {
  if (has_hex_prefix(text)) return parse_digits<std::uint64_t>(text.substr(2), 16);
  const auto groups = static_cast<unsigned>(std::ranges::count(text, ':')) + 1;
  if (groups == 1) return parse_digits<std::uint64_t>(text, 16);
  if (groups != 4 && groups != 8) return std::nullopt;
  const unsigned group_bits = 64 / groups;
  std::uint64_t value = 0;
  for (unsigned index = 0; index < groups; ++index) {
    const std::size_t end = std::min(text.find(':'), text.size());
    const auto group = parse_digits<std::uint16_t>(text.substr(0, end), 16);
    if (!group || *group >> group_bits != 0) return std::nullopt;
    value = value << group_bits | *group;
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return value;
}

std::string_view trim(std::string_view text) noexcept {
  const auto blank = [](char letter) { return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n'; };
  while (!text.empty() && blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string valid_utf8(std::string_view text) {
  std::string clean;
  while (!text.empty()) {
    const std::size_t length = decode(text).length;
    clean += length == 0 ? "\xef\xbf\xbd" : text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return clean;
}

std::string printable(std::string_view text) {
  std::string clean;
  while (!text.empty()) {
    const code_point next = decode(text);
    const std::string_view bytes = text.substr(0, std::max<std::size_t>(next.length, 1));
    if (next.length != 0 && !is_control(next.value)) {
      clean += bytes;
    } else {
      for (const char byte : bytes) clean += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    }
    text.remove_prefix(bytes.size());
  }
  return clean;
}

std::string json_string(std::string_view text) {
  constexpr std::string_view special = "\"\\\b\f\n\r\t";
  constexpr std::string_view letters = R"("\bfnrt)";
  const std::string valid = valid_utf8(text);
  std::string json{'"'};
  for (std::string_view rest = valid; !rest.empty();) {
    const code_point next = decode(rest);
    if (const std::size_t at = special.find(rest.front()); at != std::string_view::npos) {
      json += {'\\', letters[at]};
    } else if (is_control(next.value)) {
      json += fmt::format("\\u{:04x}", std::uint32_t{next.value});
    } else {
      json += rest.substr(0, next.length);
    }
    rest.remove_prefix(next.length);
  }
  return json + '"';
}

std::string prometheus_label(std::string_view text) {
  std::string out;
  for (const char letter : printable(text)) {
    if (letter == '"' || letter == '\\') out += '\\';
    out += letter;
  }
  return out;
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view{"_-./:"}.find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string{text};
  std::string word{'\''};
  for (const char letter : text) word += letter == '\'' ? std::string_view{R"('\'')"} : std::string_view{&letter, 1};
  return word + '\'';
}

std::string in_lower_case(std::string_view text) {
  std::string lower{text};
  std::ranges::transform(lower, lower.begin(), lower_case);
  return lower;
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 100;
  return '"' + printable(text.substr(0, longest)) + (text.size() > longest ? "...\"" : "\"");
}

}  // namespace madbind::base
