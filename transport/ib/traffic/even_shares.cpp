// Spreads each route between hosts over all its shortest paths, in proportion to the rate of each path's slowest hop.
// Parallel cables make one hop, with the sum of their rates.
//
// The paths are too many to list. But a fabric has few different rates, and a path's rate is the sum of the steps from
// one of those to the next, up to its own. So for each step it is enough to count the paths that are at least so fast.
#include <algorithm>
#include <map>
#include <set>

#include "transport/ib/traffic/loads.hpp"

namespace madbind::inspect {
namespace {

class spreading {
public:
  spreading(const forwarding& tables, std::span<const neighborhood> job)
      : tables_{tables}, stations_(tables.fabric().nodes.size()) {
    const snapshot& fabric = tables.fabric();
    std::set<double> rates;
    for (node_index to = 0; to < fabric.nodes.size(); ++to) {
      std::map<node_index, double> neighbors;
      for_each_trunk_of(to,
                        [&](port_ref entry) { neighbors[fabric.at(entry).peer.node] += capacity_of(fabric, entry); });
      stations_[to].first_hop = hops_.size();
      for (const auto& [from, rate] : neighbors) {
        hops_.push_back({from, to, rate});
        rates.insert(rate);
      }
      stations_[to].last_hop = hops_.size();
    }
    for (const double rate : rates)
      levels_.push_back(
          {rate, rate - (levels_.empty() ? 0 : levels_.back().rate), std::vector<double>(stations_.size())});
    for (const neighborhood& sources : job) {
      for (const node_index first : sources.switches)
        stations_[first].senders += static_cast<double>(sources.hosts.size());
    }
    for (const neighborhood& home : job) spread_towards(home);
  }

  [[nodiscard]] std::vector<double> shares() const {
    const snapshot& fabric = tables_.fabric();
    std::vector<double> by_link(tables_.link_count());
    for (node_index to = 0; to < stations_.size(); ++to) {
      const std::span<const hop> own = std::span{hops_}.first(stations_[to].last_hop).subspan(stations_[to].first_hop);
      for_each_trunk_of(to, [&](port_ref entry) {
        const port_ref exit = fabric.at(entry).peer;
        const hop& whole = *std::ranges::lower_bound(own, exit.node, {}, &hop::from);
        by_link[tables_.index_of(exit)] = whole.load * capacity_of(fabric, exit) / whole.rate;
      });
    }
    return by_link;
  }

private:
  static constexpr std::uint32_t unreached = UINT32_MAX;

  struct hop {
    node_index from;
    node_index to;
    double rate;
    double load = 0;
  };

  struct station {
    std::size_t first_hop = 0;  ///< Those that lead here follow each other.
    std::size_t last_hop = 0;
    double senders = 0;
    /// The rest is for the present destination.
    std::uint32_t distance = unreached;
    double total_rate = 0;  ///< Of its shortest paths.
    double per_path = 0;    ///< What each of its paths carries, of the present level.
  };

  struct level {
    double rate;
    double step;                ///< From the next slower rate.
    std::vector<double> paths;  ///< By node, how many of its shortest paths are at least so fast.
  };

  void for_each_trunk_of(node_index node, const std::function<void(port_ref)>& visit) const {
    const snapshot::node& own = tables_.fabric().nodes[node];
    for (unsigned number = 1; own.is_switch() && number <= own.port_count(); ++number) {
      const port_ref end{node, static_cast<std::uint8_t>(number)};
      if (tables_.leave(end).fate == fate::goes_on) visit(end);
    }
  }

  void spread_towards(const neighborhood& home) {
    double lids = 0;
    for (const neighborhood::host& destination : home.hosts) lids += 1U << tables_.fabric().at(destination.end).lmc;
    find_shortest_paths(home.switches);
    for (level& own : levels_) count_paths(own);
    for (const level& own : levels_) {
      for (const node_index index : reached_) {
        station& source = stations_[index];
        source.per_path = source.senders * lids * own.step / source.total_rate;
      }
      for (auto next = on_paths_.rbegin(); next != on_paths_.rend(); ++next) {
        hop& link = **next;
        if (link.rate < own.rate) continue;
        link.load += stations_[link.from].per_path * own.paths[link.to];
        stations_[link.to].per_path += stations_[link.from].per_path;
      }
    }
    for (const node_index index : reached_) {
      stations_[index].distance = unreached;
      stations_[index].total_rate = 0;
    }
  }

  void find_shortest_paths(std::span<const node_index> goals) {
    reached_.clear();
    on_paths_.clear();
    for (const node_index goal : goals) {
      if (std::exchange(stations_[goal].distance, 0) == unreached) reached_.push_back(goal);
    }
    for (std::size_t next = 0; next < reached_.size(); ++next) {
      const station to = stations_[reached_[next]];
      for (hop& link : std::span{hops_}.first(to.last_hop).subspan(to.first_hop)) {
        std::uint32_t& distance = stations_[link.from].distance;
        if (distance <= to.distance) continue;
        if (std::exchange(distance, to.distance + 1) == unreached) reached_.push_back(link.from);
        on_paths_.push_back(&link);
      }
    }
  }

  void count_paths(level& own) {
    for (const node_index index : reached_) own.paths[index] = stations_[index].distance == 0 ? 1 : 0;
    for (const hop* link : on_paths_) {
      if (link->rate >= own.rate) own.paths[link->from] += own.paths[link->to];
    }
    for (const node_index index : reached_) stations_[index].total_rate += own.step * own.paths[index];
  }

  const forwarding& tables_;
  std::vector<station> stations_;  ///< By node.
  std::vector<hop> hops_;
  std::vector<level> levels_;
  std::vector<node_index> reached_;
  std::vector<hop*> on_paths_;  ///< From those nearest to the destination.
};

}  // namespace

std::vector<double> even_shares(const forwarding& tables, std::span<const neighborhood> job) {
  return spreading{tables, job}.shares();
}

}  // namespace madbind::inspect
