#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <set>
#include <utility>

#include "transport/ib/audit/forwarding.hpp"
#include "transport/sim/topology/cabling.hpp"
#include "transport/sim/topology/csv.hpp"
#include "transport/sim/topology/dumps.hpp"

namespace madbind::sim {
namespace {

/// NAME, if the line is that marker and NAME.
std::optional<std::string> table_named(line_cursor line, std::string_view marker) {
  line.take("\"");
  if (!line.take(marker)) return std::nullopt;
  const std::string_view name{line.up_to("\",;\t| ")};
  if (name.empty() || line.rest().find_first_not_of("\",;\t| ") != absent) return std::nullopt;
  return base::in_lower_case(name);
}

/// The lines between START_NAME and END_NAME. Columns come and go between versions, so they go by name.
struct db_table {
  source_line start{};
  std::vector<line_cursor> lines{};
};

class db_row {
public:
  db_row(const std::vector<std::string>& header, csv_row row, const source_line& where)
      : header_{header}, cells_{std::move(row.cells)}, where_{where} {}

  [[nodiscard]] const source_line& where() const noexcept { return where_; }

  /// None if there is no such column.
  [[nodiscard]] std::optional<std::string_view> text(std::string_view column) const {
    const auto found = std::ranges::find_if(
        header_, [column](const std::string& name) { return base::same_word(base::trim(name), column); });
    if (found == header_.end()) return std::nullopt;
    return cells_[static_cast<std::size_t>(found - header_.begin())];
  }

  /// None also if the cell says that it was not read.
  template <std::unsigned_integral Number>
  [[nodiscard]] std::optional<Number> number(std::string_view column,
                                             Number most = std::numeric_limits<Number>::max()) const {
    const std::string_view cell = text(column).value_or("");
    if (cell.empty() || cell == "-1" || base::same_word(cell, "N/A")) return std::nullopt;
    const std::optional<Number> value = base::parse_number<Number>(cell);
    if (!value || *value > most)
      reject(where_, fmt::format("the cell of {} is not a number from 0 to {}", column, most));
    return value;
  }

  template <std::unsigned_integral Number>
  [[nodiscard]] Number required(std::string_view column, Number most = std::numeric_limits<Number>::max()) const {
    const std::optional<Number> value = number<Number>(column, most);
    if (!value) reject(where_, fmt::format("this row has no {}", column));
    return *value;
  }

private:
  const std::vector<std::string>& header_;
  std::vector<std::string> cells_;
  source_line where_;
};

/// From the lowest byte up, a bit for each speed to QDR, for each from FDR on, for FDR10, and for XDR.
link_speed fastest_in(std::uint32_t speeds) noexcept {
  const auto highest = [](link_speed first, link_speed last, std::uint32_t mask) {
    return std::min(last, static_cast<link_speed>(raw(first) + std::bit_width(mask | 1U) - 1));
  };
  if (speeds >> 24 != 0) return link_speed::xdr;
  if ((speeds & 0xff00U) != 0) return highest(link_speed::fdr, link_speed::ndr, speeds >> 8 & 0xffU);
  return speeds >> 16 != 0 ? link_speed::fdr10 : highest(link_speed::sdr, link_speed::qdr, speeds);
}

std::optional<link_rate> rate_from(std::uint32_t widths, std::uint32_t speeds) noexcept {
  return widths == 0 || speeds == 0 ? std::nullopt
                                    : std::optional{link_rate{ib::widest_in(widths), fastest_in(speeds)}};
}

class db_reader {
public:
  db_reader(std::string_view text, std::string_view name, const limits& bounds) : fabric_{bounds}, name_{name} {
    find_tables(text);
  }

