#include "transport/sim/served/served.hpp"

#include <map>
#include <mutex>
#include <utility>

#include "transport/base/environment.hpp"
#include "transport/base/line_cursor.hpp"
#include "transport/base/process.hpp"
#include "transport/sim/embedded/embedded_fabric.hpp"
#include "transport/sim/served/connection.hpp"
#include "transport/sim/topology/saved_format.hpp"

namespace madbind::sim {
namespace {

/// It holds no connection, and so takes none of the fabric's places and survives a fork.
class served_fabric final : public fabric_access {
public:
  explicit served_fabric(std::string_view name) : name_{name} {}

  result<std::vector<port_status>> ports_at(std::string_view node) override { return ask(protocol::list_ports{node}); }
  result<std::vector<base::adapter>> adapters_of(std::string_view server) override {
    return ask(protocol::list_adapters{server});
  }

  result<std::unique_ptr<node_channel>> open(std::string_view node, std::uint8_t port, const opening& as,
                                             std::function<void()> wake) override {
    auto link = connection::open(name_);
    if (!link) return link.error();
    return open_served_channel(std::move(*link), {node, port, as}, std::move(wake));
  }

  result<void> apply(const fault& wanted) override { return ask(protocol::apply{wanted}); }

  result<void> add(const std::vector<source_file>& part, std::size_t most_nodes) override {
    return ask(protocol::add{part, most_nodes});
  }

  result<void> set_hook(std::string_view /*node*/, packet_hook /*hook*/) override {
    return error{errc::unsupported,
                 "a hook needs a fabric in this process: one from sim::fabric::open, or run --embedded"};
  }

  result<statistics> stats() override {
    const result<fabric_report> answer = ask(protocol::report{});
    return answer ? answer->checked() : answer.error();
  }

  result<std::vector<violation>> violations() override { return ask(protocol::list_violations{}); }
  result<sim::readiness> readiness(std::uint32_t round) override { return ask(protocol::assess{round}); }
  result<std::vector<client_info>> clients() override { return ask(protocol::list_clients{}); }
  result<host_report> hosts() override { return ask(protocol::report_hosts{}); }

  result<inspect::snapshot> snapshot() override {
    const result<std::string> text = ask(protocol::take_snapshot{});
    if (!text) return text.error();
    return parse_saved(*text, "the fabric's snapshot", {.topology_bytes = SIZE_MAX, .topology_nodes = SIZE_MAX});
  }

private:
  template <class Call>
  result<typename Call::reply> ask(Call question) {
    auto link = connection::open(name_);
    return link ? link->ask(std::move(question)) : link.error();
  }

  std::string name_;
};

void finish_capture_at_exit(embedded_fabric& lasting) {
  static const struct finisher {
    ~finisher() {
      if (!maker.inherited()) fabric.finish_capture();
    }
    embedded_fabric& fabric;
    base::process_mark maker{};
  } at_exit{lasting};
}

result<std::shared_ptr<fabric_access>> embed(std::string_view name, int plan_memory, const limits& bounds) {
  struct registry {
    std::mutex mutex;
    std::map<std::string, std::shared_ptr<fabric_access>, std::less<>> fabrics;
  };
  // Never destroyed: a program may exit while its other threads still send.
  static registry& process = *new registry;
  const std::scoped_lock lock{process.mutex};
  if (const auto known = process.fabrics.find(name); known != process.fabrics.end()) return known->second;

  const std::shared_ptr<protocol::embedding> plan = base::map_shared<protocol::embedding>(plan_memory);
  if (!plan) return base::errno_error("cannot map the plan of the embedded fabric");
  std::vector<std::string> tables;
  base::for_each_line(plan->tables.view(), {},
                      [&tables](const base::line_cursor& line) { tables.emplace_back(line.whole()); });
  auto layout = load_fabric(plan->spec.view(), tables, bounds);
  if (!layout) return layout.error();
  const auto made = embedded_fabric::make(std::move(*layout), {.seed = plan->seed, .mirror = {plan, &plan->report}});
  if (!made) return made.error();
  const std::shared_ptr<embedded_fabric>& fabric = *made;
  if (!plan->capture.view().empty()) {
    auto capture = capture::pcap_file::resume(std::string{plan->capture.view()});
    if (!capture) return capture.error();
    const auto held = fabric->lock();
    fabric->capture_to(std::move(*capture));
    finish_capture_at_exit(*fabric);
  }
  std::vector<fault> settings{faults::chance{packet_fault::loss, plan->loss}, faults::check_loops{plan->checks_loops}};
  if (plan->starts_up) settings.emplace_back(faults::bring_up{});
  for (const fault& next : settings) {
    if (const result<void> set = fabric->apply(next); !set) return set.error();
  }
  return process.fabrics.emplace(name, fabric).first->second;
}

}  // namespace

result<std::shared_ptr<fabric_access>> reach_fabric(std::string_view name) {
  if (name.empty())
    return error{errc::no_transport, "there is no simulated fabric here; put `madbind run --` in front of the command"};
  const result<limits> bounds = base::effective_limits({});
  auto link = bounds ? connection::open(name) : bounds.error();
  base::unique_fd plan;
  if (const auto answer = link ? link->ask(protocol::reach{}, &plan) : link.error(); !answer) return answer.error();
  if (plan) return embed(name, plan.get(), *bounds);
  return std::make_shared<served_fabric>(name);
}

}  // namespace madbind::sim
