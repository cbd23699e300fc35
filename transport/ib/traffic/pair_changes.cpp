// Follows each pair of hosts through two snapshots. Hosts that fare alike are taken together, or there would be
// a hundred million pairs.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <tuple>

#include "transport/ib/audit/forwarding.hpp"
#include "transport/ib/audit/naming.hpp"
#include "transport/ib/traffic/changes.hpp"
#include "transport/ib/traffic/memberships.hpp"

namespace madbind::inspect {
namespace {

/// One for each snapshot.
template <class Value>
using both_sides = std::array<Value, 2>;
constexpr std::size_t earlier = 0;
constexpr std::size_t later = 1;

/// Where a host's active planes lead. An adapter that is cabled to another stands in for a switch.
using first_nodes = both_sides<std::vector<node_index>>;

/// The hosts that send from the same switches, are reached from the same switches, and have the same P_Keys.
struct host_class {
  std::size_t origin;
  both_sides<std::vector<bool>> reached_from;  ///< By origin.
  both_sides<std::vector<pkey>> keys;          ///< Empty if they are not known.

  friend auto operator<=>(const host_class&, const host_class&) = default;
};

class pair_comparison {
public:
  explicit pair_comparison(const two_fabrics& both)
      : both_{both},
        tables_{forwarding{both.before}, forwarding{both.after}},
        has_routes_{both.before.has(aspect::routes) && both.after.has(aspect::routes)},
        has_keys_{both.before.has(aspect::partitions) && both.after.has(aspect::partitions)} {
    std::map<first_nodes, std::size_t> known;
    std::vector<std::size_t> homes;
    for (const two_fabrics::host& host : both.hosts) {
      const first_nodes starts{first_nodes_of(earlier, host.before), first_nodes_of(later, host.after)};
      const auto [place, is_new] = known.try_emplace(starts, origins_.size());
      if (is_new) origins_.push_back({starts});
      ++origins_[place->second].hosts;
      homes.push_back(place->second);
    }
    for (std::size_t index = 0; index < homes.size(); ++index)
      classes_[class_of(both.hosts[index], homes[index])].push_back(both.hosts[index].after);
  }

  void report(comparison& into) const {
    using enum comparison::change::subject;
    both_sides<contact_change> changed;  // By the side on which they can talk.
    for (const auto& [one, hosts] : classes_) {
      for (const auto& [other, peers] : classes_) {
        const bool can = can_talk_in(later, one, other);
        const std::uint64_t pairs = hosts.size() * (peers.size() - (&one == &other ? 1 : 0));
        if (pairs != 0 && can != can_talk_in(earlier, one, other))
          changed.at(can ? later : earlier).add(one, other, pairs);
      }
    }
    into.gained_pairs = changed[later].pairs;
    into.lost_pairs = changed[earlier].pairs;
    into.moved_pairs = moved_pairs_;
    if (into.gained_pairs != 0) into.changes.push_back({contact_gained, text_for(changed, later), into.gained_pairs});
    if (into.lost_pairs != 0) into.changes.push_back({contact_lost, text_for(changed, earlier), into.lost_pairs});
    const std::uint64_t pairs = (into.hosts * into.hosts) - into.hosts;
    if (moved_pairs_ == 0) return;
    const std::uint64_t percent = 100 * moved_pairs_ / pairs;
    into.changes.push_back({routes,
                            fmt::format("{} of {} pairs take another route ({}%)", moved_pairs_, pairs,
                                        percent == 0 ? "under 1" : std::to_string(percent)),
                            moved_pairs_});
  }

private:
  struct origin {
    first_nodes starts;
    std::uint64_t hosts = 0;
  };

  struct contact_change {
    std::uint64_t pairs = 0;
    std::map<const host_class*, std::vector<const host_class*>> peers;

    void add(const host_class& one, const host_class& other, std::uint64_t more) {
      pairs += more;
      peers[&one].push_back(&other);
    }
  };

  enum class arrival : std::uint8_t { fails, arrives, unknown };

  [[nodiscard]] std::vector<node_index> first_nodes_of(std::size_t side, port_ref host) const {
    const forwarding& tables = tables_.at(side);
    std::vector<node_index> found;
    for (const port_ref plane : planes_of(tables.fabric(), host)) {
      if (has_routes_ && tables.is_active(plane)) found.push_back(tables.leave(plane).entry.node);
    }
    return found;
  }

  host_class class_of(const two_fabrics::host& host, std::size_t home) {
    host_class made{home, {}, {}};
    if (has_keys_ && !both_.before.at(host.before).pkeys.empty() && !both_.after.at(host.after).pkeys.empty()) {
      made.keys = {usable_keys_of(both_.before, host.before), usable_keys_of(both_.after, host.after)};
      for (std::vector<pkey>& keys : made.keys) keys.resize(std::max<std::size_t>(keys.size(), 1));
    }
    made.reached_from.fill(std::vector<bool>(origins_.size(), !has_routes_));
    if (has_routes_) follow_routes_to(host, made);
    return made;
  }

