#include "txn/reply_rules.hpp"

#include <madbind/detail/pkeys.hpp>
#include <madbind/wire/sa.hpp>
#include <madbind/wire/smp.hpp>

namespace madbind::txn {
namespace {

bool attribute_fits(const wire::mad_header& request, const wire::mad_header& reply) noexcept {
  if (reply.attribute == request.attribute) return true;
  if (request.mgmt_class != mgmt_class::subnet_admin) return false;
  if (request.method == method::get_trace_table) return reply.attribute == raw(sa_attribute::trace_record);
  return request.attribute == raw(sa_attribute::multipath_record) && reply.attribute == raw(sa_attribute::path_record);
}

}  // namespace

bool answers(const wire::mad_header& request, const wire::mad_header& reply) noexcept {
  // Agents that refuse a method they do not know just set the R bit.
  const bool refusal = reply.status != 0 && raw(reply.method) == (raw(request.method) | wire::response_bit);
  const std::uint32_t response_flag = request.mgmt_class == mgmt_class::baseboard ? 1 : 0;
  return (reply.method == reply_method(request.mgmt_class, request.method) || refusal) &&
         attribute_fits(request, reply) && (reply.modifier | response_flag) == (request.modifier | response_flag);
}

bool is_plain_success(const wire::mad_header& request, const wire::mad_header& reply) noexcept {
  return (reply.status & ~wire::direction_bit) == 0 && answers(request, reply);
}

bool is_busy(const message& reply) noexcept { return (raw(reply.status()) & raw(mad_status::busy)) != 0; }

bool is_redirect(const message& reply) noexcept {
  return !is_smp(reply.mgmt_class()) && (raw(reply.status()) & raw(mad_status::redirect)) != 0;
}

std::optional<address> redirect_target(const message& reply, const address& asked, std::span<const pkey> pkeys) {
  const auto& target = reply.data_as<wire::class_port_info>().redirect;
  const std::optional<std::uint16_t> index = detail::pkey_index(pkeys, pkey{target.pkey.value()});
  if (target.qp == 0 || !index) return std::nullopt;

  address next{.lid = lid{target.lid.value()},
               .qp = queue_pair{target.qp.value()},
               .qkey = target.qkey,
               .pkey_index = *index,
               .service_level = static_cast<std::uint8_t>(target.traffic_class_sl_flow >> 20 & 0xfU),
               .path_bits = asked.path_bits};
  if (const gid named{target.gid.prefix, guid{target.gid.guid.value()}}; named != gid{}) {
    next.grh = asked.grh.value_or(global_route{});
    next.grh->gid = named;
    next.grh->flow_label = target.traffic_class_sl_flow & 0xfffffU;
    next.grh->traffic_class = static_cast<std::uint8_t>(target.traffic_class_sl_flow >> 24);
  }
  const bool link_has_no_lids = asked.lid == lid{0};
  if (is_unicast(next.lid) || (link_has_no_lids && next.grh)) return next;
  return std::nullopt;
}

}  // namespace madbind::txn
