#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "tools/cli/json.hpp"
#include "tools/cli/node_names.hpp"
#include "tools/cli/record_text.hpp"
#include "tools/cli/walking.hpp"
#include "tools/commands/counters/peers.hpp"
#include "tools/commands/counters/prometheus.hpp"
#include "tools/commands/counters/thresholds.hpp"
#include "tools/commands/subcommands.hpp"

namespace madbind::tools {
namespace {

struct counters_arguments : walk_arguments {
  bool json = false;
  bool prometheus = false;
  bool all = false;
  bool reset = false;
  std::optional<duration> interval;
  std::vector<std::string> thresholds;
  std::string threshold_file;
  std::string last_seen;

  [[nodiscard]] bool has_thresholds() const { return !thresholds.empty() || !threshold_file.empty(); }
};

double seconds_of(const reading& port) { return std::chrono::duration<double>{port.interval}.count(); }

double per_second(const reading& port, std::size_t kind) {
  return static_cast<double>(port.increases.at(kind)) * (counts_data(kind) ? 4 : 1) / seconds_of(port);
}

constexpr std::array<column, 8> place_columns{{{"node_guid", "NODE GUID"},
                                               {"description", "DESCRIPTION"},
                                               {"port", "PORT"},
                                               {"lid", "LID"},
                                               {"peer_guid", ""},
                                               {"peer_description", "PEER"},
                                               {"peer_port", "PEER PORT"},
                                               {"is_down", ""}}};

std::vector<cell> place_cells(const inspect::snapshot& fabric, const peers& others, inspect::port_ref port) {
  std::vector<cell> row = port_cells(fabric, port);
  row.push_back(shown(fabric.end_port(port).lid));
  std::ranges::move(others.cells_for(fabric, port), std::back_inserter(row));
  row.emplace_back(port.number != 0 && fabric.at(port).state == port_state::down);
  return row;
}

void print_readings_as_json(const inspect::snapshot& fabric, const peers& others, const std::vector<reading>& readings,
                            bool with_rates) {
  std::vector<column> columns{place_columns.begin(), place_columns.end()};
  std::array<std::string, counter_kinds> rate_keys;
  for (std::size_t kind = 0; kind < counter_kinds; ++kind) columns.push_back({counter_name(kind), ""});
  columns.push_back({"saturated", ""});
  if (with_rates) columns.push_back({"seconds", ""});
  for (std::size_t kind = 0; with_rates && kind < counter_kinds; ++kind) {
    rate_keys.at(kind) = fmt::format("{}{}_per_second", counter_name(kind), counts_data(kind) ? "_bytes" : "");
    columns.push_back({rate_keys.at(kind), ""});
  }
  print_json_array(columns, readings.size(), [&](std::size_t index) {
    const reading& next = readings[index];
    std::vector<cell> row = place_cells(fabric, others, next.port);
    row.insert(row.end(), next.values.begin(), next.values.end());
    std::vector<std::string> saturated;
    for (std::size_t kind = 0; kind < counter_kinds; ++kind) {
      if (next.saturated[kind]) saturated.emplace_back(counter_name(kind));
    }
    row.emplace_back(std::move(saturated));
    if (with_rates) row.emplace_back(seconds_of(next));
    for (std::size_t kind = 0; with_rates && kind < counter_kinds; ++kind)
      row.push_back(next.saturated[kind] ? cell{} : per_second(next, kind));
    return row;
  });
}

void print_readings_as_table(const inspect::snapshot& fabric, const peers& others, const std::vector<reading>& readings,
                             bool with_rates) {
  constexpr std::array<std::pair<port_counter, double>, 3> rates{
      {{port_counter::xmit_data, 1e6}, {port_counter::rcv_data, 1e6}, {port_counter::xmit_wait, 1}}};
  std::vector<column> columns{place_columns.begin(), place_columns.end()};
  if (with_rates) columns.insert(columns.end(), {{"", "XMIT MB/S"}, {"", "RCV MB/S"}, {"", "WAIT/S"}});
  columns.push_back({"", "ERRORS"});
  print_table(columns, readings.size(), [&](std::size_t index) {
    const reading& next = readings[index];
    std::vector<cell> row = place_cells(fabric, others, next.port);
    constexpr std::size_t description = 5;
    const cell& peer = row[std::holds_alternative<std::string>(row[description]) ? description : description - 1];
    if (std::holds_alternative<std::string>(peer) && !fabric.at(next.port).linked())
      row[description] = "was " + std::get<std::string>(peer);
    for (const auto& [counter, unit] : std::span{rates}.first(with_rates ? rates.size() : 0)) {
      cell& rate = row.emplace_back();
      if (!next.saturated[raw(counter)]) rate = std::round(per_second(next, raw(counter)) / unit * 10) / 10;
    }
    row.emplace_back(errors_of(next));
    return row;
  });
}

std::string nothing_to_show(const counters_arguments& given, bool is_complete) {
  return fmt::format("no port {}{}", is_complete ? "" : "that answered ",
                     given.has_thresholds() ? "is over its thresholds"
                     : given.interval       ? "has new errors"
                                            : "has errors");
}

int sweep_counters(const counters_arguments& given) {
  const thresholds most{given.threshold_file, given.thresholds};
  peers others{given.last_seen, given};
  const local_ports ports{given.port};
  if (ports.port().state != port_state::active) {
    throw std::runtime_error{
        "the local port is not active, and counters are read by LID; start a subnet manager, or add "
        "--sm to madbind run"};
  }
  inspect::snapshot fabric = walk_fabric(ports, given, inspect::depth::everything, all_but_unicast());
  others.fit_to(fabric);
  counter_reader reader{ports, given, fabric};
  const auto is_shown = [&](const reading& port) { return given.all || most.is_over(port); };
  std::vector<reading> readings = reader.read_all(
      [&](const reading& port) { return given.interval || ((given.json || given.prometheus) && is_shown(port)); });
  if (given.interval) readings = reader.read_again(std::move(readings), *given.interval);

  std::vector<reading> chosen;
  std::ranges::copy_if(readings, std::back_inserter(chosen), is_shown);
  if (given.prometheus) {
    print_prometheus(fabric, chosen);
  } else if (given.json) {
    print_readings_as_json(fabric, others, chosen, given.interval.has_value());
  } else if (!chosen.empty()) {
    print_readings_as_table(fabric, others, chosen, given.interval.has_value());
  }
  finish_output();  // Nothing is reset that could not be shown.
  if (given.reset) reader.reset(std::move(readings));
  const bool is_complete = say_gaps(fabric);
  if (chosen.empty() && !given.json && !given.prometheus) say(nothing_to_show(given, is_complete));
  const bool fails = given.has_thresholds() &&
                     std::ranges::any_of(chosen, [&most](const reading& port) { return most.is_over(port); });
  return is_complete && !fails ? 0 : 1;
}

}  // namespace

void add_counters(command& top) {
  command own = top.add("counters", "Read the counters of every port in the fabric, and show the ports with errors",
                        "madbind counters\nmadbind counters --interval 10s --threshold symbol_errors=5\n"
                        "madbind counters --all --prometheus >fabric.prom");
  auto& given = own.performs<counters_arguments>(sweep_counters);
  const option json = own.flag("--json", "Print one array, with an object for each port", given.json);
  const option prometheus = own.flag("--prometheus", "Print Prometheus's text format", given.prometheus).excludes(json);
  own.flag("--all", "Show the ports without errors too", given.all);
  own.checked("--interval", "TIME",
              "Read twice, this long apart, and show the increases and rates. In seconds, or with a unit",
              "a time of up to an hour, such as 10s",
              [&given](const std::string& text) {
                given.interval = parse_time(text, std::chrono::seconds{1});
                return given.interval > duration{};
              })
      .excludes(prometheus);
  own.texts("--threshold", "NAME=N",
            "Pass over up to N of that counter, and exit with 1 if any is over; may be repeated", given.thresholds);
  own.text("--threshold-file", "FILE", "The same, from a file of ibqueryerrors", given.threshold_file);
  own.flag("--reset", "Afterwards, set all counters of all ports to zero", given.reset);
  own.text("--last-seen", "FILE", "A topology or saved fabric, which tells the peer of a port that is down",
           given.last_seen);
  add_node_name_map(own, given.names);
  add_walk_options(own, given);
}

}  // namespace madbind::tools
