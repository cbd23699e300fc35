#include "transport/ib/audit/credit_loops.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "transport/ib/audit/audit.hpp"
#include "transport/ib/audit/naming.hpp"
#include "transport/ib/audit/wait_graph.hpp"

namespace madbind::inspect {
namespace {

constexpr unsigned levels = 16;
constexpr std::uint8_t dropping_lane = 15;

/// Calls `visit` with each LID of a host and its port, once `routes` is aimed at it.
template <class Visit>
void for_each_destination(const forwarding& tables, routes_to& routes, Visit visit) {
  const std::vector<port_ref> owners = owners_of_lids(tables.fabric());
  for (const port_ref host : tables.hosts()) {
    for (const lid to : lids_of(tables.fabric().at(host))) {
      routes.aim_at(to);
      if (owners[raw(to)] == host) visit(to, host);
    }
  }
}

/// A port without a table has one lane.
std::uint8_t lane_at(const snapshot::port& exit, std::uint8_t in_port, unsigned level) {
  const std::uint8_t lane = exit.lanes.empty() ? 0 : exit.lanes.at(exit.lanes.size() == 1 ? 0 : in_port)[level];
  return lane < (exit.data_lanes == 0 ? dropping_lane : exit.data_lanes) ? lane : dropping_lane;
}

bool has_levels(const snapshot& fabric) {
  return any_port(fabric, [](const snapshot::port& end) { return !end.service_levels.empty(); });
}

/// A channel is one lane of one link.
class lane_audit {
public:
  /// With `counts_pairs` it follows each route to its end, though most join one that it has seen.
  lane_audit(const forwarding& tables, bool counts_pairs)
      : tables_{tables},
        fabric_{tables.fabric()},
        routes_{tables, tables.fabric().nodes.size()},
        passed_(fabric_.nodes.size()),
        counts_pairs_{counts_pairs} {
    for_each_destination(tables, routes_, [&](lid to, port_ref owner) {
      for (const port_ref from : tables.sources()) {
        const forwarding::step& first = tables.leave(from);
        if (fabric_.at(from).owns(to) || first.fate != fate::goes_on ||
            routes_.end_from(first.entry.node).fate != fate::arrives)
          continue;
        for (unsigned used = levels_of(from, owner, to); used != 0; used &= used - 1)
          follow(first, to, static_cast<unsigned>(std::countr_zero(used)), to == fabric_.at(owner).lid);
      }
    });
  }

  [[nodiscard]] bool has_drops() const noexcept { return !drops_.empty(); }

  void report(std::vector<finding>& found) const {
    for (const auto& [place, dropped] : drops_) {
      const std::vector<lid>& lids = dropped.lids;
      found.push_back({finding_kind::unreachable,
                       fmt::format("{} has no working virtual lane for SL {}, which breaks routes to {}",
                                   fabric_.name_of(place.first), place.second, listed(lids)),
                       {place.first},
                       {},
                       lids});
      found.back().host_pairs = dropped.host_pairs;
    }
    for (const std::vector<std::uint32_t>& cycle : waits_.cycles()) {
      finding& loop = found.emplace_back(
          finding{finding_kind::credit_loop, "each of these waits for the next, and the last for the first: "});
      for (const std::uint32_t channel : cycle) {
        loop.ports.push_back(tables_.port_of(channel / levels));
        loop.lanes.push_back(static_cast<std::uint8_t>(channel % levels));
        loop.text += fmt::format("{}{} VL {}", channel == cycle.front() ? "" : ", ", fabric_.name_of(loop.ports.back()),
                                 loop.lanes.back());
      }
      if (guessed_) loop.text += "; SL 0 is assumed for paths whose SL no SA has given";
    }
  }

private:
  /// The lanes on which a destination's packets of each level have left a switch.
  struct passage {
    lid to{};
    std::array<std::uint16_t, levels> lanes{};
  };

  struct drop {
    std::vector<lid> lids;
    std::uint64_t host_pairs = 0;
  };

