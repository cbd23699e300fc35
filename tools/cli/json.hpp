// All JSON that the command prints.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "tools/cli/output.hpp"

namespace madbind::tools {

/// Columns that no table shows, and that therefore have no headings.
template <class... Keys>
constexpr std::array<column, sizeof...(Keys)> json_columns(Keys... keys) {
  return {column{keys, ""}...};
}

/// One object, on a line of its own.
void print_json_object(std::span<const column> columns, const std::vector<cell>& row);

/// An array with an object on each line.
void print_json_array(std::span<const column> columns, std::size_t rows, const row_maker& make_row);

/// An object that is printed member by member, since its arrays may be too long to hold.
class json_document {
public:
  void value(std::string_view key, const cell& value);
  void object(std::string_view key, std::span<const column> columns, const std::vector<cell>& row);
  void array(std::string_view key, std::span<const column> columns, std::size_t rows, const row_maker& make_row);
  void finish();

private:
  void begin_member(std::string_view key);

  bool empty_ = true;
};

}  // namespace madbind::tools
