#include "tools/cli/json.hpp"

#include <fmt/core.h>

#include <cmath>
#include <string>
#include <utility>
#include <variant>

#include "transport/base/text.hpp"

namespace madbind::tools {
namespace {

struct json_text {
  std::string operator()(std::monostate /*none*/) const { return "null"; }
  std::string operator()(bool flag) const { return flag ? "true" : "false"; }
  std::string operator()(std::uint64_t whole) const { return std::to_string(whole); }
  std::string operator()(double real) const { return std::isfinite(real) ? fmt::format("{}", real) : "null"; }
  std::string operator()(const std::string& text) const { return base::json_string(text); }
  template <class Value>
  std::string operator()(const std::vector<Value>& list) const {
    std::string text{'['};
    for (const Value& next : list) text.append(&next == list.data() ? "" : ",").append((*this)(next));
    return text + ']';
  }
};

/// Keys are our own, and need no escaping.
void add_key(std::string& text, bool first, std::string_view key) {
  text.append(first ? "{\"" : ",\"").append(key).append("\":");
}

std::string object_text(std::span<const column> columns, const std::vector<cell>& row) {
  std::string text;
  for (std::size_t at = 0; at < columns.size(); ++at) {
    add_key(text, at == 0, columns[at].key);
    text += std::visit(json_text{}, row[at]);
  }
  return text + '}';
}

}  // namespace

void print_json_object(std::span<const column> columns, const std::vector<cell>& row) {
  print_text(object_text(columns, row) + '\n');
}

void print_json_array(std::span<const column> columns, std::size_t rows, const row_maker& make_row) {
  print_text("[");
  for (std::size_t index = 0; index < rows; ++index) {
    print_text(index == 0 ? "\n" : ",\n");
    print_text(object_text(columns, make_row(index)));
  }
  print_text(rows == 0 ? "]\n" : "\n]\n");
}

void json_document::begin_member(std::string_view key) {
  std::string text;
  add_key(text, std::exchange(empty_, false), key);
  print_text(text);
}

void json_document::value(std::string_view key, const cell& value) {
  begin_member(key);
  print_text(std::visit(json_text{}, value));
}

void json_document::object(std::string_view key, std::span<const column> columns, const std::vector<cell>& row) {
  begin_member(key);
  print_text(object_text(columns, row));
}

void json_document::array(std::string_view key, std::span<const column> columns, std::size_t rows,
                          const row_maker& make_row) {
  begin_member(key);
  print_json_array(columns, rows, make_row);
}

void json_document::finish() { print_text(std::exchange(empty_, true) ? "{}\n" : "}\n"); }

}  // namespace madbind::tools
