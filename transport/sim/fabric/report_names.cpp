#include <array>

#include <madbind/sim_report.hpp>

namespace madbind::sim {

std::string_view to_string(drop_cause cause) noexcept {
  constexpr std::array<std::string_view, raw(drop_cause::hook) + 1> names{
      "loss",       "corruption",   "silent_node",       "link_down",          "port_not_active",
      "no_route",   "routing_loop", "wrong_destination", "bad_directed_route", "wrong_partition",
      "wrong_qkey", "wrong_mkey",   "malformed",         "unclaimed",          "client_overrun",
      "congestion", "smp_overrun",  "no_lane",           "wrong_grh",          "hook"};
  return raw(cause) < names.size() ? names[raw(cause)] : "";
}

std::string_view to_string(violation_kind kind) noexcept {
  constexpr std::array<std::string_view, raw(violation_kind::extended_speed_set) + 1> names{
      "illegal_state_change", "early_activation",    "duplicate_lid", "table_overflow", "unsupported_setting",
      "unrepressed_trap",     "directed_route_dlid", "counter_value", "routing_loop",   "extended_speed_set"};
  return raw(kind) < names.size() ? names[raw(kind)] : "";
}

std::string_view to_string(port_counter counter) noexcept {
  constexpr std::array<std::string_view, raw(port_counter::xmit_wait) + 1> names{"symbol_errors",
                                                                                 "link_error_recoveries",
                                                                                 "link_downed",
                                                                                 "rcv_errors",
                                                                                 "rcv_remote_physical_errors",
                                                                                 "rcv_switch_relay_errors",
                                                                                 "xmit_discards",
                                                                                 "xmit_constraint_errors",
                                                                                 "rcv_constraint_errors",
                                                                                 "local_link_integrity_errors",
                                                                                 "excessive_buffer_overruns",
                                                                                 "vl15_dropped",
                                                                                 "xmit_data",
                                                                                 "rcv_data",
                                                                                 "xmit_packets",
                                                                                 "rcv_packets",
                                                                                 "xmit_wait"};
  return raw(counter) < names.size() ? names[raw(counter)] : "";
}

}  // namespace madbind::sim
