#include "transport/sim/topology/table_dumps.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "transport/sim/topology/draft.hpp"
#include "transport/sim/topology/read.hpp"

namespace madbind::sim {
namespace {

enum class dump_style : std::uint8_t {
  lids,    ///< ibroute, dump_fts and opensm-lfts.dump: a heading, the LIDs that have a route, and a count.
  fdbs,    ///< Every LID up to the top, and nothing at the end.
  mlids,   ///< ibroute -M: an x in the column of each port.
  mcfdbs,  ///< The ports of each group, in hexadecimal.
};

/// Takes words up to and with that one.
bool skip_past(line_cursor& line, std::string_view wanted) noexcept {
  while (!line.at_end()) {
    if (base::same_word(line.word(), wanted)) return true;
  }
  return false;
}

/// Takes both, or neither.
bool take_pair(line_cursor& line, std::string_view first, std::string_view second) noexcept {
  line_cursor rest = line;
  if (!rest.take(first) || !rest.take(second)) return false;
  line = rest;
  return true;
}

/// Takes the start of a heading.
std::optional<dump_style> take_heading(line_cursor& line) noexcept {
  if (take_pair(line, "Unicast", "lids")) return dump_style::lids;
  if (take_pair(line, "Multicast", "mlids")) return dump_style::mlids;
  if (take_pair(line, "dump_ucast_routes:", "Switch") || take_pair(line, "osm_ucast_mgr_dump_ucast_routes:", "Switch"))
    return dump_style::fdbs;
  line_cursor rest = line;
  if (!rest.take("Switch") || !base::has_hex_prefix(rest.rest()) || !base::parse_number<std::uint64_t>(rest.word()) ||
      !rest.at_end())
    return std::nullopt;
  line.take("Switch");
  return dump_style::mcfdbs;
}

bool is_column_heading(line_cursor line) noexcept {
  return line.take("Lid") || line.take("Port") || line.take("MLid") || line.take("PLFT_NUM") ||
         line.rest().find_first_not_of("0123456789 \t") == absent;
}

class table_dump_reader {
public:
  explicit table_dump_reader(const std::function<void(dumped_table&&)>& take) : take_{take} {}

  void read(line_cursor line) {
    if (!line.has_token()) return;
    const std::optional<dump_style> style = take_heading(line);
    if (style) {
      close(false);
      return open(*style, line);
    }
    last_line_ = line.where();
    try {
      read_in_table(line);
    } catch (const failure& problem) {
      note_damage(problem.what());
    }
    // The taker's own failure is no damage of the table.
    if (std::exchange(has_ended_, false)) hand_on();
  }

  std::vector<std::uint32_t> finish() {
    close(true);
    return std::move(skipped_);
  }

private:
  void open(dump_style style, line_cursor line) {
    style_ = style;
    last_line_ = line.where();
    entries_ = next_lid_ = 0;
    top_ = ib::last_unicast_lid;
    dumped_table& made = table_.emplace(
        dumped_table{.place = fmt::format("{}:{}", base::printable(line.where().file), line.where().number),
                     .is_multicast = style == dump_style::mlids || style == dump_style::mcfdbs,
                     .is_from_whole_fabric = style == dump_style::mcfdbs});
    if (style == dump_style::lids || style == dump_style::mlids) {
      line.expect("[");
      const auto first = line.number<std::uint16_t>("the first LID");
      line.expect("-");
      const auto last = line.number<std::uint16_t>("the last LID");
      if (style == dump_style::lids) top_ = std::min(last, ib::last_unicast_lid);
      if (first > (style == dump_style::lids ? 1 : raw(first_multicast_lid)))
        note_damage(
            base::located(line.where(), fmt::format("the table starts at LID {:#x}, so it is only a part", first)));
      // The diags start at 0, unless they were given a range.
      if (first == 1) made.damage_if_short = base::located(line.where(), "the table is only a part");
      if (skip_past(line, "switch") && line.take("Lid"))
        made.switch_lid = lid{line.number<std::uint16_t>("the switch's LID")};
      if (!skip_past(line, "guid")) reject(line.where(), "this heading has no GUID; is the line cut short?");
    }
    made.of = guid{line.hex<std::uint64_t>("the switch's GUID")};
  }

  void read_in_table(line_cursor line) {
    if (base::has_hex_prefix(line.rest())) {
      // A LID has four digits. What has more is the GUID of some other file's row, which may have a key too.
      if (table_ && line.rest().substr(0, line.rest().find_first_of(" \t:")).size() <= 6)
        return read_entry(*table_, line);
    } else if (is_column_heading(line)) {
      return;
    } else if (line.at_digit() && table_ && style_ != dump_style::fdbs && style_ != dump_style::mcfdbs) {
      const auto count = line.number<std::size_t>("a count");
      // OpenSM gives its highest LID here, and only the diags count the entries.
      const bool counts_entries = line.take("valid");
      if (line.take("lids") || line.take("mlids")) {
        if (counts_entries && count != entries_)
          note_damage(base::located(line.where(),
                                    fmt::format("the table has {} entries, and should have {}", entries_, count)));
        if (!counts_entries) check_for_hole(top_ + 1U);
        if (counts_entries && count == entries_) hole_.clear();
        has_ended_ = true;
        return;
      }
    } else if (line.take("SubnGet(")) {
      reject(line.where(), "the tool could not read a part of the table");
    }
    skipped_.push_back(line.where().number);
    if (table_) passed_over_ = line.where();
  }

