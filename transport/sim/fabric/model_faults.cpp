// Changes to a running fabric that do not come from its own agents.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "transport/base/text.hpp"
#include "transport/sim/fabric/bring_up.hpp"
#include "transport/sim/fabric/model.hpp"
#include "transport/sim/fabric/performance_agent.hpp"

namespace madbind::sim {
namespace {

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
    case fault_kind::reply_buffer:
    case fault_kind::smp_queue: outcome = apply_to_agents(wanted); break;
    case fault_kind::unlink:
    case fault_kind::relink:
    case fault_kind::degrade:
    case fault_kind::counter: outcome = apply_to_link(wanted); break;
    case fault_kind::silence:
    case fault_kind::resume:
    case fault_kind::reset:
    case fault_kind::unlink_node:
    case fault_kind::relink_node:
    case fault_kind::swap_card:
    case fault_kind::capacities:
    case fault_kind::route:
    case fault_kind::trap:
    case fault_kind::bring_up: outcome = apply_to_node(wanted); break;
    case fault_kind::link: outcome = link(wanted); break;
    case fault_kind::check_loops:
      after_.checks_loops = wanted.value != 0;
      outcome = {};
      break;
    case fault_kind::heal:
      heal();
      outcome = {};
      break;
  }
  readiness_.reset();
  lids_.links_changed();
  run();
  return outcome;
}

result<port*> model::port_of(std::string_view node_name, std::uint8_t number, port_use use) {
  const result<port_ref> found = layout_.find(node_name);
  if (!found) return found.error();
  node& owner = nodes_[found->node];
  const std::string name = base::quote(owner.description->description);
  const unsigned first = owner.is_switch() && use == port_use::any ? 0 : 1;
  if (number < first || number >= owner.ports.size()) {
    return error{errc::no_such_port,
                 fmt::format("{} has ports {} to {}, so not {}", name, first, owner.description->port_count(), number)};
  }
  port& target = owner.ports[number];
  if (use == port_use::cable && target.peer == nullptr) {
    return error{errc::no_such_port, fmt::format("the topology has no cable at port {} of {}", number, name)};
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
  impairments::place where;
  if (wanted.port != 0) {
    const result<port*> end = port_of(wanted.node, wanted.port, port_use::cable);
    if (!end) return end.error();
    where = *end;
  } else if (!wanted.node.empty()) {
    const result<port_ref> found = layout_.find(wanted.node);
    if (!found) return found.error();
    where = &nodes_[found->node];
  }
  if (wanted.kind == fault_kind::delay) impairments_.set_delay(where, wanted.only, wanted.time);
  if (wanted.kind == fault_kind::chance)
    impairments_.set_chance(where, wanted.only, mishap{wanted.which}, wanted.probability);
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
  if (wanted.kind == fault_kind::reply_buffer) {
    reply_buffers_.timing_of(only) = {.service = wanted.time, .depth = wanted.value};
    return {};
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
  const result<port*> found =
      port_of(wanted.node, wanted.port, wanted.kind == fault_kind::counter ? port_use::any : port_use::cable);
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
  set_cable_fault(end, next);
  return {};
}

void model::set_cable_fault(port& end, const cable_fault& next) {
  if (next == end.cable) return;
  end.cable = end.peer->cable = next;
  train_link(end);
}

result<void> model::apply_to_node(const fault& wanted) {
  const result<port_ref> found = layout_.find(wanted.node);
  if (!found) return found.error();
  node& target = nodes_[found->node];
  switch (wanted.kind) {
    case fault_kind::bring_up: lids_.lids_changed(); return bring_up(nodes_, target.ports[found->number], after_);
    case fault_kind::unlink_node: return pull_cables(target, true);
    case fault_kind::relink_node: return pull_cables(target, false);
    case fault_kind::swap_card:
    case fault_kind::capacities: return swap_card(target, wanted);
    case fault_kind::route: return set_route(target, wanted);
    case fault_kind::trap: return force_trap(target.ports[found->number], wanted);
    case fault_kind::reset: reset(target); return {};
    default: target.silent = wanted.kind == fault_kind::silence; return {};
  }
}

result<void> model::pull_cables(node& target, bool pulled) {
  if (std::ranges::none_of(target.description->ports, &topology::port::linked))
    return error{errc::no_such_port, fmt::format("the topology has no cable at {}", target.name())};
  for (port& end : target.ports) {
    if (end.peer != nullptr) set_cable_fault(end, {pulled, end.cable.at_most});
  }
  return {};
}

result<void> model::set_route(node& target, const fault& wanted) {
  if (!target.is_switch()) return invalid(target.name() + " is not a switch, so it has no routes");
  const unsigned capacity = target.switch_info.linear_capacity;
  if (wanted.value == 0 || wanted.value >= capacity)
    return invalid(fmt::format("{} routes the LIDs 1 to {}, so not {}", target.name(), capacity - 1, wanted.value));
  if (wanted.port != no_route) {
    if (const result<port*> exit = port_of(wanted.node, wanted.port, port_use::any); !exit) return exit.error();
  }
  const auto to = static_cast<std::uint16_t>(wanted.value);
  const std::size_t needed = ((to / wire::smp_data_size) + 1) * wire::smp_data_size;
  target.linear_table.resize(std::max(target.linear_table.size(), needed), no_route);
  target.linear_table[to] = wanted.port;
  target.switch_info.linear_top = std::max(target.switch_info.linear_top.value(), to);
  return {};
}

result<void> model::force_trap(port& usual, const fault& wanted) {
  const result<port*> subject = wanted.port == 0 ? &usual : port_of(wanted.node, wanted.port, port_use::any);
  if (!subject) return subject.error();
  node& owner = *usual.node;
  port& issuer = owner.end_port_for(**subject);
  const result<wire::smp> trap = trap_numbered(issuer, wanted.value, std::max<std::uint8_t>((*subject)->number, 1));
  if (!trap) return trap.error();
  if (owner.silent) return invalid(owner.name() + " is hung, so it sends nothing");
  if (!is_unicast(issuer.lid()) || !is_unicast(lid{issuer.info.sm_lid.value()}))
    return invalid(issuer.name() + " has not been given a LID and the SM's LID, so it cannot send a trap");
  if (wanted.value == 128) switch_bits::port_state_change.set(owner.switch_info, true);
  raise_trap(issuer, *trap);
  return {};
}

void model::reset(node& target) {
  target.silent = false;
  traps_.forget(target, log_);
  stats_.drops[raw(drop_cause::silent_node)] += agent_queues_.discard(target) + reply_buffers_.discard(target);
  std::bitset<256> has_sm;
  for (const port& end : target.ports) has_sm[end.number] = end.is_sm();
  power_cycle(target, nodes_);
  for (port& end : target.ports) {
    if (end.peer != nullptr) train_link(end);
    end.state_is_news = true;
    if (end.is_end_port()) after_.changed_ports.push_back({&end, false});
    if (has_sm[end.number]) end.info.capabilities |= capability::is_sm;
  }
}

void model::heal() {
  impairments_.clear();
  agent_queues_.clear_timings();
  reply_buffers_.clear_timings();
  packet_time_ = {};
  sending_until_.clear();
  for (node& owner : nodes_) {
    owner.silent = false;
    for (port& end : owner.ports) {
      if (end.peer != nullptr) set_cable_fault(end, {});
    }
  }
}

}  // namespace madbind::sim
