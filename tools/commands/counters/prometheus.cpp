#include "tools/commands/counters/prometheus.hpp"

#include <fmt/core.h>

#include <madbind/text.hpp>

#include "tools/cli/output.hpp"
#include "tools/cli/record_text.hpp"
#include "transport/base/text.hpp"

namespace madbind::tools {
namespace {

std::string own_labels(const inspect::snapshot& fabric, inspect::port_ref port) {
  const inspect::snapshot::node& node = fabric.nodes[port.node];
  return fmt::format(R"(node_guid="{}",description="{}",port="{}")", to_string(node.guid),
                     base::prometheus_label(node.description), port.number);
}

void begin_metric(std::string_view name, std::string_view type, std::string_view help) {
  print_text(fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type));
}

void print_counter_series(const inspect::snapshot& fabric, const std::vector<reading>& readings) {
  std::vector<std::string> labels;
  labels.reserve(readings.size());
  for (const reading& next : readings) labels.push_back(own_labels(fabric, next.port));
  for (std::size_t kind = 0; kind < counter_kinds; ++kind) {
    const std::string metric =
        fmt::format("madbind_port_{}{}_total", counter_name(kind), counts_data(kind) ? "_bytes" : "");
    begin_metric(metric, "counter", fmt::format("The port's PerfMgt counter {}.", counter_name(kind)));
    for (std::size_t index = 0; index < readings.size(); ++index) {
      const std::uint64_t value = readings[index].values.at(kind);
      print_text(counts_data(kind)
                     ? fmt::format("{}{{{}}} {:.0f}\n", metric, labels[index], 4 * static_cast<double>(value))
                     : fmt::format("{}{{{}}} {}\n", metric, labels[index], value));
    }
  }
  begin_metric("madbind_port_counter_saturated", "gauge", "A counter that has stopped at its highest value.");
  for (std::size_t index = 0; index < readings.size(); ++index) {
    for (std::size_t kind = 0; kind < counter_kinds; ++kind) {
      if (readings[index].saturated[kind])
        print_text(
            fmt::format("madbind_port_counter_saturated{{{},counter=\"{}\"}} 1\n", labels[index], counter_name(kind)));
    }
  }
}

void print_link_series(const inspect::snapshot& fabric) {
  std::string states;
  std::string rates;
  std::string peers;
  for (inspect::node_index index = 0; index < fabric.nodes.size(); ++index) {
    for (unsigned number = 1; number <= fabric.nodes[index].port_count(); ++number) {
      const inspect::port_ref port{index, static_cast<std::uint8_t>(number)};
      const inspect::snapshot::port& end = fabric.at(port);
      if (end.state == port_state{}) continue;
      const std::string labels = own_labels(fabric, port);
      states += fmt::format("madbind_link_state{{{}}} {}\n", labels, raw(end.state));
      rates += fmt::format("madbind_link_rate_bytes_per_second{{{}}} {:.0f}\n", labels,
                           end.rate ? gigabits(*end.rate) * 1e9 / 8 : 0);
      if (!end.linked() || !end.rate) continue;
      const inspect::snapshot::node& peer = fabric.nodes[end.peer.node];
      peers += fmt::format(
          "madbind_link_info{{{},state=\"{}\",rate=\"{}\",peer_guid=\"{}\",peer_description=\"{}\",peer_port=\"{}\"}} "
          "1\n",
          labels, std::get<std::string>(shown(end.state)), to_string(*end.rate), to_string(peer.guid),
          base::prometheus_label(peer.description), end.peer.number);
    }
  }
  begin_metric("madbind_link_state", "gauge", "The port's state: 1 is down, 2 init, 3 armed and 4 active.");
  print_text(states);
  begin_metric("madbind_link_rate_bytes_per_second", "gauge",
               "The nominal rate of the port's link, or 0 if it is down.");
  print_text(rates);
  begin_metric("madbind_link_info", "gauge", "The state, rate and other end of each link that is up.");
  print_text(peers);
}

}  // namespace

void print_prometheus(const inspect::snapshot& fabric, const std::vector<reading>& readings) {
  print_counter_series(fabric, readings);
  print_link_series(fabric);
  begin_metric("madbind_sweep_failures", "gauge", "The nodes and ports that could not be read.");
  print_text(fmt::format("madbind_sweep_failures {}\n", fabric.gaps.size()));
}

}  // namespace madbind::tools
