#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <set>
#include <utility>

#include <madbind/text.hpp>

#include "transport/sim/topology/cabling.hpp"
#include "transport/sim/topology/csv.hpp"
#include "transport/sim/topology/dumps.hpp"

namespace madbind::sim {
namespace {

// Titles and notes may come before the header.
constexpr std::uint32_t last_line_of_header = 40;

struct end_columns {
  std::size_t device;
  std::size_t port;
};

struct plan_layout {
  char separator;
  std::array<end_columns, 2> ends;
  std::optional<std::size_t> rate{};
  std::uint32_t header_line = 0;  ///< If it has none, the line before its first cable.
};

/// In lower case, and with letters and digits alone. An NDT file puts "#Fields:" before one name.
std::string bare_name(std::string_view cell) {
  std::string name;
  for (const char letter : cell.substr(base::starts_with_word(cell, "#Fields:") ? 8 : 0)) {
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0) name += base::lower_case(letter);
  }
  return name;
}

/// What is left of the name without one of those words.
std::optional<std::string> without_one_of(std::string name, std::initializer_list<std::string_view> words) {
  for (const std::string_view word : words) {
    if (const std::size_t at = name.find(word); at != absent) return name.erase(at, word.size());
  }
  return std::nullopt;
}

bool has_one_of(const std::string& name, std::initializer_list<std::string_view> words) {
  return without_one_of(name, words).has_value();
}

bool is_about_something_else(const std::string& name) {
  return name.size() > 32 || has_one_of(name, {"rack", "location", "height", "type", "speed", "state", "status",
                                               "label", "length", "cable", "model", "report", "support", "transport"});
}

/// "start" for "StartPort", and so on. None for a column of anything else.
std::optional<std::string> side_of_port(const std::string& name) {
  if (is_about_something_else(name) || has_one_of(name, {"guid"})) return std::nullopt;
  return without_one_of(name, {"portnumber", "portnum", "portno", "port", "interface"});
}

std::optional<std::size_t> device_column(const std::vector<std::string>& names, std::size_t port, std::size_t first,
                                         const std::string& side) {
  const auto is_candidate = [&](std::size_t column) {
    return !names[column].empty() && !is_about_something_else(names[column]) && !side_of_port(names[column]);
  };
  const auto device_side = [](const std::string& name) {
    return without_one_of(name, {"devicename", "nodename", "hostname", "switchname", "nodedescription", "nodedesc",
                                 "description", "device", "node", "host", "switch", "name"});
  };
  for (std::size_t column = 0; !side.empty() && column < names.size(); ++column) {
    if (is_candidate(column) && (names[column] == side || device_side(names[column]) == side ||
                                 without_one_of(names[column], {"name"}) == side))
      return column;
  }
  // Otherwise it is the nearest before its port: by choice, one that says that it is a device.
  for (const bool must_say_so : {true, false}) {
    for (std::size_t column = port; column-- > first;) {
      if (is_candidate(column) && (!must_say_so || device_side(names[column]))) return column;
    }
  }
  return std::nullopt;
}

std::optional<plan_layout> layout_by_header(const csv_row& row, char separator) {
  std::vector<std::string> names(row.cells.size());
  std::ranges::transform(row.cells, names.begin(), bare_name);
  std::vector<std::pair<std::size_t, std::string>> ports;
  for (std::size_t column = 0; column < names.size(); ++column) {
    if (std::optional<std::string> side = side_of_port(names[column])) ports.emplace_back(column, std::move(*side));
  }
  if (ports.size() != 2) return std::nullopt;
  const auto one = device_column(names, ports[0].first, 0, ports[0].second);
  const auto other = device_column(names, ports[1].first, ports[0].first + 1, ports[1].second);
  if (!one || !other || one == other) return std::nullopt;
  plan_layout made{separator, {{{*one, ports[0].first}, {*other, ports[1].first}}}};
  // A cable's own speed is only what it could carry, so any other such column comes first.
  for (const bool may_be_of_cable : {false, true}) {
    const auto rate = std::ranges::find_if(names, [may_be_of_cable](const std::string& name) {
      return has_one_of(name, {"rate", "speed"}) && (may_be_of_cable || !has_one_of(name, {"cable"}));
    });
    if (rate != names.end() && !made.rate) made.rate = static_cast<std::size_t>(rate - names.begin());
  }
  return made;
}

/// As in "7", "Port 7", "P7", or "7.0" from a spreadsheet.
std::optional<std::uint8_t> port_number_in(std::string_view cell) {
  line_cursor text{cell, {}};
  if (!text.take("Port")) text.take("P");
  const std::string_view digits = text.up_to(".,");
  const bool is_whole = text.at_end() || text.rest().find_first_not_of('0', 1) == absent;
  return is_whole ? base::parse_digits<std::uint8_t>(digits) : std::nullopt;
}

/// As in "4xNDR", "4x NDR", "NDR", "NDR200", "400G" or "400 Gb/s".
std::optional<link_rate> rate_in(std::string_view cell) {
  const std::string name = bare_name(cell);
  if (const std::optional<link_rate> rate = parse_rate(name)) return rate;
  if (const std::optional<link_rate> rate = parse_rate("4x" + name)) return rate;
  line_cursor text{name, {}};
  const std::optional<link_rate> named = parse_rate("4x" + std::string{text.up_to("0123456789")});
  const auto wanted = base::parse_digits<unsigned>(text.up_to("g"));
  for (const std::uint8_t lanes : {std::uint8_t{4}, std::uint8_t{2}}) {
    for (link_rate rate{lanes, link_speed::sdr}; rate.speed <= link_speed::xdr;
         rate.speed = static_cast<link_speed>(raw(rate.speed) + 1)) {
      if (wanted == static_cast<unsigned>(gigabits(rate)) && (!named || named->speed == rate.speed)) return rate;
    }
  }
  return std::nullopt;
}

/// With no header, a row is a name and a port, twice, and perhaps a rate.
bool is_bare_cable(const csv_row& row) {
  const auto is_name = [](const std::string& cell) {
    return !cell.empty() && !cell.starts_with('#') && !cell.starts_with('[');
  };
  const auto is_port = [](const std::string& cell) {
    return port_number_in(cell) || (!cell.empty() && cell.find_first_not_of("0123456789/") == absent);
  };
  return (row.width() == 4 || row.width() == 5) && is_name(row.cells[0]) && is_name(row.cells[2]) &&
         is_port(row.cells[1]) && is_port(row.cells[3]);
}

std::optional<plan_layout> layout_of(std::string_view start) {
  std::optional<plan_layout> found;
  for_each_line(start, {}, [&found](const line_cursor& line) {
    for (const char separator : csv_separators) {
      if (found || line.where().number > last_line_of_header) return;
      const csv_row row = split_csv(line.whole(), separator);
      if (is_bare_cable(row)) {
        found = {separator, {{{0, 1}, {2, 3}}}, 4, line.where().number - 1};
      } else {
        found = layout_by_header(row, separator);
        if (found) found->header_line = line.where().number;
      }
    }
  });
  return found;
}

class plan_reader {
public:
  plan_reader(const plan_layout& layout, const limits& bounds) : layout_{layout}, fabric_{bounds} {}

