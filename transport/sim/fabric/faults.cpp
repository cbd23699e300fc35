#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "transport/base/text.hpp"
#include "transport/sim/fabric/addition.hpp"
#include "transport/sim/fabric/context.hpp"
#include "transport/sim/fabric/fault.hpp"
#include "transport/sim/fabric/performance_agent.hpp"

namespace madbind::sim {
namespace {

using use = inventory::use;

[[noreturn]] void refuse_fault(std::string why) { throw failure{{errc::invalid_argument, std::move(why)}}; }

duration checked(duration time) {
  if (time < duration{} || time > longest_delay) refuse_fault("a time must be from 0 to one hour");
  return time;
}

/// Null for no name, which stands for every node.
const node* node_or_all(std::string_view name, context& fabric) {
  return name.empty() ? nullptr : &fabric.hardware.node_named(name);
}

impairments::place place_of(const scope& where, context& fabric) {
  if (where.port != 0) return &fabric.hardware.port_named(where.node, where.port, use::cable);
  if (where.node.empty()) return {};
  return &fabric.hardware.node_named(where.node);
}

void set_cable_fault(port& end, const cable_fault& next, context& fabric) {
  if (next == end.cable) return;
  end.cable = end.peer->cable = next;
  fabric.train_link(end);
}

void restart(node& target, context& fabric) {
  target.silent = false;
  fabric.traps.forget(target, fabric.log);
  fabric.stats.drops[raw(drop_cause::silent_node)] +=
      fabric.smp_queues.discard(target) + fabric.reply_buffers.discard(target);
  std::bitset<256> has_sm;
  for (const port& end : target.ports) has_sm[end.number] = end.is_sm();
  power_cycle(target);
  for (port& end : target.ports) {
    if (end.peer != nullptr) fabric.train_link(end);
    end.state_is_news = true;
    if (end.is_end_port()) fabric.after.changed_ports.push_back({&end, false});
    if (has_sm[end.number]) end.info.capabilities |= capability::is_sm;
  }
}

void apply(const faults::chance& wanted, context& fabric) {
  if (std::isnan(wanted.probability) || wanted.probability < 0 || wanted.probability > 1)
    refuse_fault(fmt::format("{} is not a probability from 0 to 1", wanted.probability));
  if (wanted.effect > packet_fault::undetected_corruption) refuse_fault("the fabric knows no such fault");
  fabric.impairments.set_chance(place_of(wanted.where, fabric), wanted.where, wanted.effect, wanted.probability);
}

void apply(const faults::delay& wanted, context& fabric) {
  const duration time = checked(wanted.time);
  fabric.impairments.set_delay(place_of(wanted.where, fabric), wanted.where, time);
}

void apply(const faults::packet_time& wanted, context& fabric) { fabric.packet_time = checked(wanted.each); }

void apply(const faults::service_time& wanted, context& fabric) {
  const duration each = checked(wanted.each);
  request_kind only = wanted.only;
  if (only.mgmt_class ? is_smp(*only.mgmt_class) : only.attribute.has_value()) only.mgmt_class = mgmt_class::subnet;
  if (only.mgmt_class && only.mgmt_class != mgmt_class::subnet && only.mgmt_class != mgmt_class::performance)
    refuse_fault("a service time is for SMPs or for PerfMgt, which are the classes 0x01, 0x81 and 0x04");
  if (only.method && only.method != method::get && only.method != method::set && only.method != method::trap_repress)
    refuse_fault("an agent serves Get, Set and TrapRepress, which are the methods 0x01, 0x02 and 0x07");
  fabric.smp_queues.timing_of(node_or_all(wanted.node, fabric)).service.set(only, each);
}

void apply(const faults::relay_time& wanted, context& fabric) {
  const duration each = checked(wanted.each);
  const node* const only = node_or_all(wanted.node, fabric);
  if (only != nullptr && !only->is_switch())
    refuse_fault(fmt::format("{} is not a switch, so it relays nothing", base::quote(only->description)));
  fabric.smp_queues.timing_of(only).relay = each;
  fabric.smp_queues.note_slow_relay();
}

void apply(const faults::smp_queue& wanted, context& fabric) {
  fabric.smp_queues.timing_of(node_or_all(wanted.node, fabric)).depth = wanted.depth;
}

void apply(const faults::reply_buffer& wanted, context& fabric) {
  const duration each = checked(wanted.each);
  agent_queues::timing& timing = fabric.reply_buffers.timing_of(node_or_all(wanted.node, fabric));
  timing.service.set({}, each);
  timing.depth = wanted.depth;
}

void apply(const faults::pull_cable& wanted, context& fabric) {
  port& end = fabric.hardware.port_named(wanted.node, wanted.port, use::cable);
  set_cable_fault(end, {wanted.pulled, end.cable.at_most}, fabric);
}

void apply(const faults::pull_cables& wanted, context& fabric) {
  node& target = fabric.hardware.node_named(wanted.node);
  if (std::ranges::all_of(target.ports, [](const port& end) { return end.peer == nullptr; }))
    refuse(errc::no_such_port, "the topology has no cable at {}", target.name());
  for (port& end : target.ports) {
    if (end.peer != nullptr) set_cable_fault(end, {wanted.pulled, end.cable.at_most}, fabric);
  }
}

void apply(const faults::degrade& wanted, context& fabric) {
  port& end = fabric.hardware.port_named(wanted.node, wanted.port, use::cable);
  const std::optional<link_rate> at_most = parse_rate(wanted.rate);
  if (!at_most && !wanted.rate.empty())
    refuse_fault(fmt::format("{} is not a rate such as 1xSDR or 4xHDR", base::quote(wanted.rate)));
  if (at_most && (at_most->lanes > end.rate.lanes || at_most->speed > end.rate.speed))
    refuse_fault(
        fmt::format("that link is {}, and cannot be degraded to {}", madbind::to_string(end.rate), wanted.rate));
  set_cable_fault(end, {end.cable.pulled, at_most}, fabric);
}

void apply(const faults::link& wanted, context& fabric) {
  port& one = fabric.hardware.port_named(wanted.node, wanted.port, use::socket);
  port& other = fabric.hardware.port_named(wanted.other_node, wanted.other_port, use::socket);
  if (&one == &other) refuse_fault("a cable needs two ports, and those are one");
  require_free(one);
  require_free(other);
  join(one, other, fabric);
  fabric.hosts.note_new_cables(fabric.now);
}

void apply(const faults::set_counter& wanted, context& fabric) {
  port& end = fabric.hardware.port_named(wanted.node, wanted.port, use::any);
  if (to_string(wanted.which).empty()) refuse_fault("the fabric knows no such counter");
  set_counter(end, wanted.which, wanted.value);
}

void apply(const faults::silence& wanted, context& fabric) {
  fabric.hardware.node_named(wanted.node).silent = wanted.silent;
}

void apply(const faults::reset& wanted, context& fabric) { restart(fabric.hardware.node_named(wanted.node), fabric); }

void apply(const faults::swap_card& wanted, context& fabric) {
  node& target = fabric.hardware.node_named(wanted.node);
  give_new_guid(fabric.hardware.nodes, target, wanted.node_guid);
  restart(target, fabric);
}

void apply(const faults::set_capacities& wanted, context& fabric) {
  node& target = fabric.hardware.node_named(wanted.node);
  if (!target.is_switch() && (wanted.changes.linear_table != 0 || wanted.changes.multicast_table != 0))
    refuse_fault(target.name() + " is not a switch, so it has no forwarding tables");
  target.capacities = changed(target.capacities, wanted.changes).value();
  for (port& end : target.ports) {
    if (wanted.changes.data_lanes != 0) end.data_lanes = 0;
  }
  restart(target, fabric);
}

void apply(const faults::set_route& wanted, context& fabric) {
  node& target = fabric.hardware.node_named(wanted.node);
  if (!target.is_switch()) refuse_fault(target.name() + " is not a switch, so it has no routes");
  const unsigned capacity = target.switch_info.linear_capacity;
  const std::uint16_t to = raw(wanted.destination);
  if (to == 0 || to >= capacity)
    refuse_fault(fmt::format("{} routes the LIDs 1 to {}, so not {}", target.name(), capacity - 1, to));
  if (wanted.port != no_route) fabric.hardware.port_named(wanted.node, wanted.port, use::any);
  const std::size_t needed = ((to / wire::smp_data_size) + 1) * wire::smp_data_size;
  target.linear_table.resize(std::max(target.linear_table.size(), needed), no_route);
  target.linear_table[to] = wanted.port;
  target.switch_info.linear_top = std::max(target.switch_info.linear_top.value(), to);
}

void apply(const faults::raise_trap& wanted, context& fabric) {
  port& subject = wanted.port == 0 ? fabric.hardware.at(fabric.hardware.find(wanted.node).value())
                                   : fabric.hardware.port_named(wanted.node, wanted.port, use::any);
  node& owner = *subject.node;
  port& issuer = owner.end_port_for(subject);
  const wire::smp trap =
      trap_numbered(issuer, wanted.number, std::max<std::uint8_t>(subject.number, 1), wanted.details).value();
  if (owner.silent) refuse_fault(owner.name() + " is hung, so it sends nothing");
  if (!issuer.can_send_traps())
    refuse_fault(issuer.name() + " has not been given a LID and the SM's LID, so it cannot send a trap");
  if (wanted.number == 128) switch_bits::port_state_change.set(owner.switch_info, true);
  fabric.send_trap(fabric.traps.replace(issuer, trap, fabric.now, fabric.log));
}

void apply(const faults::rename& wanted, context& fabric) {
  node& target = fabric.hardware.node_named(wanted.node);
  if (wanted.description.size() > sizeof(wire::node_description)) {
    refuse_fault(fmt::format("a description has at most {} bytes, and that one has {}", sizeof(wire::node_description),
                             wanted.description.size()));
  }
  target.description = wanted.description;
  for (port& end : target.ports) {
    if (end.is_end_port() && end.is_up()) fabric.raise_trap(end, description_trap(end));
  }
}

void apply(const faults::hide_extended_speeds& wanted, context& fabric) {
  fabric.hardware.node_named(wanted.node).hides_extended_speeds = wanted.hides;
}

void apply(const faults::start_job& wanted, context& fabric) { fabric.hosts.start_job(wanted.peers, fabric.now); }

void apply(const faults::bring_up& wanted, context& fabric) {
  const port& sm = fabric.hardware.at(fabric.hardware.find(wanted.sm_node).value());
  fabric.lids.lids_changed();
  bring_up(fabric.hardware.nodes, sm, fabric.after).value();
  fabric.is_unmanaged = std::ranges::none_of(
      fabric.hardware.nodes, [](const node& owner) { return std::ranges::any_of(owner.ports, &port::is_sm); });
}

void apply(const faults::check_loops& wanted, context& fabric) { fabric.after.checks_loops = wanted.on; }

void apply(const faults::heal& /*wanted*/, context& fabric) {
  fabric.impairments.clear();
  fabric.smp_queues.clear_timings();
  fabric.reply_buffers.clear_timings();
  fabric.packet_time = {};
  fabric.sending_until.clear();
  for (node& owner : fabric.hardware.nodes) {
    owner.silent = false;
    owner.hides_extended_speeds = false;
    for (port& end : owner.ports) {
      if (end.peer != nullptr) set_cable_fault(end, {}, fabric);
    }
  }
}

}  // namespace

void apply_fault(const fault& wanted, context& fabric) {
  std::visit([&fabric](const auto& one) { sim::apply(one, fabric); }, wanted);
}

}  // namespace madbind::sim
