// Counts the pairs of hosts whose routes cross each link.
#include "transport/ib/traffic/loads.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <tuple>

#include "transport/ib/link_rate.hpp"

namespace madbind::inspect {
namespace {

class load_count {
public:
  load_count(const forwarding& tables, std::span<const neighborhood> job)
      : tables_{tables}, fabric_{tables.fabric()}, job_{job}, links_(tables.link_count()) {
    for (const neighborhood& sources : job) sent_.emplace_back(sources.switches.size());
    for (const neighborhood& home : job) {
      for (const neighborhood::host& destination : home.hosts) follow_all_to(destination.end, home);
    }
    for (std::size_t index = 0; index < job.size(); ++index) {
      for (std::size_t plane = 0; plane < sent_[index].size(); ++plane)
        add_to_hosts(job[index], plane, sent_[index][plane], {});
    }
  }

  struct tally {
    std::uint64_t pairs = 0;
    std::uint64_t routes = 0;
    std::uint64_t last_visit = 0;
  };

  [[nodiscard]] const tally& of(port_ref exit) const { return links_[tables_.index_of(exit)]; }
  [[nodiscard]] std::uint64_t routed_pairs() const noexcept { return routed_pairs_; }
  [[nodiscard]] std::uint64_t failed_routes() const noexcept { return failed_routes_; }
  [[nodiscard]] const std::vector<std::uint64_t>& routes_by_hops() const noexcept { return routes_by_hops_; }

private:
  void follow_all_to(port_ref destination, const neighborhood& home) {
    const std::vector<lid> lids = lids_of(fabric_.at(destination));
    if (home.switches.empty()) return count_cable_to(destination, home, lids.size());
    while (routes_.size() < lids.size()) routes_.emplace_back(tables_, fabric_.nodes.size());
    for (std::size_t path = 0; path < lids.size(); ++path) routes_[path].aim_at(lids[path]);
    for (std::size_t index = 0; index < job_.size(); ++index) {
      const neighborhood& sources = job_[index];
      const std::uint64_t senders = sources.hosts.size() - (&sources == &home ? 1 : 0);
      std::uint64_t arrivals = 0;
      ++visit_;
      for (std::size_t plane = 0; senders != 0 && plane < sources.switches.size(); ++plane) {
        tally each;
        for (routes_to& routes : std::span{routes_}.first(lids.size()))
          each.routes += follow(routes, sources.switches[plane], destination, senders) ? 1U : 0U;
        each.pairs = each.routes == 0 ? 0 : 1;
        arrivals += each.routes;
        if (&sources == &home) {
          add_to_hosts(sources, plane, each, destination);
        } else {
          sent_[index][plane].pairs += each.pairs;
          sent_[index][plane].routes += each.routes;
        }
      }
      if (arrivals == 0) continue;
      routed_pairs_ += senders;
      failed_routes_ += senders * ((sources.switches.size() * lids.size()) - arrivals);
    }
  }

  /// A pair counts once on a link, however many of its routes cross that.
  bool follow(routes_to& routes, node_index first, port_ref destination, std::uint64_t senders) {
    const forwarding::step& last = routes.end_from(first);
    if (last.fate != fate::arrives || last.entry.node != destination.node) return false;
    std::size_t hops = 2;
    for (const forwarding::step* step = &routes.step_at(first);; step = &routes.step_at(step->entry.node), ++hops) {
      tally& link = links_[tables_.index_of(step->exit)];
      link.routes += senders;
      if (std::exchange(link.last_visit, visit_) != visit_) link.pairs += senders;
      if (step->fate != fate::goes_on) break;
    }
    count_hops(hops, senders);
    return true;
  }

  /// Two adapters may be cabled to each other.
  void count_cable_to(port_ref destination, const neighborhood& home, std::size_t lids) {
    const port_ref peer = fabric_.at(destination).peer;
    if (lids == 0 || !tables_.is_active(destination) ||
        !std::ranges::binary_search(home.hosts, peer, {}, &neighborhood::host::end))
      return;
    links_[tables_.index_of(peer)] = {1, lids};
    count_hops(1, lids);
    ++routed_pairs_;
  }

  void count_hops(std::size_t hops, std::uint64_t routes) {
    if (routes_by_hops_.size() <= hops) routes_by_hops_.resize(hops + 1);
    routes_by_hops_[hops] += routes;
  }

  void add_to_hosts(const neighborhood& sources, std::size_t plane, const tally& each, port_ref except) {
    for (const neighborhood::host& source : sources.hosts) {
      if (source.end == except) continue;
      tally& link = links_[tables_.index_of(source.planes[plane])];
      link.pairs += each.pairs;
      link.routes += each.routes;
    }
  }

