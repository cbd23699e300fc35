// Checks that the MTU and the rate that the SA gives to a path fit each of its links.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "transport/ib/audit/audit.hpp"

namespace madbind::inspect {
namespace {

// From all over the fabric, for an SA that promises more than even the best link has.
constexpr std::size_t paths_in_any_case = 16;

enum measure : std::uint8_t { packet_size, speed };
/// By measure: bytes, and Mb/s. What is not known is no limit.
using capacity = std::array<std::uint32_t, 2>;

capacity capacity_at(const snapshot& fabric, port_ref exit) {
  capacity least{UINT32_MAX, UINT32_MAX};
  for (const snapshot::port* end : {&fabric.at(exit), &fabric.at(fabric.at(exit).peer)}) {
    if (end->mtu != 0) least[packet_size] = std::min<std::uint32_t>(least[packet_size], end->mtu);
    if (end->rate) least[speed] = std::min(least[speed], static_cast<std::uint32_t>(gigabits(*end->rate) * 1000));
  }
  return least;
}

port_ref first_end(const snapshot& fabric, port_ref exit) { return std::min(exit, fabric.at(exit).peer); }

/// Chooses a path for each link that is worse than the hosts' best, on which no other link is worse still.
void cover_weak_links(const forwarding& tables, measure by, std::set<std::pair<port_ref, lid>>& chosen) {
  const snapshot& fabric = tables.fabric();
  const auto of = [&](port_ref exit) { return capacity_at(fabric, exit)[by]; };
  std::uint32_t best = 0;
  for (const port_ref source : tables.sources()) best = std::max(best, of(source));
  std::vector<bool> is_covered(tables.link_count(), true);
  bool has_weak_link = false;
  for (const cable& link : cables_of(fabric)) {
    if (of(link.one) >= best) continue;
    is_covered[tables.index_of(link.one)] = is_covered[tables.index_of(link.other)] = false;
    has_weak_link = true;
  }
  if (!has_weak_link) return;
  for_each_host_route(tables, [&](const host_route& way) {
    const auto covers = [&](const forwarding::step& link) { return !is_covered[tables.index_of(link.exit)]; };
    if (std::ranges::none_of(way.steps, covers)) return;
    const port_ref source = std::ranges::max(
        way.sources, {}, [&](port_ref from) { return from.node == way.destination.node ? 0 : of(from); });
    if (source.node == way.destination.node) return;
    std::uint32_t least = of(source);
    for (const forwarding::step& link : way.steps) least = std::min(least, of(link.exit));
    for (const forwarding::step& link : way.steps) {
      if (!covers(link) || of(link.exit) != least) continue;
      is_covered[tables.index_of(link.exit)] = is_covered[tables.index_of(link.entry)] = true;
      chosen.emplace(source, way.to);
    }
  });
}

/// The exits of a route that arrives, from the source's own on.
std::vector<port_ref> exits_of(const forwarding& tables, routes_to& routes, const snapshot::path& path) {
  forwarding::step link = tables.leave(path.from, path.to);
  routes.aim_at(path.to);
  if ((link.fate == fate::goes_on ? routes.end_from(link.entry.node) : link).fate != fate::arrives) return {};
  std::vector<port_ref> exits;
  for (; link.fate == fate::goes_on; link = routes.step_at(link.entry.node)) exits.push_back(link.exit);
  if (link.exit.number != 0) exits.push_back(link.exit);
  return exits;
}

std::uint64_t pairs_over(const forwarding& tables, const std::set<port_ref>& links) {
  const auto is_among = [&](port_ref exit) { return links.contains(first_end(tables.fabric(), exit)); };
  std::uint64_t pairs = 0;
  for_each_host_route(tables, [&](const host_route& way) {
    if (std::ranges::any_of(way.steps, is_among, &forwarding::step::exit)) {
      pairs += way.pairs();
    } else if (way.is_first_lid) {
      pairs += static_cast<std::uint64_t>(std::ranges::count_if(way.sources, is_among));
    }
  });
  return pairs;
}

}  // namespace

std::vector<std::pair<port_ref, lid>> paths_worth_asking(const forwarding& tables) {
  const std::vector<port_ref>& hosts = tables.hosts();
  if (hosts.size() < 2) return {};
  std::set<std::pair<port_ref, lid>> chosen;
  for (std::size_t step = 0; step < paths_in_any_case; ++step) {
    const std::size_t from = step * hosts.size() / paths_in_any_case;
    chosen.emplace(hosts[from], tables.fabric().at(hosts[(from + (hosts.size() / 2)) % hosts.size()]).lid);
  }
  for (const measure by : {packet_size, speed}) cover_weak_links(tables, by, chosen);
  return {chosen.begin(), chosen.end()};
}

void audit_paths(const forwarding& tables, std::vector<finding>& found) {
  const snapshot& fabric = tables.fabric();
  routes_to routes{tables, fabric.nodes.size()};
  std::array<std::set<port_ref>, 2> too_weak;
  std::array<std::string, 2> examples;
  for (const snapshot::path& path : fabric.paths) {
    for (const port_ref exit : exits_of(tables, routes, path)) {
      const capacity link = capacity_at(fabric, exit);
      if (path.mtu > link[packet_size] && too_weak[packet_size].insert(first_end(fabric, exit)).second)
        examples[packet_size] =
            fmt::format("the SA gives paths an MTU of {} over a link that carries {}", path.mtu, link[packet_size]);
      if (path.megabits > link[speed] && too_weak[speed].insert(first_end(fabric, exit)).second)
        examples[speed] = fmt::format("the SA gives paths a rate of {} Gb/s over a link that runs at {}",
                                      path.megabits / 1000.0, link[speed] / 1000.0);
    }
  }
  complaints all;
  for (const measure by : {packet_size, speed}) {
    if (too_weak.at(by).empty()) continue;
    // A sender that is too fast is held back. A packet that is too large is dropped.
    all[examples.at(by)] = {{too_weak.at(by).begin(), too_weak.at(by).end()},
                            by == speed ? 0 : pairs_over(tables, too_weak.at(by))};
  }
  all.report(fabric, found);
}

}  // namespace madbind::inspect
