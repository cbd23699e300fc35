#include "transport/ib/audit/rate_norms.hpp"

#include <algorithm>

#include "transport/ib/link_rate.hpp"

namespace madbind::inspect {
namespace {

// A fault is rare. If more than one card in this many runs at half rate, that is how they were bought.
constexpr std::size_t cards_per_fault = 20;

/// Two lanes at that speed, or four at the one below.
bool is_half_of(link_rate best, link_rate rate) noexcept {
  return rate == link_rate{2, best.speed} || (rate.lanes == 4 && raw(rate.speed) + 1 == raw(best.speed));
}

}  // namespace

bool rate_norms::census::has_half_rate_cards() const noexcept {
  return at_half_of_cards_best > (at_cards_best + cards_per_fault - 1) / cards_per_fault;
}

rate_norms::rate_norms(const snapshot& fabric) : fabric_{fabric} {
  for (const cable& link : cables_of(fabric)) {
    if (!link.rate) continue;
    ++links_;
    if (link.rate->lanes >= 4) ++wide_links_;
    census& like = kinds_[kind_of(link)];
    ++like.links;
    ++like.by_rate[{link.rate->lanes, link.rate->speed}];
    const std::optional<link_rate> ceiling = ceiling_of(link);
    if (!ceiling || !may_have_half_rate_card(link, *ceiling)) continue;
    if (link.rate == ceiling) ++like.at_cards_best;
    if (is_half_of(*ceiling, *link.rate)) ++like.at_half_of_cards_best;
  }
}

rate_norms::link_kind rate_norms::kind_of(const cable& link) const {
  const auto device_at = [this](port_ref end) {
    const snapshot::node& node = fabric_.nodes[end.node];
    // Where a file has no device IDs, the maker and series in a GUID's upper half are the next best.
    const std::uint64_t model = node.device_id != 0 ? node.device_id : raw(node.guid) >> 32 << 32;
    return device_kind{node.is_aggregation_node() ? node_type{} : node.type, model};
  };
  const device_kind one = device_at(link.one);
  const device_kind other = device_at(link.other);
  return {std::min(one, other), std::max(one, other)};
}

std::optional<link_rate> rate_norms::ceiling_of(const cable& link) const {
  const snapshot::port& near = fabric_.at(link.one);
  const snapshot::port& far = fabric_.at(link.other);
  if (!near.best_rate || !far.best_rate) return std::nullopt;
  const link_rate one = *near.best_rate;
  const link_rate other = *far.best_rate;
  link_rate best = ib::shared_rate(near.enabled_rate.value_or(one), far.enabled_rate.value_or(other));
  // A better port need not have 2x or FDR10: 2x came with HDR, and FDR10 is one vendor's.
  const auto has_2x = [](link_rate end) { return end.lanes == 2 || end.speed >= link_speed::hdr; };
  if (best.lanes == 2 && !(has_2x(one) && has_2x(other))) best.lanes = 1;
  if (best.speed == link_speed::fdr10 && one.speed != other.speed) best.speed = link_speed::qdr;
  return best;
}

// An HDR100 or NDR200 card has the device ID and the masks of its faster twin.
bool rate_norms::may_have_half_rate_card(const cable& link, link_rate ceiling) const {
  const auto is_such = [&](port_ref end) {
    return !fabric_.nodes[end.node].is_switch() && fabric_.at(end).best_rate == ceiling;
  };
  return ceiling.lanes == 4 && ceiling.speed >= link_speed::hdr && (is_such(link.one) || is_such(link.other));
}

std::optional<link_rate> rate_norms::far_better_like(const cable& link, link_rate rate) const {
  const census& like = kinds_.at(kind_of(link));
  const auto& [commonest, count] = *std::ranges::max_element(
      like.by_rate, {}, [](const auto& entry) { return std::pair{entry.second, entry.first}; });
  const link_rate usual{commonest.first, commonest.second};
  // Half the usual rate may be the generation before, or a host's split cable.
  const bool joins_switches = fabric_.nodes[link.one.node].is_switch() && fabric_.nodes[link.other.node].is_switch();
  const bool is_far_slower = 2 * gigabits(rate) < gigabits(usual) || (joins_switches && 2 * rate.lanes <= usual.lanes);
  if (2 * count > like.links && is_far_slower)
    return link_rate{std::max(usual.lanes, rate.lanes), std::max(usual.speed, rate.speed)};
  // Only a plane is built with one lane.
  const bool has_lost_lanes = rate.lanes == 1 && rate.speed < link_speed::xdr && 2 * wide_links_ > links_;
  return has_lost_lanes ? std::optional{link_rate{4, rate.speed}} : std::nullopt;
}

std::optional<link_rate> rate_norms::missed_by(const cable& link) const {
  if (!link.rate) return std::nullopt;
  const std::optional<link_rate> ceiling = ceiling_of(link);
  if (!ceiling) return far_better_like(link, *link.rate);
  if (!ib::is_slower(*link.rate, *ceiling)) return std::nullopt;
  if (!may_have_half_rate_card(link, *ceiling) || !is_half_of(*ceiling, *link.rate)) return ceiling;
  return kinds_.at(kind_of(link)).has_half_rate_cards() ? std::nullopt : ceiling;
}

bool rate_norms::excuses_half_rates() const {
  return std::ranges::any_of(kinds_, [](const auto& kind) { return kind.second.has_half_rate_cards(); });
}

}  // namespace madbind::inspect
