#include "transport/base/line_cursor.hpp"

#include <fmt/core.h>

#include <madbind/error.hpp>

namespace madbind::base {

std::string located(const source_line& where, std::string_view text) {
  return fmt::format("{}:{}: {}", printable(where.file), where.number, text);
}

void reject(const source_line& where, std::string_view cause) {
  throw failure{{errc::bad_file, located(where, cause)}};
}

void line_cursor::complain_of(std::string_view found, std::string_view expected) const {
  reject(where_,
         fmt::format("expected {}, but {}", expected, found.empty() ? "the line ends" : "found " + quote(found)));
}

std::vector<std::string_view> line_cursor::words(std::string_view separators) const {
  std::vector<std::string_view> found;
  for (std::size_t start = 0; (start = rest_.find_first_not_of(separators, start)) != absent && rest_[start] != '#';) {
    found.push_back(rest_.substr(start, rest_.find_first_of(separators, start) - start));
    start += found.back().size();
  }
  return found;
}

}  // namespace madbind::base
