#include "transport/sim/fabric/port_control.hpp"

namespace madbind::sim {
namespace {

constexpr std::uint8_t high(std::uint8_t pair) noexcept { return pair >> 4; }
constexpr std::uint8_t low(std::uint8_t pair) noexcept { return pair & 0xf; }

constexpr std::uint8_t merge(std::uint8_t old, unsigned wanted, unsigned mask) noexcept {
  return static_cast<std::uint8_t>((old & ~mask) | (wanted & mask));
}

// In the "enabled" fields, 0 means no change and all ones means everything supported.
constexpr bool may_enable(unsigned wanted, unsigned supported, unsigned everything) noexcept {
  return wanted == everything || (wanted & ~supported) == 0;
}
constexpr unsigned enabled(unsigned old, unsigned wanted, unsigned supported, unsigned everything) noexcept {
  if (wanted == 0) return old;
  return wanted == everything ? supported : wanted;
}

constexpr unsigned no_extended_speeds = 30;

bool is_base_port0(const port& target) noexcept {
  return target.number == 0 && !target.node->description->enhanced_port0;
}

bool state_change_is_legal(const port& target, std::uint8_t wanted) noexcept {
  if (wanted == 0 || wanted == raw(port_state::down)) return true;
  if (wanted == raw(port_state::armed)) return target.state() == port_state::init;
  return wanted == raw(port_state::active) && target.state() >= port_state::armed;
}

bool link_settings_are_legal(const port& target, const wire::port_info& wanted) noexcept {
  const wire::port_info& now = target.info;
  const unsigned extended = wanted.speed_ext_enabled & 0x1fU;
  return state_change_is_legal(target, low(wanted.speed_supported_state)) &&
         high(wanted.physical_state_down_default) <= raw(physical_state::disabled) &&
         low(wanted.physical_state_down_default) <= raw(physical_state::polling) &&
         may_enable(wanted.width_enabled, now.width_supported, 0xff) &&
         may_enable(low(wanted.speed_active_enabled), high(now.speed_supported_state), 0xf) &&
         (extended == no_extended_speeds || may_enable(extended, low(now.speed_ext_active_supported), 0x1f)) &&
         high(wanted.neighbor_mtu_sm_sl) <= low(now.init_type_reply_mtu_capacity) &&
         high(wanted.operational_vls_enforcement) <= high(now.vl_capacity_init_type);
}

void apply_addressing(wire::port_info& now, const wire::port_info& wanted) noexcept {
  now.m_key = wanted.m_key;
  now.subnet_prefix = wanted.subnet_prefix;
  now.lid = wanted.lid;
  now.sm_lid = wanted.sm_lid;
  now.m_key_lease_period = wanted.m_key_lease_period;
  now.m_key_protection_lmc = wanted.m_key_protection_lmc & 0xc7;
  now.neighbor_mtu_sm_sl = merge(now.neighbor_mtu_sm_sl, wanted.neighbor_mtu_sm_sl, 0x0f);
  now.reregister_subnet_timeout = wanted.reregister_subnet_timeout & 0x7f;
  if (wanted.m_key_violations == 0) now.m_key_violations = 0;
  if (wanted.pkey_violations == 0) now.pkey_violations = 0;
  if (wanted.qkey_violations == 0) now.qkey_violations = 0;
}

void apply_link_settings(wire::port_info& now, const wire::port_info& wanted) noexcept {
  now.width_enabled =
      static_cast<std::uint8_t>(enabled(now.width_enabled, wanted.width_enabled, now.width_supported, 0xff));
  now.speed_active_enabled = merge(
      now.speed_active_enabled,
      enabled(now.speed_active_enabled, low(wanted.speed_active_enabled), high(now.speed_supported_state), 0xf), 0xf);
  const unsigned extended = wanted.speed_ext_enabled & 0x1fU;
  now.speed_ext_enabled =
      static_cast<std::uint8_t>(extended == no_extended_speeds ? 0
                                                               : enabled(now.speed_ext_enabled, extended,
                                                                         low(now.speed_ext_active_supported), 0x1f));
  // The second extended field has three bits, in which 6 means none.
  if (const unsigned second = wanted.speed_ext2 & 7U; second != 0) {
    now.speed_ext2 = merge(now.speed_ext2, second == 6 ? 0 : now.speed_ext2 >> 3U & second & 3U, 7);
  }
  if (low(wanted.physical_state_down_default) != 0) {
    now.physical_state_down_default = merge(now.physical_state_down_default, wanted.physical_state_down_default, 0xf);
  }
  if (high(wanted.neighbor_mtu_sm_sl) != 0)
    now.neighbor_mtu_sm_sl = merge(now.neighbor_mtu_sm_sl, wanted.neighbor_mtu_sm_sl, 0xf0);
  now.operational_vls_enforcement = merge(now.operational_vls_enforcement, wanted.operational_vls_enforcement,
                                          high(wanted.operational_vls_enforcement) == 0 ? 0x0f : 0xff);
  now.vl_high_limit = wanted.vl_high_limit;
  now.vl_stall_count_hoq_life = wanted.vl_stall_count_hoq_life;
  now.error_thresholds = wanted.error_thresholds;
}

void apply_states(port& target, const wire::port_info& wanted, consequences& after) {
  const std::uint8_t state = low(wanted.speed_supported_state);
  const std::uint8_t physical = high(wanted.physical_state_down_default);
  if (state >= raw(port_state::armed)) target.set_state(port_state{state});
  if (target.number == 0) {
    if (state == raw(port_state::down)) target.set_state(port_state::init);
    return;
  }
  if (physical != 0) target.disabled = physical == raw(physical_state::disabled);
  if (physical != 0 || state == raw(port_state::down)) after.links_to_retrain.push_back(&target);
}

void settle(port& end, bool up, consequences& after) {
  const bool was_down = end.state() == port_state::down;
  end.set_state(up ? port_state::init : port_state::down);
  end.set_physical(up ? physical_state::link_up : physical_state::polling);
  if (end.disabled) end.set_physical(physical_state::disabled);
  if (was_down && !up) return;
  if (!was_down) end.counters.add(port_counter::link_downed);
  if (end.node->is_switch()) {
    end.node->switch_info.life_time_state_change |= 0b100;
    after.switches_to_report.push_back(end.node);
  } else {
    after.changed_ports.push_back({&end, false});
  }
}

}  // namespace

mad_status set_port_info(port& target, const wire::port_info& wanted, consequences& after) {
  if (target.is_end_port() && (wanted.lid >= 0xc000 || wanted.sm_lid >= 0xc000)) return mad_status::invalid_value;
  if (!is_base_port0(target)) {
    if (!link_settings_are_legal(target, wanted)) return mad_status::invalid_value;
    apply_link_settings(target.info, wanted);
    apply_states(target, wanted, after);
  }
  if (target.is_end_port()) {
    apply_addressing(target.info, wanted);
    target.m_key_lease_ends = never;
    after.changed_ports.push_back({&target, (wanted.reregister_subnet_timeout & 0x80) != 0});
  }
  return mad_status::ok;
}

void retrain_link(port& end, consequences& after) {
  port* const other = end.peer;
  const bool up =
      other != nullptr && !end.cable.pulled && !end.disabled && !other->disabled && train(end) && train(*other);
  settle(end, up, after);
  if (other != nullptr) settle(*other, up, after);
}

}  // namespace madbind::sim
