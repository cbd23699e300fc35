// Results go to stdout, as a table for people or as JSON for programs. Everything else goes to stderr.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace madbind::tools {

/// One line on stderr, made safe for a terminal.
void say(std::string_view text) noexcept;

/// The same for something that lets the command go on, but not exit with 0.
void say_failure(std::string_view text) noexcept;
bool has_said_failure() noexcept;

/// Tells whoever has started a server that it now answers.
void say_ready();

/// Text that is already in its final form.
void print_text(std::string_view text);

/// Throws if any of the output could not be written.
void finish_output();

/// Text may be anything that a fabric holds. Each form of output escapes it in its own way.
using cell = std::variant<std::monostate, std::uint64_t, double, bool, std::string, std::vector<std::uint64_t>,
                          std::vector<std::string>>;

struct column {
  std::string_view key;      ///< In JSON.
  std::string_view heading;  ///< In the table, which leaves out a column that has none.
};

/// Rows are made on demand, and twice for a table, so that a large result is never held as text.
using row_maker = std::function<std::vector<cell>(std::size_t)>;

void print_table(std::span<const column> columns, std::size_t rows, const row_maker& make_row);

}  // namespace madbind::tools
