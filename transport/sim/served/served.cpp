#include "transport/sim/served/served.hpp"

#include <map>
#include <mutex>
#include <utility>

#include "transport/base/process.hpp"
#include "transport/sim/embedded/embedded_fabric.hpp"
#include "transport/sim/served/connection.hpp"
#include "transport/sim/served/flat_topology.hpp"
#include "transport/sim/served/served_channel.hpp"
#include "transport/sim/served/socket.hpp"
#include "transport/sim/topology/saved_format.hpp"

namespace madbind::sim {
namespace {

using protocol::verb;

protocol::request locate(std::string_view node, verb how = verb::locate) noexcept {
  protocol::request question{.verb = how};
  question.name.assign(node);
  return question;
}

/// It holds no connection, and so takes none of the fabric's places and survives a fork.
class served_fabric final : public fabric_access {
public:
  explicit served_fabric(std::string_view name) : name_{name} {}

  result<std::vector<flat_port>> inspect(std::string_view node) override {
    return list<flat_port>(locate(node), [](const protocol::reply& answer) { return answer.port; });
  }

  result<std::vector<flat_details>> details(std::string_view node) override {
    return list<flat_details>(locate(node, verb::detail), [](const protocol::reply& answer) { return answer.details; });
  }

  result<std::unique_ptr<node_channel>> open(std::string_view node, std::uint8_t port, const opening& as,
                                             std::function<void()> wake) override {
    auto link = connection::open(name_);
    const auto home = link ? link->ask(locate(node)) : link.error();
    if (!home) return home.error();
    return open_served_channel(std::move(*link), {home->node, port}, as, std::move(wake));
  }

  result<void> apply(const fault& wanted) override {
    const auto answer = ask(protocol::flatten(wanted));
    return answer ? result<void>{} : answer.error();
  }

  result<statistics> stats() override {
    const auto answer = ask({.verb = verb::report});
    return answer ? protocol::restore(answer->report) : answer.error();
  }

  result<void> add(const topology& part, std::size_t most_nodes) override {
    const std::string bytes = protocol::flatten_part(part);
    const result<base::unique_fd> memory = share_bytes(bytes);
    auto link = memory ? connection::open(name_) : memory.error();
    const protocol::request order{.verb = verb::add,
                                  .node = static_cast<std::uint32_t>(std::min<std::size_t>(most_nodes, no_node)),
                                  .number = static_cast<std::uint32_t>(bytes.size())};
    const auto answer = link ? link->ask(order, nullptr, memory->get()) : link.error();
    return answer ? result<void>{} : answer.error();
  }

  result<void> set_hook(std::string_view /*node*/, packet_hook /*hook*/) override {
    return error{errc::unsupported,
                 "a hook needs a fabric in this process: one from sim::fabric::open, or run --embedded"};
  }

  result<std::vector<violation>> violations() override {
    return list<violation>({.verb = verb::describe_violation}, [](const protocol::reply& answer) {
      return violation{violation_kind{answer.violation_kind}, answer.violation_count,
                       std::string{answer.explanation.view()}};
    });
  }

  result<sim::readiness> readiness() override {
    const auto answer = ask({.verb = verb::readiness});
    if (!answer) return answer.error();
    return sim::readiness{std::string{answer->explanation.view()}, answer->number != 0};
  }

  result<std::vector<client_info>> clients() override {
    return list<client_info>({.verb = verb::describe_client},
                             [](const protocol::reply& answer) { return protocol::restore(answer.client); });
  }

  result<inspect::snapshot> snapshot() override {
    auto link = connection::open(name_);
    base::unique_fd memory;
    const auto answer = link ? link->ask({.verb = verb::snapshot}, &memory) : link.error();
    if (!answer) return answer.error();
    const result<std::string> text = read_shared(memory.get(), answer->number);
    if (!text) return text.error();
    return parse_saved(*text, "the fabric's snapshot", {.topology_bytes = SIZE_MAX, .topology_nodes = SIZE_MAX});
  }

private:
  result<protocol::reply> ask(const protocol::request& question) {
    auto link = connection::open(name_);
    return link ? link->ask(question) : link.error();
  }

  template <class Entry, class Take>
  result<std::vector<Entry>> list(protocol::request question, Take take) {
    auto link = connection::open(name_);
    if (!link) return link.error();
    for (std::vector<Entry> found;; ++question.number) {
      const auto answer = link->ask(question);
      if (!answer) return answer.error();
      if (question.number < answer->number) found.push_back(take(*answer));
      if (question.number + 1 >= answer->number) return found;
    }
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
  auto layout = load_topology(plan->spec.view(), bounds);
  if (!layout) return layout.error();
  embedding_options options{.seed = plan->seed, .mirror = {plan, &plan->report}};
  if (!plan->capture.view().empty()) {
    auto capture = capture::pcap_file::resume(std::string{plan->capture.view()});
    if (!capture) return capture.error();
    options.capture = std::move(*capture);
  }
  const auto made = embedded_fabric::make(std::move(*layout), std::move(options));
  if (!made) return made.error();
  const std::shared_ptr<embedded_fabric>& fabric = *made;
  if (!plan->capture.view().empty()) finish_capture_at_exit(*fabric);
  std::vector<fault> settings{loss_of(plan->loss), loop_checks(plan->checks_loops)};
  if (plan->starts_up) settings.push_back({fault_kind::bring_up});
  for (const fault& next : settings) {
    if (const result<void> set = fabric->apply(next); !set) return set.error();
  }
  return process.fabrics.emplace(name, fabric).first->second;
}

}  // namespace

result<std::shared_ptr<fabric_access>> reach_fabric(std::string_view name, const limits& bounds) {
  auto link = connection::open(name);
  base::unique_fd plan;
  if (const auto answer = link ? link->ask(locate(""), &plan) : link.error(); !answer) return answer.error();
  if (plan) return embed(name, plan.get(), bounds);
  return std::make_shared<served_fabric>(name);
}

}  // namespace madbind::sim
