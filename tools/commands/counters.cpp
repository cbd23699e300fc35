#include <fmt/core.h>

#include <algorithm>
#include <array>

#include <madbind/wire/performance.hpp>

#include "tools/cli/json.hpp"
#include "tools/cli/record_text.hpp"
#include "tools/commands/discover/sweep.hpp"
#include "tools/commands/discover/walk.hpp"
#include "tools/commands/subcommands.hpp"

namespace madbind::tools {
namespace {

using sim::port_counter;

constexpr std::size_t error_kinds = raw(port_counter::xmit_data);
constexpr std::size_t counter_kinds = raw(port_counter::xmit_wait) + 1;

struct counters_arguments : walk_arguments {
  bool json = false;
  bool prometheus = false;
  bool all = false;
};

struct reading {
  sim::port_ref port;
  bool complete = false;
  std::array<std::uint64_t, counter_kinds> values{};  ///< By port_counter.

  [[nodiscard]] bool has_errors() const noexcept {
    return std::any_of(values.begin(), values.begin() + error_kinds, [](std::uint64_t value) { return value != 0; });
  }
};

struct counter_question {
  std::size_t reading;
  attribute about;
};

std::string_view counter_name(std::size_t kind) noexcept { return to_string(static_cast<port_counter>(kind)); }

class counter_sweep final : sweep<counter_question> {
public:
  counter_sweep(bind_handle agents, std::size_t window, const findings& found, const counters_arguments& given)
      : sweep{std::move(agents), window}, found_{found}, given_{given}, given_up_(found.fabric.nodes.size()) {}

  /// The ports that are to be shown.
  std::vector<reading> read_all() {
    for (const sim::node_index index : found_.order) {
      const sim::topology::node& node = found_.fabric.nodes[index];
      // A switch's port that is down has still counted how it got there.
      for (unsigned number = 1; number <= node.port_count(); ++number) {
        if (!node.is_switch() && !node.ports[number].linked()) continue;
        ask({readings_.size(), performance_attribute::port_counters});
        readings_.push_back({{index, static_cast<std::uint8_t>(number)}});
      }
    }
    run([this] { return fmt::format("{} of {} ports left", questions_left(), readings_.size()); });
    std::erase_if(readings_, [this](const reading& next) { return !next.complete || !is_wanted(next); });
    return std::move(readings_);
  }

  [[nodiscard]] const std::vector<gap>& gaps() const noexcept { return gaps_; }

private:
  [[nodiscard]] bool is_wanted(const reading& next) const noexcept { return given_.all || next.has_errors(); }

  std::optional<asking> phrase(const counter_question& question) override {
    const sim::port_ref port = readings_[question.reading].port;
    const lid to = found_.fabric.nodes[port.node].end_port(port.number).lid;
    if (!is_unicast(to)) unanswered(question, {errc::invalid_argument, "it has no LID"});
    if (given_up_[port.node]) return std::nullopt;
    message request{mgmt_class::performance, method::get, question.about};
    request.data_as<wire::port_counters>().port = port.number;
    return asking{{.lid = to}, std::move(request)};
  }

  void answered(const counter_question& question, const message& reply) override {
    reading& into = readings_[question.reading];
    if (question.about == performance_attribute::port_counters_extended) {
      const auto& wide = reply.data_as<wire::port_counters_extended>();
      std::ranges::copy(
          std::array<std::uint64_t, 4>{wide.xmit_data, wide.rcv_data, wide.xmit_packets, wide.rcv_packets},
          into.values.begin() + error_kinds);
      return;
    }
    const auto& read = reply.data_as<wire::port_counters>();
    const unsigned nibbles = read.link_integrity_buffer_overruns;
    into.values = {read.symbol_errors,
                   read.link_error_recoveries,
                   read.link_downed,
                   read.rcv_errors,
                   read.rcv_remote_physical_errors,
                   read.rcv_switch_relay_errors,
                   read.xmit_discards,
                   read.xmit_constraint_errors,
                   read.rcv_constraint_errors,
                   nibbles >> 4U,
                   nibbles & 0xfU,
                   read.vl15_dropped,
                   read.xmit_data,
                   read.rcv_data,
                   read.xmit_packets,
                   read.rcv_packets,
                   read.xmit_wait};
    into.complete = true;
    // The 32-bit counters of traffic are full within seconds.
    if (is_wanted(into) && (given_.json || given_.prometheus))
      ask({question.reading, performance_attribute::port_counters_extended});
  }

  // A node that is silent is reported once, and its other ports are not waited for.
  void unanswered(const counter_question& question, const error& why) override {
    const bool refused = why.code() == errc::unsupported;
    if (refused && question.about == performance_attribute::port_counters_extended) return;
    reading& failed = readings_[question.reading];
    failed.complete = false;
    if (!given_up_[failed.port.node]) gaps_.push_back({failed.port, false, why.message()});
    if (!refused) given_up_[failed.port.node] = true;
  }

