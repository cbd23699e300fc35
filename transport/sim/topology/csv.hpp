// Rows of cells, as ibdiagnet2 and spreadsheets write them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace madbind::sim {

inline constexpr std::string_view csv_separators = ",;\t|";

struct csv_row {
  std::vector<std::string> cells;  ///< Without their quotes, and without blanks around them.
  bool has_open_quote = false;     ///< The last cell goes on in the next line.

  /// Without the empty cells with which a spreadsheet pads it.
  [[nodiscard]] std::size_t width() const noexcept;
};

csv_row split_csv(std::string_view line, char separator);

}  // namespace madbind::sim