  topology read() && {
    for (const std::string_view needed : {"NODES", "LINKS"}) {
      if (!has(needed)) reject({name_, 1}, fmt::format("this db_csv has no table {}; is the file cut short?", needed));
    }
    for_each_row("NODES", &db_reader::read_node);
    if (fabric_.empty()) reject({name_, 1}, "this db_csv has no nodes");
    for_each_row("PORTS", &db_reader::read_port);
    for_each_row("LINKS", &db_reader::read_link);
    for_each_row("SWITCHES", &db_reader::read_switch);
    for_each_row("AR_INFO", &db_reader::read_adaptive_routing);
    const std::size_t managers = for_each_row("SM_INFO", &db_reader::read_manager);
    const std::size_t pkeys = for_each_row("PKEY", &db_reader::read_pkey);

    topology made = fabric_.finish();
    if (!has_states_) return made;
    using enum inspect::aspect;
    made.depth = inspect::depth::links;
    made.lacks = {sa, multicast_members, paths};
    made.lacks.insert(unread_.begin(), unread_.end());
    if (pkeys == 0) made.lacks.insert(partitions);
    // ibdiagnet2 can be told to pass over the SMs.
    if (managers == 0 && (!has("SM_INFO") || inspect::has_sm(made))) made.lacks.insert(subnet_manager);
    fill_in_missing_rows(made);
    for (const port_ref place : without_pkeys_) made.nodes[place.node].ports[place.number].pkeys.clear();
    for (const port_ref place : without_lid_) {
      made.nodes[place.node].ports[place.number].state = {};
      made.gaps.push_back({place, inspect::gap::subject::port, "the file does not have its LID"});
    }
    return made;
  }

private:
  [[nodiscard]] bool has(std::string_view table) const { return tables_.contains(base::in_lower_case(table)); }

  void find_tables(std::string_view text) {
    constexpr std::array<std::string_view, 7> wanted{"nodes",   "ports",   "links", "switches",
                                                     "ar_info", "sm_info", "pkey"};
    std::optional<std::string> open;
    source_line start;
    db_table* kept = nullptr;
    for_each_line(text, name_, [&](const line_cursor& line) {
      if (std::optional<std::string> next = table_named(line, "START_")) {
        if (open) reject(start, "this table has no END line before the next one starts");
        start = line.where();
        open = std::move(next);
        if (std::ranges::count(wanted, *open) == 0) return;
        const auto [table, is_new] = tables_.try_emplace(*open, db_table{start});
        if (!is_new) reject(start, fmt::format("this table is on line {} already", table->second.start.number));
        kept = &table->second;
      } else if (const std::optional<std::string> ended = table_named(line, "END_")) {
        if (ended != open) reject(line.where(), "this ends a table that has not started; is the file's start missing?");
        open.reset();
        kept = nullptr;
      } else if (kept != nullptr && line.has_token()) {
        kept->lines.push_back(line);
      }
    });
    if (open) reject(start, "this table has no END line; is the file cut short?");
  }

  /// Returns how many there are.
  std::size_t for_each_row(std::string_view name, void (db_reader::*take)(const db_row&)) {
    const auto table = tables_.find(base::in_lower_case(name));
    if (table == tables_.end() || table->second.lines.empty()) return 0;
    const std::string_view heading = table->second.lines.front().whole();
    const char separator =
        std::ranges::max(csv_separators, {}, [heading](char one) { return std::ranges::count(heading, one); });
    csv_row header = split_csv(heading, separator);
    header.cells.resize(header.width());
    std::size_t rows = 0;
    for (const line_cursor& line : std::span{table->second.lines}.subspan(1)) {
      csv_row row = split_csv(line.whole(), separator);
      if (row.width() == 0) continue;
      // A cell that slipped into another column could put a key where it would be shown.
      if (row.has_open_quote || row.cells.size() < header.cells.size() || row.width() > header.cells.size())
        reject(line.where(), fmt::format("this row of {} has {} cells, and its header has {}", name, row.width(),
                                         header.cells.size()));
      (this->*take)({header.cells, std::move(row), line.where()});
      ++rows;
    }
    return rows;
  }

  [[nodiscard]] node_index node_in(const db_row& row, std::string_view column) const {
    const std::optional<node_index> found = cables_.find(guid{row.required<std::uint64_t>(column)});
    if (!found) reject(row.where(), fmt::format("the {} of this row is not in the table NODES", column));
    return *found;
  }
  [[nodiscard]] port_ref port_in(const db_row& row, std::string_view node, std::string_view number) const {
    return cables_.port_of(node_in(row, node), row.required<std::uint8_t>(number), row.where());
  }

