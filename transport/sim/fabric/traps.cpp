#include "transport/sim/fabric/traps.hpp"

#include <algorithm>
#include <chrono>

#include <madbind/wire/notice.hpp>

namespace madbind::sim {
namespace {

enum class notice_type : std::uint8_t { urgent = 1, security = 2, informational = 4 };

struct new_system_image {
  wire::be16 reserved;
  wire::be16 lid;
  wire::be16 reserved2;
  wire::be64 guid;
};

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
  told.producer = raw(issuer.node->type);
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

const wire::notice& notice_in(const wire::smp& trap) noexcept { return wire::view<wire::notice>(std::span{trap.data}); }
std::uint16_t number_of(const wire::smp& trap) noexcept { return notice_in(trap).trap_number; }

// Once or twice may be an SM that is busy.
void note_if_ignored(const trap_table::trap& sent, violation_log& log) {
  if (sent.ignored + sent.refused < 3) return;
  log.note(violation_kind::unrepressed_trap, "trap {} of {} has reached the SM {} times, and is not repressed{}",
           number_of(sent.smp), sent.issuer->name(), sent.ignored + sent.refused,
           sent.refused == 0 ? "" : " with the right M_Key");
}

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

wire::smp description_trap(const port& issuer) {
  using details = wire::trap_details::capabilities;
  constexpr std::uint16_t has_other_changes = 1;
  constexpr std::uint16_t description_changed = 1;
  return make_trap(issuer, notice_type::informational, 144,
                   details{0, issuer.info.lid, has_other_changes, issuer.info.capabilities, description_changed,
                           issuer.info.capabilities2});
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

wire::smp switch_pkey_trap(const port& gate, const packet& offender) {
  using details = wire::trap_details::bad_key_at_switch;
  constexpr std::uint16_t all_but_gids = 0xfc00;
  constexpr std::uint16_t gids = 0x0300;
  const port& issuer = gate.node->ports[0];
  const capture::global_header grh = offender.grh.value_or(capture::global_header{});
  return make_trap(issuer, notice_type::security, 259,
                   details{offender.grh ? std::uint16_t{all_but_gids | gids} : all_but_gids,
                           raw(offender.source),
                           raw(offender.destination),
                           raw(offender.partition),
                           std::uint32_t{offender.service_level} << 28 | raw(offender.source_qp),
                           raw(offender.destination_qp),
                           {grh.source.prefix, raw(grh.source.guid)},
                           {grh.destination.prefix, raw(grh.destination.guid)},
                           issuer.info.lid,
                           gate.number});
}

result<wire::smp> trap_numbered(const port& issuer, std::uint64_t number, std::uint8_t subject,
                                std::span<const std::byte> details) {
  if (!details.empty()) {
    result<wire::smp> made = trap_numbered(issuer, number, subject);
    if (!made) return made;
    auto& room = wire::view<wire::notice>(std::span<std::byte>{made->data}).details;
    if (details.size() > room.size()) {
      return error{errc::invalid_argument,
                   fmt::format("a trap has {} bytes of details, and those are {}", room.size(), details.size())};
    }
    std::fill(std::ranges::copy(details, room.begin()).out, room.end(), std::byte{0});
    return made;
  }
  if ((number == 128 || number == 131 || number == 259) && !issuer.node->is_switch())
    return error{errc::invalid_argument, fmt::format("only a switch raises trap {}", number)};
  const packet offender{.source = issuer.lid(), .destination = issuer.lid()};
  switch (number) {
    case 128: return link_state_trap(issuer);
    case 129:
    case 130:
    case 131:
      return make_trap(issuer, notice_type::urgent, static_cast<std::uint16_t>(number),
                       wire::trap_details::port{0, issuer.info.lid, subject});
    case 144: return capability_trap(issuer);
    case 145:
      return make_trap(issuer, notice_type::informational, 145,
                       new_system_image{0, issuer.info.lid, 0, raw(issuer.node->system_guid)});
    case 256: return bad_mkey_trap(issuer, offender);
    case 257: return bad_pkey_trap(issuer, offender);
    case 258: return bad_qkey_trap(issuer, offender);
    case 259: return switch_pkey_trap(issuer.node->ports[subject], offender);
    default: break;
  }
  return error{errc::invalid_argument,
               fmt::format("a device raises the traps 128 to 131, 144, 145 and 256 to 259, not {}", number)};
}

const trap_table::trap* trap_table::raise(port& issuer, const wire::smp& smp, time_point now, violation_log& log) {
  const std::uint16_t number = number_of(smp);
  const auto earlier = traps_.find(key_of(issuer, number));
  if (earlier != traps_.end() && number >= first_violation_trap && now < earlier->second.due) return nullptr;
  return &replace(issuer, smp, now, log);
}

const trap_table::trap& trap_table::replace(port& issuer, const wire::smp& smp, time_point now, violation_log& log) {
  const key which = key_of(issuer, number_of(smp));
  if (const auto earlier = traps_.find(which); earlier != traps_.end()) {
    by_time_.erase({earlier->second.due, which});
    by_tid_.erase(earlier->second.smp.header.tid);
    note_if_ignored(earlier->second, log);
  }
  trap& fresh =
      traps_.insert_or_assign(which, trap{&issuer, smp, most_repeats, now + trap_interval(issuer)}).first->second;
  fresh.smp.header.tid = ++last_tid_;
  by_time_.emplace(fresh.due, which);
  by_tid_.emplace(last_tid_, which);
  return fresh;
}

// The entry stays, to hold back the next violation.
void trap_table::repress(const port& issuer, std::uint64_t tid) {
  trap* const found = with_tid(tid);
  if (found == nullptr || found->issuer != &issuer) return;
  by_time_.erase({found->due, by_tid_.extract(tid).mapped()});
  found->ignored = found->refused = 0;
}

trap_table::trap* trap_table::with_tid(std::uint64_t tid) noexcept {
  const auto found = by_tid_.find(tid);
  return found == by_tid_.end() ? nullptr : &traps_.find(found->second)->second;
}

void trap_table::reached_sm(std::uint64_t tid) noexcept {
  if (trap* const found = with_tid(tid)) ++found->ignored;
}

void trap_table::repress_was_sent(const packet& repress) noexcept {
  trap* const found = with_tid(repress.mad.header.tid);
  // The issuer may have been given another LID since.
  if (found != nullptr && (found->issuer->owns(repress.destination) || repress.destination == permissive_lid ||
                           raw(repress.destination) == notice_in(found->smp).issuer_lid)) {
    found->ignored = 0;
  }
}

void trap_table::repress_was_refused(std::uint64_t tid) noexcept {
  if (trap* const found = with_tid(tid)) ++found->refused;
}

void trap_table::report(violation_log& log) const {
  for (const auto& [which, sent] : traps_) note_if_ignored(sent, log);
}

void trap_table::forget(const node& issuer, violation_log& log) {
  auto next = traps_.lower_bound(std::uint64_t{issuer.index} << 32);
  for (; next != traps_.end() && next->second.issuer->node == &issuer; next = traps_.erase(next)) {
    by_time_.erase({next->second.due, next->first});
    by_tid_.erase(next->second.smp.header.tid);
    note_if_ignored(next->second, log);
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
