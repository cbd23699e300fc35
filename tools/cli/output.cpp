#include "tools/cli/output.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <cstdio>
#include <optional>
#include <stdexcept>

#include "transport/base/posix.hpp"
#include "transport/base/text.hpp"

namespace madbind::tools {
namespace {

std::string plain(const cell& value) {
  if (const auto* whole = std::get_if<std::uint64_t>(&value)) return std::to_string(*whole);
  if (const auto* real = std::get_if<double>(&value)) return fmt::format("{}", *real);
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  return "null";
}

/// Nothing unless it is a list.
std::optional<std::string> joined(const cell& value, std::string_view between, std::string (*show)(const cell&)) {
  const auto join = [between, show](const auto& list) {
    std::string text;
    for (const auto& next : list) text.append(&next == list.data() ? "" : between).append(show(next));
    return text;
  };
  if (const auto* numbers = std::get_if<std::vector<std::uint64_t>>(&value)) return join(*numbers);
  if (const auto* texts = std::get_if<std::vector<std::string>>(&value)) return join(*texts);
  return std::nullopt;
}

std::string for_people(const cell& value) {
  if (std::holds_alternative<std::monostate>(value)) return "-";
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "yes" : "no";
  if (const auto* text = std::get_if<std::string>(&value)) return base::printable(*text);
  return joined(value, " ", for_people).value_or(plain(value));
}

std::string for_programs(const cell& value) {
  if (const auto* text = std::get_if<std::string>(&value))
    return boost::json::serialize(boost::json::string_view{base::valid_utf8(*text)});
  const std::optional<std::string> list = joined(value, ",", for_programs);
  return list ? fmt::format("[{}]", *list) : plain(value);
}

}  // namespace

void say(std::string_view text) noexcept {
  try {
    fmt::print(stderr, "madbind: {}\n", base::printable(text));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): there is nowhere left to report it.
  }
}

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

std::string json_object(std::span<const column> columns, const std::vector<cell>& row) {
  std::string text;
  for (std::size_t at = 0; at < columns.size(); ++at) {
    text.append(at == 0 ? "{\"" : ",\"").append(columns[at].key).append("\":").append(for_programs(row[at]));
  }
  return text + '}';
}

void print_json_array(std::span<const column> columns, std::size_t rows, const row_maker& make_row) {
  print_text("[");
  for (std::size_t index = 0; index < rows; ++index) {
    print_text(index == 0 ? "\n" : ",\n");
    print_text(json_object(columns, make_row(index)));
  }
  print_text(rows == 0 ? "]\n" : "\n]\n");
}

}  // namespace madbind::tools
