#include "tools/cli/output.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <stdexcept>

#include "transport/base/posix.hpp"
#include "transport/base/text.hpp"

namespace madbind::tools {
namespace {

std::atomic<bool> has_failed;

std::string for_people(const cell& value) {
  if (const auto* whole = std::get_if<std::uint64_t>(&value)) return std::to_string(*whole);
  if (const auto* real = std::get_if<double>(&value)) return fmt::format("{}", *real);
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "yes" : "no";
  if (const auto* text = std::get_if<std::string>(&value)) return base::printable(*text);
  if (const auto* numbers = std::get_if<std::vector<std::uint64_t>>(&value))
    return fmt::format("{}", fmt::join(*numbers, " "));
  if (const auto* texts = std::get_if<std::vector<std::string>>(&value))
    return base::printable(fmt::format("{}", fmt::join(*texts, " ")));
  return "-";
}

}  // namespace

void say(std::string_view text) noexcept {
  try {
    fmt::print(stderr, "madbind: {}\n", base::printable(text));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): there is nowhere left to report it.
  }
}

void say_failure(std::string_view text) noexcept {
  has_failed = true;
  say(text);
}

bool has_said_failure() noexcept { return has_failed; }

void print_text(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size())
    throw failure{base::errno_error("cannot write the output")};
}

void say_ready() {
  print_text("ready\n");
  finish_output();
}

void finish_output() {
  if (std::fflush(stdout) != 0) throw failure{base::errno_error("cannot write the output")};
}

void print_table(std::span<const column> columns, std::size_t rows, const row_maker& make_row) {
  std::vector<std::size_t> widths;
  std::vector<cell> headings;
  for (const column& next : columns) {
    widths.push_back(next.heading.size());
    headings.emplace_back(std::string{next.heading});
  }
  std::vector<bool> numeric(columns.size());
  for (std::size_t index = 0; index < rows; ++index) {
    const std::vector<cell> row = make_row(index);
    for (std::size_t at = 0; at < columns.size(); ++at) {
      if (columns[at].heading.empty()) continue;
      widths[at] = std::max(widths[at], for_people(row[at]).size());
      numeric[at] =
          numeric[at] || std::holds_alternative<std::uint64_t>(row[at]) || std::holds_alternative<double>(row[at]);
    }
  }
  for (std::size_t index = 0; index <= rows; ++index) {
    const std::vector<cell> row = index == 0 ? headings : make_row(index - 1);
    std::string line;
    for (std::size_t at = 0; at < columns.size(); ++at) {
      if (columns[at].heading.empty()) continue;
      line += fmt::format(fmt::runtime(numeric[at] ? "{:>{}}  " : "{:<{}}  "), for_people(row[at]), widths[at]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    print_text(line + '\n');
  }
}

}  // namespace madbind::tools
