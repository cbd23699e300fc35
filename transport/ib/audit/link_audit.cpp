// The checks of each link by itself: its state, its settings and its rate.
#include <fmt/core.h>

#include <algorithm>

#include <madbind/text.hpp>

#include "transport/ib/audit/audit.hpp"
#include "transport/ib/audit/naming.hpp"
#include "transport/ib/audit/rate_norms.hpp"

namespace madbind::inspect {
namespace {

/// Those that have no other plane to send by.
std::uint64_t hosts_behind(const forwarding& tables, const cable& link) {
  const auto is_cut_off = [&tables](port_ref end) {
    return is_host(tables.fabric().nodes[end.node]) &&
           std::ranges::none_of(planes_of(tables.fabric(), end), [&](port_ref own) { return tables.is_active(own); });
  };
  return (is_cut_off(link.one) ? 1U : 0U) + (is_cut_off(link.other) ? 1U : 0U);
}

void audit_states(const forwarding& tables, const std::vector<cable>& cables, std::vector<finding>& found) {
  const snapshot& fabric = tables.fabric();
  std::vector<finding> inactive;
  for (const cable& link : cables) {
    if (tables.leave(link.one).fate != fate::link_inactive) continue;
    inactive.push_back(
        {finding_kind::inactive_link,
         fmt::format("the link from {} to {} is {} at one end and {} at the other", fabric.name_of(link.one),
                     fabric.name_of(link.other), detail::text_of(fabric.at(link.one).state),
                     detail::text_of(fabric.at(link.other).state)),
         {link.one, link.other}});
    inactive.back().host_pairs = tables.pairs_with(hosts_behind(tables, link));
  }
  if (inactive.size() > 1 && inactive.size() == cables.size()) {
    finding& all = found.emplace_back(
        finding{finding_kind::inactive_link,
                fmt::format("none of the {} links is active; is a subnet manager running?", cables.size())});
    all.host_pairs = tables.pairs_with(UINT64_MAX);
    for (const cable& link : cables) all.ports.insert(all.ports.end(), {link.one, link.other});
    return;
  }
  found.insert(found.end(), inactive.begin(), inactive.end());
  for (node_index index = 0; index < fabric.nodes.size(); ++index) {
    const port_state own = fabric.at({index, 0}).state;
    if (!fabric.nodes[index].enhanced_port0 || own == port_state{} || own == port_state::active) continue;
    found.push_back({finding_kind::inactive_link,
                     fmt::format("{} is {}", fabric.name_of({index, 0}), detail::text_of(own)),
                     {{index, 0}}});
  }
}

void audit_settings(const forwarding& tables, const std::vector<cable>& cables, std::vector<finding>& found) {
  const auto differ = [](unsigned near, unsigned far) { return near != 0 && far != 0 && near != far; };
  complaints all;
  for (const cable& link : cables) {
    if (!tables.is_active(link.one)) continue;
    const snapshot::port& one = tables.fabric().at(link.one);
    const snapshot::port& other = tables.fabric().at(link.other);
    if (differ(one.mtu, other.mtu)) all["the other end of the link has another MTU"].ports.push_back(link.one);
    if (differ(one.data_lanes, other.data_lanes))
      all["the other end of the link has another number of virtual lanes"].ports.push_back(link.one);
  }
  all.report(tables.fabric(), found);
}

}  // namespace

void audit_links(const forwarding& tables, std::vector<finding>& found) {
  const std::vector<cable> cables = cables_of(tables.fabric());
  audit_states(tables, cables, found);
  audit_settings(tables, cables, found);
}

std::vector<slow_link> slow_links_of(const snapshot& fabric) {
  const rate_norms norms{fabric};
  std::vector<slow_link> found;
  for (const cable& link : cables_of(fabric)) {
    const std::optional<link_rate> best = norms.missed_by(link);
    if (best && link.rate) found.push_back({link.one, link.other, *link.rate, *best});
  }
  return found;
}

void audit_rates(const snapshot& fabric, std::vector<finding>& found) {
  for (const slow_link& link : slow_links_of(fabric)) {
    const bool is_by_support = fabric.at(link.one).best_rate && fabric.at(link.other).best_rate;
    found.push_back(
        {finding_kind::slow_link,
         fmt::format("the link from {} to {} runs at {}, and {} {}", fabric.name_of(link.one),
                     fabric.name_of(link.other), to_string(link.rate),
                     is_by_support ? "both ends support" : "its like would run at", to_string(link.due_rate)),
         {link.one, link.other}});
  }
}

}  // namespace madbind::inspect