  void read(const line_cursor& line) {
    if (line.where().number <= layout_.header_line) return;
    if (unfinished_.empty()) where_ = line.where();
    unfinished_ += line.whole();
    // A cell may have line breaks. Counting the quotes keeps a long one from being split again for each line.
    if (std::ranges::count(line.whole(), '"') % 2 != 0) is_in_quotes_ = !is_in_quotes_;
    if (is_in_quotes_ &&
        (where_.number != line.where().number || split_csv(unfinished_, layout_.separator).has_open_quote)) {
      unfinished_ += ' ';
      return;
    }
    is_in_quotes_ = false;
    read_row(split_csv(std::exchange(unfinished_, {}), layout_.separator));
  }

  topology finish(std::string_view name) {
    if (!unfinished_.empty()) reject(where_, "a quote in this row is never closed");
    if (rows_.empty()) reject({name, layout_.header_line}, "this table has no cables");
    for (planned_node& node : nodes_) add_node(node);
    for (const planned_cable& row : rows_) {
      for (const port_ref end : row.ends) {
        if (row.rate) cables_.at(end).rate = row.rate;
      }
      cables_.add_cable(row.ends[0], row.ends[1], row.where);
    }
    topology made = fabric_.finish();
    made.types_are_guessed = true;
    return made;
  }

private:
  struct planned_node {
    std::string name;
    source_line where;
    std::set<std::uint8_t> ports{};
  };
  struct planned_cable {
    std::array<port_ref, 2> ends;
    std::optional<link_rate> rate;
    source_line where;
  };