  const findings& found_;
  const counters_arguments& given_;
  std::vector<reading> readings_;
  std::vector<bool> given_up_;
  std::vector<gap> gaps_;
};

void print_readings(const sim::topology& fabric, const std::vector<reading>& readings, bool json) {
  std::vector<column> columns{
      {"node_guid", "NODE GUID"}, {"description", "DESCRIPTION"}, {"port", "PORT"},          {"lid", "LID"},
      {"peer_guid", ""},          {"peer_description", "PEER"},   {"peer_port", "PEER PORT"}};
  for (std::size_t kind = 0; json && kind < counter_kinds; ++kind) columns.push_back({counter_name(kind), ""});
  if (!json) columns.push_back({"", "ERRORS"});
  (json ? print_json_array : print_table)(columns, readings.size(), [&](std::size_t index) {
    const reading& next = readings[index];
    const sim::topology::node& node = fabric.nodes[next.port.node];
    std::vector<cell> row{shown(node.guid), node.description, shown(next.port.number),
                          shown(node.end_port(next.port.number).lid)};
    if (const sim::port_ref peer = fabric.at(next.port).peer; peer.node != sim::no_node)
      row.insert(row.end(),
                 {shown(fabric.nodes[peer.node].guid), fabric.nodes[peer.node].description, shown(peer.number)});
    row.resize(7);
    std::vector<std::string> errors;
    for (std::size_t kind = 0; kind < counter_kinds; ++kind) {
      if (json) row.emplace_back(next.values.at(kind));
      if (kind < error_kinds && next.values.at(kind) != 0)
        errors.push_back(fmt::format("{}={}", counter_name(kind), next.values.at(kind)));
    }
    if (!json) row.emplace_back(std::move(errors));
    return row;
  });
}

std::string label_value(std::string_view text) {
  std::string out;
  for (const char letter : base::printable(text)) {
    if (letter == '"' || letter == '\\') out += '\\';
    out += letter;
  }
  return out;
}

void print_prometheus(const sim::topology& fabric, const std::vector<reading>& readings, std::size_t unread) {
  std::vector<std::string> labels;
  labels.reserve(readings.size());
  for (const reading& next : readings) {
    const sim::topology::node& node = fabric.nodes[next.port.node];
    labels.push_back(fmt::format(R"({{node_guid="{}",description="{}",port="{}"}})", to_string(node.guid),
                                 label_value(node.description), next.port.number));
  }
  for (std::size_t kind = 0; kind < counter_kinds; ++kind) {
    const bool in_words = kind == raw(port_counter::xmit_data) || kind == raw(port_counter::rcv_data);
    const std::string metric = fmt::format("madbind_port_{}{}_total", counter_name(kind), in_words ? "_bytes" : "");
    print_text(
        fmt::format("# HELP {0} The port's PerfMgt counter {1}.\n# TYPE {0} counter\n", metric, counter_name(kind)));
    for (std::size_t index = 0; index < readings.size(); ++index) {
      const std::uint64_t value = readings[index].values.at(kind);
      print_text(in_words ? fmt::format("{}{} {:.0f}\n", metric, labels[index], 4 * static_cast<double>(value))
                          : fmt::format("{}{} {}\n", metric, labels[index], value));
    }
  }
  print_text(fmt::format("# HELP {0} The nodes and ports that could not be read.\n# TYPE {0} gauge\n{0} {1}\n",
                         "madbind_sweep_failures", unread));
}

int sweep_counters(const counters_arguments& given) {
  port_arguments with_qp0 = given.port;
  with_qp0.vendor.needs.qp0 = true;
  const local_ports ports{with_qp0};
  if (ports.port().state != port_state::active) {
    throw std::runtime_error{
        "the local port is not active, and counters are read by LID; start a subnet manager, or add "
        "--sm to madbind run"};
  }
  const findings found = walk(ports, given);
  counter_sweep agents{ports.bind({.mgmt_class = mgmt_class::performance, .requests = given.requests()}).value(),
                       given.window.value_or(ports.transport_name() == "sim" ? 128 : 8), found, given};
  const std::vector<reading> readings = agents.read_all();
  for (const auto* gaps : {&found.gaps, &agents.gaps()}) {
    for (const gap& missing : *gaps) say(sentence_for(found, missing));
  }
  const std::size_t unread = found.gaps.size() + agents.gaps().size();
  if (given.prometheus) {
    print_prometheus(found.fabric, readings, unread);
  } else if (readings.empty() && !given.json) {
    say(unread == 0 ? "no port has errors" : "no port that answered has errors");
  } else {
    print_readings(found.fabric, readings, given.json);
  }
  return unread == 0 ? 0 : 1;
}

}  // namespace

void add_counters(command& top) {
  command own = top.add("counters", "Read the counters of every port in the fabric, and show the ports with errors",
                        "madbind counters\nmadbind counters --all --prometheus >fabric.prom");
  auto& given = own.performs<counters_arguments>(sweep_counters);
  const option json = own.flag("--json", "Print one array, with an object for each port", given.json);
  own.flag("--prometheus", "Print Prometheus's text format", given.prometheus).excludes(json);
  own.flag("--all", "Show the ports without errors too", given.all);
  add_walk_options(own, given);
}

}  // namespace madbind::tools
