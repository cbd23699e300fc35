#include "transport/sim/fabric/port_control.hpp"

namespace madbind::sim {
namespace {

template <class... Field>
void copy(wire::port_info& now, const wire::port_info& wanted, Field... field) noexcept {
  (field.set(now, field.in(wanted)), ...);
}

/// For the fields in which 0 means no change.
template <class Value>
void copy_if_set(wire::port_info& now, const wire::port_info& wanted,
                 wire::bits<wire::port_info, Value> field) noexcept {
  if (field.in(wanted) != Value{}) copy(now, wanted, field);
}

// In the "enabled" fields, 0 means no change and all ones means everything supported.
constexpr bool may_enable(unsigned wanted, unsigned supported, unsigned everything) noexcept {
  return wanted == everything || (wanted & ~supported) == 0;
}
constexpr std::uint8_t enabled(std::uint8_t old, std::uint8_t wanted, std::uint8_t supported,
                               unsigned everything) noexcept {
  if (wanted == 0) return old;
  return wanted == everything ? supported : wanted;
}

constexpr unsigned no_extended_speeds = 30;
constexpr unsigned no_second_extended_speeds = 6;

bool is_base_port0(const port& target) noexcept { return target.number == 0 && !target.node->enhanced_port0; }

bool state_change_is_legal(const port& target, port_state wanted) noexcept {
  if (wanted <= port_state::down) return true;
  if (wanted == port_state::armed) return target.state() == port_state::init;
  return wanted == port_state::active && target.state() >= port_state::armed;
}

/// Empty if the port can have all of them.
std::string_view unsupported_setting(const port& target, const wire::port_info& wanted) noexcept {
  using namespace port_bits;
  if (target.is_end_port() && (wanted.lid > last_unicast_lid || wanted.sm_lid > last_unicast_lid))
    return "a LID or SM LID";
  if (is_base_port0(target)) return {};
  const wire::port_info& now = target.info;
  const unsigned extended = speed_ext_enabled.in(wanted);
  if (link_down_default.in(wanted) > wire::physical_state::polling) return "a LinkDownDefaultState";
  if (!may_enable(wanted.width_enabled, now.width_supported, 0xff)) return "a width";
  if (!may_enable(speed_enabled.in(wanted), speed_supported.in(now), 0xf)) return "a speed";
  if (extended != no_extended_speeds && !may_enable(extended, speed_ext_supported.in(now), 0x1f)) return "a speed";
  if (neighbor_mtu.in(wanted) > mtu_capacity.in(now)) return "an MTU";
  return operational_vls.in(wanted) > vl_capacity.in(now) ? "a number of virtual lanes" : "";
}

/// Whether the port can make that change of state.
bool check_states(port& target, const wire::port_info& wanted, std::uint32_t tid, violation_log& log) {
  const port_state next = port_bits::state.in(wanted);
  if (const physical_state physical = port_bits::physical_state.in(wanted); physical > physical_state::disabled) {
    log.note(violation_kind::illegal_state_change, "{} is set to the physical state {}, which only it can enter",
             target.name(), raw(physical));
    return false;
  }
  if (next == port_state{}) return true;
  // The sender cannot know that its first try has arrived, or that the link has changed since it looked.
  const bool is_blameless = std::exchange(target.state_tid, tid) == tid || target.state_is_news;
  const bool is_legal = state_change_is_legal(target, next);
  if (!is_legal && !is_blameless) {
    log.note(violation_kind::illegal_state_change, "{} is set from {} to {}", target.name(),
             detail::text_of(target.state()), detail::text_of(next));
  }
  return is_legal;
}

void check_neighbor(const port& target, port_state next, violation_log& log) {
  if (next != port_state::active || target.state() == next || target.peer == nullptr) return;
  if (target.peer->state() >= port_state::armed) return;
  log.note(violation_kind::early_activation, "{} is made Active while its neighbor {} is {}", target.name(),
           target.peer->name(), detail::text_of(target.peer->state()));
}

void apply_addressing(wire::port_info& now, const wire::port_info& wanted) noexcept {
  now.m_key = wanted.m_key;
  now.subnet_prefix = wanted.subnet_prefix;
  now.lid = wanted.lid;
  now.sm_lid = wanted.sm_lid;
  now.m_key_lease_period = wanted.m_key_lease_period;
  copy(now, wanted, port_bits::m_key_protection, port_bits::lmc, port_bits::sm_sl,
       port_bits::multicast_trap_suppression, port_bits::subnet_timeout);
  if (wanted.m_key_violations == 0) now.m_key_violations = 0;
  if (wanted.pkey_violations == 0) now.pkey_violations = 0;
  if (wanted.qkey_violations == 0) now.qkey_violations = 0;
}

void apply_link_settings(wire::port_info& now, const wire::port_info& wanted) noexcept {
  using namespace port_bits;
  now.width_enabled = enabled(now.width_enabled, wanted.width_enabled, now.width_supported, 0xff);
  speed_enabled.set(now, enabled(speed_enabled.in(now), speed_enabled.in(wanted), speed_supported.in(now), 0xf));
  const std::uint8_t extended = speed_ext_enabled.in(wanted);
  speed_ext_enabled.set(now, enabled(speed_ext_enabled.in(now), extended, speed_ext_supported.in(now), 0x1f));
  if (extended == no_extended_speeds) speed_ext_enabled.set(now, 0);
  if (const std::uint8_t second = speed_ext2_enabled.in(wanted); second != 0) {
    speed_ext2_enabled.set(now, second == no_second_extended_speeds ? 0 : second & speed_ext2_supported.in(now));
  }
  copy_if_set(now, wanted, link_down_default);
  copy_if_set(now, wanted, neighbor_mtu);
  copy_if_set(now, wanted, operational_vls);
  copy(now, wanted, enforces_inbound, enforces_outbound, filters_raw_inbound, filters_raw_outbound, vl_stall_count,
       hoq_life, physical_error_threshold, overrun_threshold);
  now.vl_high_limit = wanted.vl_high_limit;
}

void apply_states(port& target, const wire::port_info& wanted, consequences& after) {
  const port_state state = port_bits::state.in(wanted);
  const physical_state physical = port_bits::physical_state.in(wanted);
  if (state >= port_state::armed) target.set_state(state);
  if (target.number == 0) {
    if (state == port_state::down) target.set_state(port_state::init);
    return;
  }
  if (raw(physical) != 0) target.disabled = physical == physical_state::disabled;
  if (raw(physical) != 0 || state == port_state::down) after.links_to_retrain.push_back(&target);
}

void finish_training(port& end, bool up, consequences& after) {
  const bool was_down = end.state() == port_state::down;
  end.set_state(up ? port_state::init : port_state::down);
  end.set_physical(up ? physical_state::link_up : physical_state::polling);
  if (end.disabled) end.set_physical(physical_state::disabled);
  if (!up) untrain(end);
  if (was_down && !up) return;
  end.state_is_news = true;
  if (!was_down) end.counters.add(port_counter::link_downed);
  if (end.node->is_switch()) {
    switch_bits::port_state_change.set(end.node->switch_info, true);
    after.switches_to_report.push_back(end.node);
  } else {
    after.changed_ports.push_back({&end, false});
  }
}

}  // namespace

mad_status set_port_info(port& target, const wire::port_info& wanted, std::uint32_t tid, consequences& after,
                         violation_log& log) {
  if (const std::string_view setting = unsupported_setting(target, wanted); !setting.empty()) {
    log.note(violation_kind::unsupported_setting, "{} is given {} that it cannot have", target.name(), setting);
    return mad_status::invalid_value;
  }
  if (!is_base_port0(target)) {
    if (!check_states(target, wanted, tid, log)) return mad_status::invalid_value;
    check_neighbor(target, port_bits::state.in(wanted), log);
    apply_link_settings(target.info, wanted);
    apply_states(target, wanted, after);
  }
  if (target.is_end_port()) {
    after.given_lids.push_back({&target, target.info.lid != wanted.lid || target.lmc() != port_bits::lmc.in(wanted)});
    apply_addressing(target.info, wanted);
    target.m_key_lease_ends = never;
    after.changed_ports.push_back({&target, port_bits::client_reregister.in(wanted)});
  }
  return mad_status::ok;
}

wire::port_info without_extended_speeds(const port& target, wire::port_info wanted, violation_log& log) {
  const std::uint8_t asked = port_bits::speed_ext_enabled.in(wanted);
  const std::uint8_t present = port_bits::speed_ext_enabled.in(target.info);
  const std::uint8_t next =
      asked == no_extended_speeds ? 0 : enabled(present, asked, port_bits::speed_ext_supported.in(target.info), 0x1f);
  if (next != present && !is_base_port0(target)) {
    log.note(violation_kind::extended_speed_set,
             "LinkSpeedExtEnabled of {} is set to {}, and bit 31 of the modifier is not", target.name(), asked);
  }
  port_bits::speed_ext_enabled.set(wanted, 0);
  return wanted;
}

void retrain_link(port& end, consequences& after) {
  port* const other = end.peer;
  const bool up =
      other != nullptr && !end.cable.pulled && !end.disabled && !other->disabled && train(end) && train(*other);
  finish_training(end, up, after);
  if (other != nullptr) finish_training(*other, up, after);
}

}  // namespace madbind::sim