  void read_node(const db_row& row) {
    topology::node made{.type = node_type{row.required<std::uint8_t>("NodeType", raw(node_type::router))},
                        .guid = guid{row.required<std::uint64_t>("NodeGUID")},
                        .system_guid = guid{row.number<std::uint64_t>("SystemImageGUID").value_or(0)},
                        .vendor_id = row.number<std::uint32_t>("VendorID", 0xff'ffff).value_or(0),
                        .device_id = row.number<std::uint16_t>("DeviceID").value_or(0),
                        .description = std::string{row.text("NodeDesc").value_or("")},
                        .ports = std::vector<topology::port>(row.required<std::uint8_t>("NumPorts") + 1U)};
    if (made.type == node_type{} || made.port_count() == 0)
      reject(row.where(), "a node needs a type, and at least one port");
    if (made.is_switch()) made.ports[0].guid = guid{row.number<std::uint64_t>("PortGUID").value_or(0)};
    cables_.add_node(std::move(made), row.where());
  }

  void read_port(const db_row& row) {
    const port_ref place = port_in(row, "NodeGuid", "PortNum");
    topology::port& end = cables_.at(place);
    const auto code = [&row](std::string_view column) { return row.number<std::uint32_t>(column).value_or(0); };
    if (const auto state = row.number<std::uint8_t>("PortState")) {
      end.state = std::clamp(port_state{*state}, port_state::down, port_state::active);
      has_states_ = true;
    }
    end.disabled = code("PortPhyState") == raw(wire::physical_state::disabled);
    if (place.number == 0 || !fabric_.node(place.node).is_switch()) {
      end.guid = guid{row.number<std::uint64_t>("PortGuid").value_or(raw(end.guid))};
      end.lid = lid{row.number<std::uint16_t>("LID").value_or(0)};
      end.lmc = row.number<std::uint8_t>("LMC", 7).value_or(0);
      end.sm_lid = lid{row.number<std::uint16_t>("MSMLID").value_or(0)};
      end.subnet_prefix = row.number<std::uint64_t>("GIDPrfx").value_or(0);
      end.is_sm = (code("CapMsk") & wire::capability::is_sm) != 0;
      if (place.number == 0 || end.state != port_state::down) {
        if (!row.number<std::uint16_t>("LID")) without_lid_.push_back(place);
        if (!row.number<std::uint16_t>("MSMLID") || !row.number<std::uint64_t>("GIDPrfx"))
          unread_.insert(inspect::aspect::port_settings);
      }
      by_port_guid_.emplace(end.guid, place);
    }
    if (place.number == 0 || end.state == port_state::down) return;
    end.rate = rate_from(code("LinkWidthActv"), code("LinkSpeedActv"));
    end.best_rate = rate_from(code("LinkWidthSup"), code("LinkSpeedSup"));
    const auto enabled =
        rate_from(code("LinkWidthSup") & code("LinkWidthEn"), code("LinkSpeedSup") & code("LinkSpeedEn"));
    if (enabled != end.best_rate) end.enabled_rate = enabled;
    end.mtu = static_cast<std::uint16_t>(bytes_in(mtu{row.number<std::uint8_t>("NMTU").value_or(0)}));
    end.data_lanes = ib::data_lanes_in(code("OpVLs"));
    end.enforces_inbound = code("PartEnfInb") != 0;
    end.enforces_outbound = code("PartEnfOutb") != 0;
  }

  void read_link(const db_row& row) {
    cables_.add_cable(port_in(row, "NodeGuid1", "PortNum1"), port_in(row, "NodeGuid2", "PortNum2"), row.where());
  }

  void read_switch(const db_row& row) {
    topology::node& node = fabric_.node(node_in(row, "NodeGUID"));
    if (!node.is_switch()) reject(row.where(), "the node of this row is no switch");
    node.enhanced_port0 = row.number<std::uint8_t>("ENP0").value_or(0) != 0;
    node.multicast_top = lid{row.number<std::uint16_t>("MCastFDBTop").value_or(0)};
  }

  void read_adaptive_routing(const db_row& row) {
    topology::node& node = fabric_.node(node_in(row, "NodeGUID"));
    node.routes_adaptively = node.is_switch() && row.number<std::uint8_t>("e").value_or(1) != 0;
  }

  void read_manager(const db_row& row) {
    const auto port = by_port_guid_.find(guid{row.required<std::uint64_t>("PortGUID")});
    if (port == by_port_guid_.end() && has_states_)
      reject(row.where(), "the PortGUID of this SM is not in the table PORTS");
    if (port == by_port_guid_.end()) return;
    topology::port& end = cables_.at(port->second);
    end.is_sm = true;
    if (const auto state = row.number<std::uint8_t>("SmState", raw(smp::sm_state::master))) {
      end.sm_state = smp::sm_state{*state};
    } else {
      unread_.insert(inspect::aspect::subnet_manager);
    }
  }

  void read_pkey(const db_row& row) {
    constexpr std::size_t per_block = 32;
    // No device holds more, and a short row must not stand for a long table.
    constexpr std::uint16_t most_entries = 1024;
    const port_ref place = port_in(row, "NodeGUID", "LocalPortNum");
    if (!row.number<std::uint16_t>("PKey") || !row.number<std::uint8_t>("Membership")) {
      unread_.insert(inspect::aspect::partitions);
      return without_pkeys_.push_back(place);
    }
    const std::size_t given = row.required<std::uint16_t>("Index", most_entries - 1);
    const std::size_t block = row.number<std::uint16_t>("BlockNum", (most_entries / per_block) - 1).value_or(0);
    const std::size_t index = given < per_block ? (block * per_block) + given : given;
    const unsigned full = row.required<std::uint8_t>("Membership", 1) == 1 ? 0x8000U : 0U;
    std::vector<pkey>& table = cables_.at(place).pkeys;
    table.resize(std::max(table.size(), index + 1));
    table[index] = pkey{static_cast<std::uint16_t>((row.required<std::uint16_t>("PKey") & 0x7fffU) | full)};
    has_pkeys_.at(kind_of(fabric_.node(place.node), place.number)) = true;
  }

  /// 0 for the port of an adapter or router, 1 for a switch's own, and 2 for its others.
  static std::size_t kind_of(const topology::node& node, std::size_t number) noexcept {
    return node.is_switch() ? std::min<std::size_t>(number, 1) + 1 : 0;
  }

  /// A port with no link may have no row, and only the P_Keys in use have one.
  void fill_in_missing_rows(topology& made) const {
    for (topology::node& node : made.nodes) {
      for (std::size_t number = node.is_switch() ? 0 : 1; number < node.ports.size(); ++number) {
        topology::port& end = node.ports[number];
        if (number != 0 && !end.linked() && end.state == port_state{}) end.state = port_state::down;
        const bool has_table = kind_of(node, number) < 2 || end.enforces_inbound || end.enforces_outbound;
        if (end.pkeys.empty() && has_table && has_pkeys_.at(kind_of(node, number)) && (number == 0 || end.linked()))
          end.pkeys = {pkey{0}};
      }
    }
  }

  draft fabric_;
  cabling cables_{fabric_};
  std::string_view name_;
  std::map<std::string, db_table> tables_;
  boost::unordered_flat_map<guid, port_ref> by_port_guid_;
  std::array<bool, 3> has_pkeys_{};  ///< By kind of port.
  bool has_states_ = false;
  /// The rest is what cells say was not read.
  std::set<inspect::aspect> unread_;
  std::vector<port_ref> without_lid_;
  std::vector<port_ref> without_pkeys_;
};

}  // namespace

bool is_db_csv(std::string_view start) {
  bool found = false;
  for_each_line(start, {}, [&found](const line_cursor& line) {
    found = found || table_named(line, "START_") || table_named(line, "END_");
  });
  return found;
}

topology read_db_csv(std::string_view text, std::string_view name, const limits& bounds) {
  return db_reader{text, name, bounds}.read();
}

}  // namespace madbind::sim
