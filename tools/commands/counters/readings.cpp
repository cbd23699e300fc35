#include "tools/commands/counters/readings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <madbind/inspect/checks.hpp>
#include <madbind/wire/performance.hpp>

#include "tools/cli/progress.hpp"
#include "vendor/services/sweep.hpp"

namespace madbind::tools {
namespace {

constexpr std::array<unsigned, counter_kinds> basic_widths{16, 8, 8,  16, 16, 16, 16, 8, 8,
                                                           4,  4, 16, 32, 32, 32, 32, 32};

counter_values values_in(const wire::port_counters& read) {
  const unsigned nibbles = read.link_integrity_buffer_overruns;
  return {read.symbol_errors,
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
}

/// PortCountersExtended of an agent that has the errors there too.
struct wide_counters {
  wire::port_counters_extended traffic;
  std::array<wire::be64, error_kinds> errors;
  wire::be64 xmit_wait;
};

constexpr std::uint64_t highest_basic(std::size_t kind) { return UINT64_MAX >> (64 - basic_widths.at(kind)); }

void take_traffic(const wire::port_counters_extended& wide, reading& into) {
  std::size_t kind = error_kinds;
  for (const std::uint64_t value : {wide.xmit_data, wide.rcv_data, wide.xmit_packets, wide.rcv_packets}) {
    into.values.at(kind) = into.increases.at(kind) = value;
    into.saturated[kind++] = value == UINT64_MAX;
  }
}

void take_errors(const wide_counters& wide, reading& into) {
  const auto take = [&into](std::size_t kind, std::uint64_t value) {
    into.values.at(kind) = into.increases.at(kind) = value;
    // One that stands just where the basic counter stops may be no more than a copy of that.
    into.saturated[kind] = value == UINT64_MAX || value == highest_basic(kind);
  };
  for (std::size_t kind = 0; kind < error_kinds; ++kind) take(kind, wide.errors.at(kind));
  take(xmit_wait_kind, wide.xmit_wait);
}

struct counter_question {
  std::size_t reading;
  attribute about;
};

/// A Get or Set of the basic counters of each port, and then of the 64-bit ones where they are wanted. An agent whose
/// ClassPortInfo says that it has all counters in 64 bits is read by those alone.
class counter_sweep final : public service::sweep<counter_question> {
public:
  counter_sweep(bind_handle& agents, std::size_t window, inspect::snapshot& fabric, method asking,
                std::function<bool(const reading&)> wants_traffic)
      : sweep{agents, window},
        agents_{agents},
        fabric_{fabric},
        asking_{asking},
        wants_traffic_{std::move(wants_traffic)},
        given_up_(fabric.nodes.size()) {}

  /// Throws if the local port goes away.
  std::vector<reading> run(std::vector<reading> ports) {
    readings_ = std::move(ports);
    complete_.resize(readings_.size());
    for (std::size_t index = 0; index < readings_.size(); ++index) {
      if (index != 0 && shares_agent(index - 1, index)) continue;
      readings_[index].has_wide_errors ? turns_.push_back(index) : ask({index, attribute::class_port_info});
    }
    std::optional<result<void>> outcome;
    start([&outcome](result<void> ended) { outcome = std::move(ended); });
    run_with_progress(
        agents_, [&outcome] { return outcome.has_value(); },
        [this] { return fmt::format("{} of {} ports left", questions_left(), readings_.size()); });
    outcome->value();
    std::vector<reading> kept;
    for (std::size_t index = 0; index < readings_.size(); ++index) {
      if (complete_[index]) kept.push_back(readings_[index]);
    }
    return kept;
  }

private:
  [[nodiscard]] bool shares_agent(std::size_t one, std::size_t other) const {
    const inspect::node_index node = readings_[one].port.node;
    return one == other || (node == readings_[other].port.node && fabric_.nodes[node].is_switch());
  }

  void ask_counters(std::size_t index) {
    const bool wide_alone = asking_ == method::get && readings_[index].has_wide_errors == true;
    ask({index, wide_alone ? performance_attribute::port_counters_extended : performance_attribute::port_counters});
  }

  void ask_agents_ports(std::size_t first, bool has_wide_errors) {
    for (std::size_t index = first; index < readings_.size() && shares_agent(first, index); ++index)
      readings_[index].has_wide_errors = has_wide_errors;
    turns_.push_back(first);
  }

  // An agent serves one request at a time, so each gets one in turn.
  void ask_more() override {
    for (const std::size_t index : std::exchange(turns_, {})) {
      ask_counters(index);
      if (index + 1 < readings_.size() && shares_agent(index, index + 1)) turns_.push_back(index + 1);
    }
  }

  std::optional<asking> phrase(const counter_question& question) override {
    const inspect::port_ref port = readings_[question.reading].port;
    complete_[question.reading] = false;
    if (given_up_[port.node]) return std::nullopt;
    message request{mgmt_class::performance, asking_, question.about};
    const address agent{.lid = fabric_.end_port(port).lid, .pkey_index = readings_[question.reading].pkey_index};
    if (question.about == attribute::class_port_info) return asking{agent, std::move(request)};
    auto& data = request.data_as<wire::port_counters>();  // Both attributes start alike.
    data.port = port.number;
    const bool basic = question.about == performance_attribute::port_counters;
    if (asking_ == method::set) data.select = basic ? std::uint16_t{0xffff} : std::uint16_t{0xff};
    if (asking_ == method::set && basic) data.select2 = 1;  // PortXmitWait.
    if (asking_ == method::set && !basic && readings_[question.reading].has_wide_errors == true)
      request.data_as<wire::port_counters_extended>().select2 = (2U << error_kinds) - 1;
    return asking{agent, std::move(request)};
  }

  void answered(const counter_question& question, const message& reply) override {
    if (question.about == attribute::class_port_info) {
      constexpr std::uint32_t wide_errors = 0x2 << 5;  // In CapabilityMask2, above the response time.
      const std::uint32_t second = reply.data_as<wire::class_port_info>().capabilities2_response_time;
      return ask_agents_ports(question.reading, (second & wide_errors) != 0);
    }
    reading& into = readings_[question.reading];
    complete_[question.reading] = true;
    into.time = agents_.now();
    if (question.about == performance_attribute::port_counters_extended) {
      take_traffic(reply.data_as<wire::port_counters_extended>(), into);
      if (into.has_wide_errors == true) take_errors(reply.data_as<wide_counters>(), into);
      return;
    }
    into.values = into.increases = values_in(reply.data_as<wire::port_counters>());
    for (std::size_t kind = 0; kind < counter_kinds; ++kind)
      into.saturated[kind] = into.values.at(kind) == highest_basic(kind);
    // The 32-bit counters of traffic are full within seconds.
    if (wants_traffic_(into)) ask({question.reading, performance_attribute::port_counters_extended});
  }

  // A node that is silent is reported once, and its other ports are not waited for.
  void unanswered(const counter_question& question, const error& why) override {
    const inspect::port_ref port = readings_[question.reading].port;
    const bool refused = why.code() == errc::refused;
    if (refused && question.about == attribute::class_port_info) return ask_agents_ports(question.reading, false);
    if (refused && question.about == performance_attribute::port_counters_extended) {
      if (asking_ == method::get && std::exchange(readings_[question.reading].has_wide_errors, false) == true)
        return ask_counters(question.reading);
      complete_[question.reading] = true;
      return;
    }
    if (refused && port.number == 0 && !fabric_.nodes[port.node].enhanced_port0) return;  // It need have no counters.
    if (!given_up_[port.node]) fabric_.gaps.push_back({port, inspect::gap::subject::port, why.message()});
    if (!refused) given_up_[port.node] = true;
  }

  bind_handle& agents_;
  inspect::snapshot& fabric_;
  method asking_;
  std::function<bool(const reading&)> wants_traffic_;
  std::vector<reading> readings_;
  std::vector<std::size_t> turns_;  ///< The next reading of each agent that has any left.
  std::vector<bool> complete_;      ///< By reading.
  std::vector<bool> given_up_;      ///< By node.
};

/// A request that cannot arrive would itself be counted as an error on the way. And whoever the tables lead to would
/// answer for both of two ports with one LID.
std::vector<reading> ports_to_read(inspect::snapshot& fabric) {
  const std::vector<inspect::contact> contacts = contacts_of(fabric, fabric.vantage);
  // Those tables were read only for this.
  std::erase_if(fabric.gaps, [](const inspect::gap& next) {
    return next.what == inspect::gap::subject::routes || next.what == inspect::gap::subject::tables;
  });
  std::vector<unsigned> owners(std::size_t{UINT16_MAX} + 1);
  for (const inspect::contact& next : contacts) {
    for (unsigned path = 0; path < 1U << fabric.at(next.to).lmc; ++path) ++owners[raw(fabric.at(next.to).lid) ^ path];
  }
  const std::vector<pkey>& own_keys = fabric.end_port(fabric.vantage).pkeys;
  std::vector<reading> ports;
  for (const inspect::contact& next : contacts) {
    const inspect::snapshot::port& end = fabric.at(next.to);
    const bool is_shared = is_unicast(end.lid) && owners[raw(end.lid)] != 1;
    if (is_shared || !next.problem.empty()) {
      fabric.gaps.push_back(
          {next.to, inspect::gap::subject::port,
           is_shared ? fmt::format("another port has LID {} too, so its counters cannot be told apart", raw(end.lid))
                     : next.problem});
      continue;
    }
    const auto index = static_cast<std::uint16_t>(std::ranges::find(own_keys, next.partition) - own_keys.begin());
    const inspect::snapshot::node& node = fabric.nodes[next.to.node];
    for (unsigned number = next.to.number; number <= node.port_count(); ++number) {
      const inspect::snapshot::port& other = node.ports[number];
      // A switch's port that is down has still counted how it got there.
      if (node.is_switch() || (other.linked() && other.guid == end.guid && other.lid == end.lid))
        ports.push_back({{next.to.node, static_cast<std::uint8_t>(number)}, index});
    }
  }
  std::ranges::sort(ports, {}, &reading::port);
  return ports;
}

bool always(const reading& /*port*/) { return true; }

}  // namespace

std::vector<std::string> errors_of(const reading& port) {
  std::vector<std::string> errors;
  for (std::size_t kind = 0; kind < counter_kinds; ++kind) {
    if (kind >= error_kinds && kind != xmit_wait_kind) continue;
    if (port.saturated[kind]) {
      errors.push_back(fmt::format("{}={}(saturated)", counter_name(kind), port.values.at(kind)));
    } else if (port.increases.at(kind) != 0) {
      errors.push_back(
          fmt::format("{}={}{}", counter_name(kind), port.interval == duration{} ? "" : "+", port.increases.at(kind)));
    }
  }
  return errors;
}

// As in the walk, the retries are many: among so many requests some are unlucky.
counter_reader::counter_reader(const vendor& ports, const walk_arguments& given, inspect::snapshot& fabric)
    : agents_{ports
                  .bind({.mgmt_class = mgmt_class::performance,
                         .requests = {.timeout = given.port.requests.timeout.value_or(std::chrono::milliseconds{25}),
                                      .retries = given.port.requests.retries.value_or(6)}})
                  .value()},
      window_{given.window.value_or(ports.transport_name() == "sim" ? 128 : 8)},
      fabric_{fabric} {}

std::vector<reading> counter_reader::read_errors(const std::set<inspect::port_ref>& ports) {
  const auto is_at_one = [&](const inspect::gap& next) {
    const auto first = ports.lower_bound(next.at);
    return first != ports.end() && (next.at.number == 0 ? first->node == next.at.node : *first == next.at);
  };
  std::vector<reading> wanted = ports_to_read(fabric_);
  std::erase_if(wanted, [&ports](const reading& next) { return !ports.contains(next.port); });
  std::erase_if(fabric_.gaps, std::not_fn(is_at_one));
  const auto never = [](const reading& /*port*/) { return false; };
  return std::make_shared<counter_sweep>(agents_, window_, fabric_, method::get, never)->run(std::move(wanted));
}

std::vector<reading> counter_reader::read_all(const std::function<bool(const reading&)>& wants_traffic) {
  return std::make_shared<counter_sweep>(agents_, window_, fabric_, method::get, wants_traffic)
      ->run(ports_to_read(fabric_));
}

std::vector<reading> counter_reader::read_again(std::vector<reading> earlier, duration after) {
  if (earlier.empty()) return earlier;
  bool due = false;
  agents_.async_wait_until(std::ranges::min(earlier, {}, &reading::time).time + after,
                           [&due](error_code) { due = true; });
  agents_.run_until([&due] { return due; }).value();
  std::vector<reading> later =
      std::make_shared<counter_sweep>(agents_, window_, fabric_, method::get, always)->run(earlier);
  for (reading& now : later) {
    const reading& before = *std::ranges::lower_bound(earlier, now.port, {}, &reading::port);
    now.interval = now.time - before.time;
    // One that has fallen was reset in between, and all that it shows is new.
    for (std::size_t kind = 0; kind < counter_kinds; ++kind) {
      if (now.values.at(kind) >= before.values.at(kind)) now.increases.at(kind) -= before.values.at(kind);
    }
  }
  return later;
}

void counter_reader::reset(std::vector<reading> ports) {
  std::make_shared<counter_sweep>(agents_, window_, fabric_, method::set, always)->run(std::move(ports));
}

}  // namespace madbind::tools