  /// Contact goes by the first LID, which is the one that most programs use. A pair has moved if any route has.
  void follow_routes_to(const two_fabrics::host& host, host_class& into) {
    const both_sides<std::vector<lid>> lids{lids_of(both_.before.at(host.before)), lids_of(both_.after.at(host.after))};
    std::vector<bool> has_moved(origins_.size());
    for (std::size_t path = 0; path < std::max<std::size_t>(std::min(lids[earlier].size(), lids[later].size()), 1);
         ++path) {
      for (const std::size_t side : {earlier, later})
        routes_.at(side).aim_at(lids.at(side).empty() ? lid{} : lids.at(side)[path]);
      for (std::size_t index = 0; index < origins_.size(); ++index) {
        const first_nodes& starts = origins_[index].starts;
        const arrival was = arrival_from(earlier, starts[earlier], host.before);
        const arrival is = arrival_from(later, starts[later], host.after);
        if (was == arrival::arrives && is == arrival::arrives && !are_same_routes(starts)) has_moved[index] = true;
        if (path != 0) continue;
        // A route that is not known is taken to be as in the other snapshot.
        into.reached_from[earlier][index] = (was == arrival::unknown ? is : was) != arrival::fails;
        into.reached_from[later][index] = (is == arrival::unknown ? was : is) != arrival::fails;
      }
    }
    for (std::size_t index = 0; index < origins_.size(); ++index) {
      if (has_moved[index]) moved_pairs_ += origins_[index].hosts - (index == into.origin ? 1 : 0);
    }
  }

  /// Any one plane will do.
  arrival arrival_from(std::size_t side, std::span<const node_index> starts, port_ref destination) {
    arrival best = arrival::fails;
    for (const node_index first : starts) {
      if (first == destination.node) return arrival::arrives;
      const forwarding::step& last = routes_.at(side).end_from(first);
      if (last.fate == fate::arrives && last.entry.node == destination.node) return arrival::arrives;
      if (last.fate == fate::unknown) best = arrival::unknown;
    }
    return best;
  }

  bool are_same_routes(const first_nodes& starts) {
    return std::ranges::equal(starts[earlier], starts[later], [this](node_index was, node_index is) {
      if (routes_[earlier].end_from(was).fate != fate::arrives || routes_[later].end_from(is).fate != fate::arrives)
        return both_.counterparts[was] == is;
      for (;;) {
        const forwarding::step& old_step = routes_[earlier].step_at(was);
        const forwarding::step& new_step = routes_[later].step_at(is);
        if (both_.in_after(old_step.exit) != new_step.exit || old_step.fate != new_step.fate) return false;
        if (new_step.fate != fate::goes_on) return true;
        was = old_step.entry.node;
        is = new_step.entry.node;
      }
    });
  }

  static bool are_routed(std::size_t side, const host_class& one, const host_class& other) {
    return other.reached_from.at(side)[one.origin] && one.reached_from.at(side)[other.origin];
  }

  static bool can_talk_in(std::size_t side, const host_class& one, const host_class& other) {
    const std::vector<pkey>& theirs = other.keys.at(side);
    return are_routed(side, one, other) && (theirs.empty() || may_talk(one.keys.at(side), theirs));
  }

  /// The example is the hosts that have most such peers, with all hosts that have the very same.
  [[nodiscard]] std::string text_for(const both_sides<contact_change>& changed, std::size_t side) const {
    const auto hosts_in = [this](std::span<const host_class* const> some) {
      std::vector<port_ref> ports;
      for (const host_class* next : some)
        ports.insert(ports.end(), classes_.at(*next).begin(), classes_.at(*next).end());
      return ports;
    };
    const contact_change& all = changed.at(side);
    const auto& [one, others] = *std::ranges::max_element(all.peers, {}, [this](const auto& entry) {
      return std::pair{entry.second.size(), ~classes_.at(*entry.first).front().node};
    });
    std::vector<const host_class*> alike;
    for (const auto& [next, peers] : all.peers) {
      if (peers == others) alike.push_back(next);
    }
    const host_class& other = *others.front();
    std::string why = side == later ? "they have routes" : "a route fails";
    if (are_routed(1 - side, *one, other)) {
      const auto key =
          std::ranges::find_if(one->keys.at(side), [&](pkey own) { return accepts(other.keys.at(side), own); });
      why = fmt::format("they {} {}", side == later ? "now share" : "no longer talk in", pkey_text(base_of(*key)));
    }
    return fmt::format("{} {}, such as {} with {}: {}", counted(all.pairs, "pair"),
                       side == later ? "can talk that could not" : "can no longer talk",
                       both_.names_after.list_of(hosts_in(alike), 32), both_.names_after.list_of(hosts_in(others), 32),
                       why);
  }

  const two_fabrics& both_;
  both_sides<forwarding> tables_;
  both_sides<routes_to> routes_{routes_to{tables_[earlier], both_.before.nodes.size()},
                                routes_to{tables_[later], both_.after.nodes.size()}};
  bool has_routes_;
  bool has_keys_;
  std::vector<origin> origins_;
  std::map<host_class, std::vector<port_ref>> classes_;  ///< With its hosts in the later snapshot.
  std::uint64_t moved_pairs_ = 0;
};

}  // namespace

void compare_pairs(const two_fabrics& both, comparison& into) { pair_comparison{both}.report(into); }

}  // namespace madbind::inspect
