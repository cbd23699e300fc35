#include "transport/sim/fabric/traps.hpp"

#include <algorithm>
#include <chrono>

#include <madbind/wire/notice.hpp>

namespace madbind::sim {
namespace {

enum class notice_type : std::uint8_t { urgent = 1, security = 2, informational = 4 };

template <class Details>
wire::smp make_trap(const port& issuer, notice_type type, std::uint16_t number, const Details& details) {
  wire::smp trap{};
  trap.header.base_version = wire::base_version;
  trap.header.mgmt_class = mgmt_class::subnet;
  trap.header.class_version = 1;
  trap.header.method = method::trap;
  trap.header.attribute = raw(attribute::notice);
  auto& told = wire::view<wire::notice>(std::span<std::byte>{trap.data});
  wire::notice_bits::generic.set(told, true);
  wire::notice_bits::type.set(told, raw(type));
  told.producer = raw(issuer.node->description->type);
  told.trap_number = number;
  told.issuer_lid = issuer.info.lid;
  wire::view<Details>(std::span<std::byte>{told.details}) = details;
  return trap;
}

wire::smp bad_key_trap(const port& issuer, const packet& offender, std::uint16_t number, std::uint32_t key) {
  using details = wire::trap_details::bad_key;
  const capture::global_header grh = offender.grh.value_or(capture::global_header{});
  return make_trap(issuer, notice_type::security, number,
                   details{0,
                           raw(offender.source),
                           raw(offender.destination),
                           key,
                           std::uint32_t{offender.service_level} << 28 | raw(offender.source_qp),
                           raw(offender.destination_qp),
                           {grh.source.prefix, raw(grh.source.guid)},
                           {grh.destination.prefix, raw(grh.destination.guid)}});
}

// Real agents never give up, but a fabric whose SM has gone for good should fall idle.
constexpr unsigned most_repeats = 60;
constexpr std::uint16_t first_violation_trap = 256;

/// The port's SubnetTimeout, within reason.
duration trap_interval(const port& issuer) noexcept {
  using namespace std::chrono_literals;
  return std::clamp<duration>(duration{std::int64_t{4096} << port_bits::subnet_timeout.in(issuer.info)}, 100ms, 5s);
}

}  // namespace

wire::smp link_state_trap(const port& issuer) {
  return make_trap(issuer, notice_type::urgent, 128, wire::trap_details::link_state{issuer.info.lid});
}

wire::smp capability_trap(const port& issuer) {
  using details = wire::trap_details::capabilities;
  return make_trap(issuer, notice_type::informational, 144,
                   details{0, issuer.info.lid, 0, issuer.info.capabilities, 0, issuer.info.capabilities2});
}

wire::smp bad_mkey_trap(const port& issuer, const packet& offender) {
  using details = wire::trap_details::bad_m_key;
  const wire::smp& smp = offender.smp();
  details told{
      0, raw(offender.source), 0, smp.header.method, 0, smp.header.attribute, smp.header.modifier, smp.m_key, 0, 0, {}};
  if (smp.header.mgmt_class == mgmt_class::subnet_directed) {
    const std::size_t hops = std::min<std::size_t>(smp.header.hop_count, told.return_path.size());
    told.dr_slid = smp.dr_slid;
    told.directed_truncated_hops = static_cast<std::uint8_t>((hops < smp.header.hop_count ? 0xc0U : 0x80U) | hops);
    std::copy_n(smp.return_path.begin(), told.return_path.size(), told.return_path.begin());
  }
  return make_trap(issuer, notice_type::security, 256, told);
}

wire::smp bad_pkey_trap(const port& issuer, const packet& offender) {
  return bad_key_trap(issuer, offender, 257, raw(offender.partition));
}

wire::smp bad_qkey_trap(const port& issuer, const packet& offender) {
  return bad_key_trap(issuer, offender, 258, offender.qkey);
}

const trap_table::trap* trap_table::raise(port& issuer, const wire::smp& smp, time_point now) {
  const std::uint16_t number = wire::view<wire::notice>(std::span{smp.data}).trap_number;
  const key which = key_of(issuer, number);
  if (const auto earlier = traps_.find(which); earlier != traps_.end()) {
    if (number >= first_violation_trap && now < earlier->second.due) return nullptr;
    by_time_.erase({earlier->second.due, which});
  }
  trap& fresh =
      traps_.insert_or_assign(which, trap{&issuer, smp, most_repeats, now + trap_interval(issuer)}).first->second;
  fresh.smp.header.tid = ++last_tid_;
  by_time_.emplace(fresh.due, which);
  return &fresh;
}

// The entry stays, to hold back the next violation.
void trap_table::repress(const port& issuer, std::uint64_t tid) {
  for (auto next = traps_.lower_bound(key_of(issuer, 0)); next != traps_.end() && next->second.issuer == &issuer;
       ++next) {
    if (next->second.smp.header.tid == tid) by_time_.erase({next->second.due, next->first});
  }
}

void trap_table::forget(const node& issuer) {
  auto next = traps_.lower_bound(std::uint64_t{issuer.index} << 32);
  for (; next != traps_.end() && next->second.issuer->node == &issuer; next = traps_.erase(next)) {
    by_time_.erase({next->second.due, next->first});
  }
}

const trap_table::trap* trap_table::take_due(time_point now) {
  if (next_deadline() > now) return nullptr;
  const key which = by_time_.extract(by_time_.begin()).value().second;
  trap& again = traps_.at(which);
  again.due = now + trap_interval(*again.issuer);
  if (--again.repeats_left > 0) by_time_.emplace(again.due, which);
  return &again;
}

}  // namespace madbind::sim
