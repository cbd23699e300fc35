#include "txn/pacing/repeatable.hpp"

namespace madbind::txn {
namespace {

// A port refuses a second change to the same state, trains its link again, has its host join its groups again, and
// counts the M_Key that it has just given up as a violation.
bool only_stores_settings(const wire::smp& set) noexcept {
  const auto& info = wire::view<wire::port_info>(std::span{set.data});
  return raw(wire::port_bits::state.in(info)) == 0 && raw(wire::port_bits::physical_state.in(info)) == 0 &&
         !wire::port_bits::client_reregister.in(info) && info.m_key == set.m_key;
}

}  // namespace

bool is_repeatable(const message& smp) noexcept {
  if (smp.method() != method::set) return smp.method() == method::get;
  switch (raw(smp.attribute())) {
    case raw(smp_attribute::guid_info):
    case raw(smp_attribute::pkey_table):
    case raw(smp_attribute::sl_to_vl_table):
    case raw(smp_attribute::vl_arbitration_table):
    case raw(smp_attribute::linear_forwarding_table):
    case raw(smp_attribute::multicast_forwarding_table): return true;
    case raw(smp_attribute::port_info): return only_stores_settings(smp.headers<wire::smp>());
    // Clearing the bit again could hide a change that came in between.
    case raw(smp_attribute::switch_info):
      return !wire::switch_bits::port_state_change.in(
          wire::view<wire::switch_info>(std::span{smp.headers<wire::smp>().data}));
    default: return false;
  }
}

bool may_have_been_applied(const message& smp, const wire::smp& reply) noexcept {
  if ((reply.header.status & ~wire::direction_bit) != raw(mad_status::invalid_value) || smp.tries() < 2 ||
      smp.method() != method::set || smp.attribute() != smp_attribute::port_info) {
    return false;
  }
  wire::smp rest = smp.headers<wire::smp>();
  auto& info = wire::view<wire::port_info>(std::span<std::byte>{rest.data});
  const port_state wanted = wire::port_bits::state.in(info);
  wire::port_bits::state.set(info, port_state{});
  return wanted >= port_state::armed && only_stores_settings(rest);
}

}  // namespace madbind::txn
