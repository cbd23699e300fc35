#include "transport/sim/topology/csv.hpp"

#include <algorithm>

#include "transport/base/text.hpp"

namespace madbind::sim {

std::size_t csv_row::width() const noexcept {
  const auto last = std::find_if(cells.rbegin(), cells.rend(), [](const std::string& cell) { return !cell.empty(); });
  return static_cast<std::size_t>(cells.rend() - last);
}

csv_row split_csv(std::string_view line, char separator) {
  const auto skip_spaces = [&line](std::size_t at) { return std::min(line.find_first_not_of(' ', at), line.size()); };
  csv_row row;
  for (std::size_t at = 0; at <= line.size(); ++at) {
    std::string& cell = row.cells.emplace_back();
    at = skip_spaces(at);
    if (at == line.size() || line[at] != '"') {
      const std::size_t end = std::min(line.find(separator, at), line.size());
      cell = base::trim(line.substr(at, end - at));
      at = end;
      continue;
    }
    // ibdiagnet2 does not double a quote within a description, so only one at the cell's end closes it.
    for (row.has_open_quote = true; row.has_open_quote && ++at < line.size();) {
      const std::size_t next = line[at] == '"' ? skip_spaces(at + 1) : at;
      if (line.substr(at).starts_with("\"\"")) {
        cell += line[at++];
      } else if (line[at] == '"' && (next == line.size() || line[next] == separator)) {
        row.has_open_quote = false;
        at = next;
      } else {
        cell += line[at];
      }
    }
  }
  return row;
}

}  // namespace madbind::sim