  unsigned levels_of(port_ref from, port_ref owner, lid to) {
    const std::vector<std::uint16_t>& known = fabric_.at(from).service_levels;
    if (raw(to) < known.size() && known[raw(to)] != 0) return known[raw(to)];
    if (!may_talk(fabric_.at(from), fabric_.at(owner))) return 0;
    guessed_ = true;
    return 1;
  }

  void follow(forwarding::step link, lid to, unsigned level, bool is_first_lid) {
    std::uint8_t lane = lane_at(fabric_.at(link.exit), 0, level);
    for (bool is_first = true; lane != dropping_lane && link.fate == fate::goes_on; is_first = false) {
      const forwarding::step& next = routes_.step_at(link.entry.node);
      const std::uint8_t next_lane = lane_at(fabric_.at(next.exit), link.entry.number, level);
      if (!is_first && next.fate == fate::goes_on && next_lane != dropping_lane)
        waits_.add((tables_.index_of(link.exit) * levels) + lane, (tables_.index_of(next.exit) * levels) + next_lane);
      passage& here = passed_[link.entry.node];
      if (here.to != to) here = {to};
      // The rest of the way may be that of an earlier source.
      if (!counts_pairs_ && (here.lanes[level] >> next_lane & 1) != 0) return;
      here.lanes[level] |= static_cast<std::uint16_t>(1U << next_lane);
      link = next;
      lane = next_lane;
    }
    if (lane != dropping_lane) return;
    drop& same = drops_[{link.exit, level}];
    if (same.lids.empty() || same.lids.back() != to) same.lids.push_back(to);
    if (is_first_lid) ++same.host_pairs;
  }

  const forwarding& tables_;
  const snapshot& fabric_;
  routes_to routes_;
  std::vector<passage> passed_;  ///< By node.
  wait_graph waits_;
  std::map<std::pair<port_ref, unsigned>, drop> drops_;
  bool counts_pairs_;
  bool guessed_ = false;
};

}  // namespace

bool drops_a_level(const snapshot& fabric, unsigned below) {
  return any_port(fabric, [below](const snapshot::port& exit) {
    for (std::size_t in_port = 0; in_port < exit.lanes.size(); ++in_port) {
      for (unsigned level = 0; level < below; ++level) {
        if (lane_at(exit, static_cast<std::uint8_t>(in_port), level) == dropping_lane) return true;
      }
    }
    return false;
  });
}

bool links_wait_in_a_cycle(const forwarding& tables) {
  std::vector<node_index> leaves;
  for (const port_ref host : tables.sources()) {
    if (tables.leave(host).fate == fate::goes_on) leaves.push_back(tables.leave(host).entry.node);
  }
  std::ranges::sort(leaves);
  leaves.erase(std::ranges::unique(leaves).begin(), leaves.end());

  routes_to routes{tables, tables.fabric().nodes.size()};
  wait_graph waits;
  std::vector<lid> passed(tables.fabric().nodes.size());
  for_each_destination(tables, routes, [&](lid to, port_ref /*owner*/) {
    for (node_index at : leaves) {
      if (routes.end_from(at).fate != fate::arrives) continue;
      while (std::exchange(passed[at], to) != to && routes.step_at(at).fate == fate::goes_on) {
        const forwarding::step& link = routes.step_at(at);
        at = link.entry.node;
        const forwarding::step& next = routes.step_at(at);
        if (next.fate == fate::goes_on) waits.add(tables.index_of(link.exit), tables.index_of(next.exit));
      }
    }
  });
  return !waits.cycles().empty();
}

void audit_lanes(const forwarding& tables, std::vector<finding>& found) {
  if (!tables.fabric().has(aspect::routes)) return;
  if (!has_levels(tables.fabric()) && !drops_a_level(tables.fabric(), 1) && !links_wait_in_a_cycle(tables)) return;
  const lane_audit quick{tables, false};
  quick.has_drops() ? lane_audit{tables, true}.report(found) : quick.report(found);
}

}  // namespace madbind::inspect