  void read_row(const csv_row& row) {
    const auto cell = [&row](std::size_t column) {
      return column < row.cells.size() ? base::trim(row.cells[column]) : std::string_view{};
    };
    const auto is_blank = [&](const end_columns& end) { return cell(end.device).empty() && cell(end.port).empty(); };
    const auto is_built_in = [&](const end_columns& end) { return cell(end.device).ends_with("Aggregation Node"); };
    const bool starts_with_device = layout_.ends[0].device == 0 || layout_.ends[1].device == 0;
    const bool is_numbered = !starts_with_device && cell(0).find_first_not_of("#0123456789") == absent;
    if (cell(0).starts_with('#') && !is_numbered) return;
    for (const char other : row.width() == 1 ? csv_separators : std::string_view{}) {
      if (split_csv(cell(0), other).width() >= 4) reject(where_, "this row has another separator than those before it");
    }
    // A row with one end is a port that is not used, or a note.
    if (std::ranges::any_of(layout_.ends, is_blank) || std::ranges::any_of(layout_.ends, is_built_in)) return;
    if (!port_number_in(cell(layout_.ends[0].port)) && layout_by_header(row, layout_.separator)) return;
    const std::string_view rate = layout_.rate ? cell(*layout_.rate) : std::string_view{};
    planned_cable made{.ends = {}, .rate = rate_in(rate), .where = where_};
    if (!made.rate && !bare_name(rate).empty() && unknown_rates_.emplace(rate).second)
      fabric_.warn(where_, base::quote(rate) + " is no rate such as 4xNDR, NDR200 or 400G, so none is expected here");
    std::ranges::transform(layout_.ends, made.ends.begin(),
                           [&](const end_columns& end) { return port_named(cell(end.device), cell(end.port)); });
    rows_.push_back(made);
  }

  port_ref port_named(std::string_view name, std::string_view port) {
    if (name.empty()) reject(where_, "one end of this cable has a port, but no device");
    const std::uint8_t number = port_number_in(port).value_or(0);
    if (number == 0) {
      reject(where_,
             fmt::format("the port of {} is {}, which is not a number from 1 to 255{}", base::quote(name),
                         base::quote(port),
                         port.find('/') == absent ? ""
                                                  : "; which port a cage's label stands for depends on the switch, so "
                                                    "give the numbers that madbind discover prints"));
    }
    const auto [known, is_new] =
        by_name_.try_emplace(base::in_lower_case(name), static_cast<node_index>(nodes_.size()));
    if (is_new) nodes_.push_back({std::string{name}, where_});
    nodes_[known->second].ports.insert(number);
    return {known->second, number};
  }

  void add_node(planned_node& planned) {
    // From the range that IEEE leaves to local administration, and far enough apart for each port to have one.
    constexpr std::uint64_t first_invented = 0x0200'0001'0000'0000;
    const std::string_view name = planned.name;
    const std::optional<guid> stated =
        base::has_hex_prefix(name) && name.size() > 14 ? parse_guid(name) : guid_in_name(name);
    const bool is_switch = planned.ports.size() > 1 || *planned.ports.rbegin() > 2;
    cables_.add_node({.type = is_switch ? node_type::switch_node : node_type::channel_adapter,
                      .guid = stated.value_or(guid{first_invented + (++invented_ << 8)}),
                      .description = std::move(planned.name),
                      .ports = std::vector<topology::port>(*planned.ports.rbegin() + 1U),
                      .guid_is_invented = !stated},
                     planned.where);
  }

  plan_layout layout_;
  draft fabric_;
  cabling cables_{fabric_};
  std::map<std::string, node_index> by_name_;
  std::vector<planned_node> nodes_;
  std::vector<planned_cable> rows_;
  std::set<std::string> unknown_rates_;
  std::string unfinished_;
  source_line where_;
  bool is_in_quotes_ = false;
  std::uint64_t invented_ = 0;
};

}  // namespace

bool is_cable_plan(std::string_view start) { return layout_of(start).has_value(); }

topology read_cable_plan(std::string_view text, std::string_view name, const limits& bounds) {
  const std::optional<plan_layout> layout = layout_of(text);
  if (!layout) reject({name, 1}, "this is no table of cables");
  plan_reader reader{*layout, bounds};
  for_each_line(text, name, [&reader](const line_cursor& line) { reader.read(line); });
  return reader.finish(name);
}

}  // namespace madbind::sim