  const forwarding& tables_;
  const snapshot& fabric_;
  std::span<const neighborhood> job_;
  std::vector<routes_to> routes_;         ///< One for each LID of the present destination.
  std::vector<tally> links_;              ///< By link_index.
  std::vector<std::vector<tally>> sent_;  ///< By neighborhood and plane, what each host sends to other neighborhoods.
  std::vector<std::uint64_t> routes_by_hops_;
  std::uint64_t routed_pairs_ = 0;
  std::uint64_t failed_routes_ = 0;
  std::uint64_t visit_ = 0;  ///< It numbers the pairs of a destination and a neighborhood.
};

void add_links(const forwarding& tables, const load_count& counted, std::span<const double> shares, route_loads& into) {
  const snapshot& fabric = tables.fabric();
  for (link_index index = 0; index < tables.link_count(); ++index) {
    const port_ref exit = tables.port_of(index);
    if (exit.number == 0 || !tables.is_active(exit)) continue;
    const snapshot::node& near = fabric.nodes[exit.node];
    const snapshot::node& far = fabric.nodes[fabric.at(exit).peer.node];
    if (near.is_aggregation_node() || far.is_aggregation_node()) continue;
    link_load link{exit, near.is_switch() && far.is_switch(), counted.of(exit).pairs, counted.of(exit).routes};
    link.even_share = link.joins_switches ? shares[index] : static_cast<double>(link.routes);
    into.links.push_back(link);
    if (!link.joins_switches) continue;
    into.busiest_link_pairs = std::max(into.busiest_link_pairs, link.pairs);
    if (link.pairs == 0) ++into.idle_links;
  }
  std::ranges::sort(into.links, {}, [&fabric](const link_load& link) {
    return std::tuple{!link.joins_switches, -static_cast<double>(link.routes) / capacity_of(fabric, link.exit),
                      link.exit};
  });
}

}  // namespace

std::vector<port_ref> hosts_of(const snapshot& fabric) {
  std::vector<port_ref> hosts = end_ports_of(fabric);
  std::erase_if(hosts, [&fabric](port_ref end) { return !is_host(fabric.nodes[end.node]); });
  return hosts;
}

std::vector<neighborhood> neighborhoods_of(const forwarding& tables, std::span<const port_ref> hosts) {
  std::map<std::vector<node_index>, std::vector<neighborhood::host>> by_switches;
  for (const port_ref end : hosts) {
    std::vector<node_index> switches;
    std::vector<port_ref> planes;
    for (const port_ref plane : planes_of(tables.fabric(), end)) {
      if (tables.leave(plane).fate != fate::goes_on || !is_unicast(tables.fabric().at(end).lid)) continue;
      switches.push_back(tables.leave(plane).entry.node);
      planes.push_back(plane);
    }
    by_switches[switches].push_back({end, std::move(planes)});
  }
  std::vector<neighborhood> found;
  found.reserve(by_switches.size());
  for (auto& [switches, members] : by_switches) found.push_back({switches, std::move(members)});
  return found;
}

double capacity_of(const snapshot& fabric, port_ref exit) {
  const std::optional<link_rate>& near = fabric.at(exit).rate;
  const std::optional<link_rate>& far = fabric.at(fabric.at(exit).peer).rate;
  constexpr link_rate unless_known{4, link_speed::edr};
  return std::min(ib::data_gigabits(near.value_or(far.value_or(unless_known))),
                  ib::data_gigabits(far.value_or(near.value_or(unless_known))));
}

route_loads loads_of(const snapshot& fabric, std::span<const port_ref> hosts) {
  const forwarding tables{fabric};
  std::vector<port_ref> chosen = hosts_of(fabric);
  if (!hosts.empty()) {
    std::set<port_ref> wanted;
    for (const port_ref end : hosts) wanted.insert(planes_of(fabric, end).front());
    std::erase_if(chosen, [&wanted](port_ref end) { return !wanted.contains(end); });
  }
  route_loads loads{.hosts = chosen.size(),
                    .thin_leaves = thin_leaves_of(tables, chosen),
                    .stray_adapters = stray_adapters_of(fabric, chosen)};
  if (!fabric.has(aspect::routes)) return loads;

  const std::vector<neighborhood> job = neighborhoods_of(tables, chosen);
  const load_count counted{tables, job};
  add_links(tables, counted, even_shares(tables, job), loads);
  loads.pairs_without_route = (loads.hosts * loads.hosts) - loads.hosts - counted.routed_pairs();
  loads.failed_routes = counted.failed_routes();
  for (unsigned hops = 0; const std::uint64_t routes : counted.routes_by_hops()) {
    if (routes != 0) loads.routes_by_hops[hops] = routes;
    ++hops;
  }
  return loads;
}

}  // namespace madbind::inspect
