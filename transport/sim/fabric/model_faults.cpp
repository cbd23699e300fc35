// Changes to a running fabric that do not come from its own agents.
#include <fmt/core.h>

#include <chrono>
#include <cmath>

#include "transport/base/text.hpp"
#include "transport/sim/fabric/bring_up.hpp"
#include "transport/sim/fabric/model.hpp"
#include "transport/sim/fabric/performance_agent.hpp"

namespace madbind::sim {
namespace {

constexpr duration longest_delay = std::chrono::hours{1};

error invalid(std::string why) { return {errc::invalid_argument, std::move(why)}; }

}  // namespace

result<void> model::apply(const fault& wanted) {
  if (wanted.time < duration{} || wanted.time > longest_delay) return invalid("a time must be from 0 to one hour");
  result<void> outcome = invalid("the fabric knows no such fault");
  switch (wanted.kind) {
    case fault_kind::chance:
    case fault_kind::delay:
    case fault_kind::packet_time: outcome = apply_to_packets(wanted); break;
    case fault_kind::service_time:
    case fault_kind::relay_time:
    case fault_kind::smp_queue: outcome = apply_to_agents(wanted); break;
    case fault_kind::unlink:
    case fault_kind::relink:
    case fault_kind::degrade:
    case fault_kind::counter: outcome = apply_to_link(wanted); break;
    case fault_kind::silence:
    case fault_kind::resume:
    case fault_kind::reset:
    case fault_kind::bring_up: outcome = apply_to_node(wanted); break;
    case fault_kind::heal:
      heal();
      outcome = {};
      break;
  }
  run();
  return outcome;
}

result<port*> model::port_of(const fault& wanted, bool needs_cable) {
  const result<port_ref> found = layout_.find(wanted.node);
  if (!found) return found.error();
  node& owner = nodes_[found->node];
  const std::string name = base::quote(owner.description->description);
  const unsigned first = owner.is_switch() && !needs_cable ? 0 : 1;
  if (wanted.port < first || wanted.port >= owner.ports.size()) {
    return error{errc::no_such_port, fmt::format("{} has ports {} to {}, so not {}", name, first,
                                                 owner.description->port_count(), wanted.port)};
  }
  port& target = owner.ports[wanted.port];
  if (needs_cable && target.peer == nullptr) {
    return error{errc::no_such_port, fmt::format("the topology has no cable at port {} of {}", wanted.port, name)};
  }
  return &target;
}

result<void> model::apply_to_packets(const fault& wanted) {
  if (std::isnan(wanted.probability) || wanted.probability < 0 || wanted.probability > 1) {
    return invalid(fmt::format("{} is not a probability from 0 to 1", wanted.probability));
  }
  if (wanted.which > raw(mishap::undetected_corruption)) return invalid("the fabric knows no such fault");
  if (wanted.kind == fault_kind::packet_time) {
    packet_time_ = wanted.time;
    return {};
  }
  const result<port*> link = wanted.node.empty() && wanted.port == 0 ? result<port*>{nullptr} : port_of(wanted, true);
  if (!link) return link.error();
  impairments::rule& rule = impairments_.rule_for(*link, wanted.only);
  if (wanted.kind == fault_kind::delay) rule.delay = wanted.time;
  if (wanted.kind == fault_kind::chance) rule.chances[wanted.which] = wanted.probability;
  return {};
}

result<void> model::apply_to_agents(const fault& wanted) {
  const node* only = nullptr;
  if (!wanted.node.empty()) {
    const result<port_ref> found = layout_.find(wanted.node);
    if (!found) return found.error();
    only = &nodes_[found->node];
  }
  if (wanted.kind == fault_kind::relay_time && only != nullptr && !only->is_switch()) {
    return invalid(
        fmt::format("{} is not a switch, so it relays nothing", base::quote(only->description->description)));
  }
  agent_queues::timing& timing = agent_queues_.timing_of(only);
  if (wanted.kind == fault_kind::service_time) timing.service = wanted.time;
  if (wanted.kind == fault_kind::smp_queue) timing.depth = wanted.value;
  if (wanted.kind == fault_kind::relay_time) {
    timing.relay = wanted.time;
    agent_queues_.note_slow_relay();
  }
  return {};
}

result<void> model::apply_to_link(const fault& wanted) {
  const result<port*> found = port_of(wanted, wanted.kind != fault_kind::counter);
  if (!found) return found.error();
  port& end = **found;
  if (wanted.kind == fault_kind::counter) {
    if (to_string(port_counter{wanted.which}).empty()) return invalid("the fabric knows no such counter");
    set_counter(end, port_counter{wanted.which}, wanted.value);
    return {};
  }
  cable_fault next = end.cable;
  if (wanted.kind == fault_kind::degrade) {
    next.at_most = parse_rate(wanted.rate);
    if (!next.at_most && !wanted.rate.empty()) {
      return invalid(fmt::format("{} is not a rate such as 1xSDR or 4xHDR", base::quote(wanted.rate)));
    }
    if (next.at_most && (next.at_most->lanes > end.rate.lanes || next.at_most->speed > end.rate.speed)) {
      return invalid(fmt::format("that link is {}, and cannot be degraded to {}", to_string(end.rate), wanted.rate));
    }
  } else {
    next.pulled = wanted.kind == fault_kind::unlink;
  }
  if (next != end.cable) after_.links_to_retrain.push_back(&end);
  end.cable = end.peer->cable = next;
  return {};
}

result<void> model::apply_to_node(const fault& wanted) {
  const result<port_ref> found = layout_.find(wanted.node);
  if (!found) return found.error();
  node& target = nodes_[found->node];
  if (wanted.kind == fault_kind::bring_up) return bring_up(nodes_, target.ports[found->number], after_);
  target.silent = wanted.kind == fault_kind::silence;
  if (wanted.kind == fault_kind::reset) reset(target);
  return {};
}

void model::reset(node& target) {
  traps_.forget(target);
  stats_.drops[raw(drop_cause::silent_node)] += agent_queues_.discard(target);
  std::bitset<256> has_sm;
  for (const port& end : target.ports) has_sm[end.number] = (end.info.capabilities & capability::is_sm) != 0;
  power_cycle(target, nodes_);
  for (port& end : target.ports) {
    if (end.peer != nullptr) after_.links_to_retrain.push_back(&end);
    if (end.is_end_port()) after_.changed_ports.push_back({&end, false});
    if (has_sm[end.number]) end.info.capabilities |= capability::is_sm;
  }
}

void model::heal() {
  impairments_.clear();
  agent_queues_.clear_timings();
  packet_time_ = {};
  sending_until_.clear();
  for (node& owner : nodes_) {
    owner.silent = false;
    for (port& end : owner.ports) {
      if (end.cable == cable_fault{}) continue;
      end.cable = end.peer->cable = {};
      after_.links_to_retrain.push_back(&end);
    }
  }
}

}  // namespace madbind::sim