  void read_entry(dumped_table& table, line_cursor line) {
    const std::string_view whole = line.rest();
    const auto to = line.hex<std::uint16_t>("a LID");
    if (to < next_lid_)
      reject(line.where(), fmt::format("LID {} comes after LID {}, so the table is damaged", to, next_lid_ - 1));
    check_for_hole(to);
    next_lid_ = to + 1U;
    ++entries_;
    if (table.is_multicast ? !is_multicast(lid{to}) : to > top_)
      reject(line.where(), fmt::format("LID {:#x} does not belong in this table", to));
    if (style_ == dump_style::mlids) return read_crosses(whole, line.where(), table.groups[lid{to}]);
    if (style_ != dump_style::lids) line.expect(":");
    if (style_ == dump_style::mcfdbs) {
      for (std::vector<std::uint8_t>& exits = table.groups[lid{to}]; !line.at_end();)
        exits.push_back(line.hex<std::uint8_t>("a port"));
      return;
    }
    table.routes.resize(next_lid_, wire::no_route);
    if (line.take("UNREACHABLE")) return;
    // It has three digits, so one that is cut short is not taken for another port.
    const std::string_view digits = line.up_to(" \t:#");
    const std::optional<std::uint8_t> exit = base::parse_digits<std::uint8_t>(digits);
    if (!exit || (digits.size() != 3 && line.at_end()))
      reject(line.where(), "expected a port of three digits after the LID");
    table.routes[to] = *exit;
  }

  static void read_crosses(std::string_view row, const source_line& where, std::vector<std::uint8_t>& exits) {
    constexpr std::size_t column_of_port_0 = 12;
    for (std::size_t at = row.find_first_not_of(' ', 6); at != absent; at = row.find_first_not_of(' ', at + 1)) {
      if (base::lower_case(row[at]) != 'x' || at < column_of_port_0 || at % 2 != 0 ||
          at - column_of_port_0 > 2 * std::size_t{most_ports})
        reject(where, "expected an x in the column of each port; have the blanks been changed?");
      exits.push_back(static_cast<std::uint8_t>((at - column_of_port_0) / 2));
    }
  }

  /// A line that means nothing may have been an entry, if the entries go on at a later LID than the next.
  void check_for_hole(unsigned next) {
    const std::optional<source_line> line = std::exchange(passed_over_, std::nullopt);
    if (line && next > std::max(next_lid_, 1U) && hole_.empty())
      hole_ = base::located(*line, "this line is no entry, and one is missing here");
  }

  void note_damage(std::string cause) {
    if (table_ && table_->damage.empty()) table_->damage = std::move(cause);
  }

  void close(bool ends_file) {
    if (!table_) return;
    const bool lacks_count = style_ == dump_style::lids || style_ == dump_style::mlids;
    std::string doubt = base::located(last_line_, "the table ends here; is it cut short?");
    if (lacks_count) note_damage(doubt);
    if (style_ == dump_style::fdbs && (ends_file || passed_over_)) table_->damage_if_short = std::move(doubt);
    hand_on();
  }

  void hand_on() {
    if (!hole_.empty()) note_damage(std::exchange(hole_, {}));
    passed_over_.reset();
    if (table_) take_(std::move(*table_));
    table_.reset();
  }

  const std::function<void(dumped_table&&)>& take_;
  std::optional<dumped_table> table_;
  dump_style style_{};
  source_line last_line_;
  std::size_t entries_ = 0;
  unsigned next_lid_ = 0;
  std::uint16_t top_ = 0;
  bool has_ended_ = false;
  std::optional<source_line> passed_over_;  ///< Since the last entry.
  std::string hole_;                        ///< It is damage, unless a count shows that the table is whole.
  std::vector<std::uint32_t> skipped_;
};

}  // namespace

bool has_table_heading(std::string_view start) {
  bool found = false;
  for_each_line(start, {}, [&found](line_cursor line) { found = found || take_heading(line); });
  return found;
}

std::vector<std::uint32_t> read_table_dump(std::string_view text, std::string_view name,
                                           const std::function<void(dumped_table&&)>& take) {
  table_dump_reader reader{take};
  std::string cut_off;
  for_each_line(text, name, [&](const line_cursor& line) {
    if (const std::size_t at = start_of_complaint(line.whole()); at != absent) {
      cut_off += line.whole().substr(0, at);
    } else if (cut_off.empty()) {
      reader.read(line);
    } else {
      reader.read({std::exchange(cut_off, {}).append(line.whole()), line.where()});
    }
  });
  return reader.finish();
}

}  // namespace madbind::sim
