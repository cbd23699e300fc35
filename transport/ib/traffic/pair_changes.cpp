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

/// By origin, whether its routes get to a host.
using reach = both_sides<std::vector<bool>>;

/// The hosts that reach the same hosts, are reached by the same, and have the same P_Keys.
struct host_class {
  std::size_t origin;                  ///< The first of those whose routes fare as theirs do.
  std::size_t reached_from;            ///< The index of their reach.
  both_sides<std::vector<pkey>> keys;  ///< Empty if they are not known.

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
    sort_into_classes(homes);
  }

  void report(comparison& into) const {
    using enum comparison::change::subject;
    into.gained_pairs = report_contact(later, into);
    into.lost_pairs = report_contact(earlier, into);
    into.moved_pairs = moved_pairs_;
    if (has_routes_ && moved_pairs_ == 0 && !has_other_fates_) into.unchanged.emplace_back("routes");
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

  using class_entry = std::pair<const host_class, std::vector<port_ref>>;

  enum class arrival : std::uint8_t { fails, arrives, unknown };

  [[nodiscard]] std::vector<node_index> first_nodes_of(std::size_t side, port_ref host) const {
    const forwarding& tables = tables_.at(side);
    std::vector<node_index> found;
    for (const port_ref plane : planes_of(tables.fabric(), host)) {
      if (has_routes_ && tables.is_active(plane)) found.push_back(tables.leave(plane).entry.node);
    }
    return found;
  }

  void sort_into_classes(std::span<const std::size_t> homes) {
    std::map<reach, std::size_t> known;
    std::vector<std::size_t> reach_of_host;
    for (std::size_t index = 0; index < homes.size(); ++index) {
      const auto [place, is_new] =
          known.try_emplace(follow_routes_to(both_.hosts[index], homes[index]), reaches_.size());
      if (is_new) reaches_.push_back(place->first);
      reach_of_host.push_back(place->second);
    }
    std::map<std::vector<bool>, std::size_t> by_fates;
    std::vector<std::size_t> first_alike;
    for (std::size_t index = 0; index < origins_.size(); ++index) {
      std::vector<bool> fates;
      for (const reach& next : reaches_) fates.insert(fates.end(), {next[earlier][index], next[later][index]});
      first_alike.push_back(by_fates.try_emplace(std::move(fates), index).first->second);
    }
    for (std::size_t index = 0; index < homes.size(); ++index) {
      const two_fabrics::host& host = both_.hosts[index];
      classes_[{first_alike[homes[index]], reach_of_host[index], keys_of(host)}].push_back(host.after);
    }
  }

  /// A table with no usable entry has one of zero, since an empty one is not known.
  [[nodiscard]] both_sides<std::vector<pkey>> keys_of(const two_fabrics::host& host) const {
    if (!has_keys_ || both_.before.at(host.before).pkeys.empty() || both_.after.at(host.after).pkeys.empty()) return {};
    both_sides<std::vector<pkey>> keys{usable_keys_of(both_.before, host.before),
                                       usable_keys_of(both_.after, host.after)};
    for (std::vector<pkey>& own : keys) own.resize(std::max<std::size_t>(own.size(), 1));
    return keys;
  }

  /// Contact goes by the first LID, which is the one that most programs use. A pair has moved if any route has.
  reach follow_routes_to(const two_fabrics::host& host, std::size_t home) {
    reach found;
    found.fill(std::vector<bool>(origins_.size(), true));
    if (!has_routes_) return found;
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
        has_other_fates_ = has_other_fates_ || was != is;
        if (path != 0) continue;
        // A route that is not known is taken to be as in the other snapshot.
        found[earlier][index] = (was == arrival::unknown ? is : was) != arrival::fails;
        found[later][index] = (is == arrival::unknown ? was : is) != arrival::fails;
      }
    }
    for (std::size_t index = 0; index < origins_.size(); ++index) {
      if (has_moved[index]) moved_pairs_ += origins_[index].hosts - (index == home ? 1 : 0);
    }
    return found;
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

  [[nodiscard]] bool are_routed(std::size_t side, const host_class& one, const host_class& other) const {
    return reaches_[other.reached_from].at(side)[one.origin] && reaches_[one.reached_from].at(side)[other.origin];
  }

  [[nodiscard]] bool can_talk_in(std::size_t side, const host_class& one, const host_class& other) const {
    const std::vector<pkey>& theirs = other.keys.at(side);
    return are_routed(side, one, other) && (theirs.empty() || may_talk(one.keys.at(side), theirs));
  }

  /// Those to which the class can talk on that side alone.
  [[nodiscard]] std::vector<const class_entry*> peers_only_in(std::size_t side, const class_entry& one) const {
    std::vector<const class_entry*> peers;
    for (const class_entry& other : classes_) {
      if ((&one != &other || one.second.size() > 1) && can_talk_in(side, one.first, other.first) &&
          !can_talk_in(1 - side, one.first, other.first))
        peers.push_back(&other);
    }
    return peers;
  }

  /// Returns the pairs that can talk on that side alone. The example is the hosts that have most such peers.
  std::uint64_t report_contact(std::size_t side, comparison& into) const {
    std::uint64_t pairs = 0;
    std::uint64_t most = 0;
    std::vector<const class_entry*> example;
    std::vector<const class_entry*> its_peers;
    for (const class_entry& one : classes_) {
      std::vector<const class_entry*> peers = peers_only_in(side, one);
      std::uint64_t hosts = 0;
      for (const class_entry* other : peers) hosts += other->second.size();
      pairs += one.second.size() * (hosts - static_cast<std::uint64_t>(std::ranges::count(peers, &one)));
      if (hosts > most) {
        most = hosts;
        example = {&one};
        its_peers = std::move(peers);
      } else if (peers == its_peers) {
        example.push_back(&one);
      }
    }
    if (pairs == 0) return 0;
    using enum comparison::change::subject;
    into.changes.push_back(
        {side == later ? contact_gained : contact_lost,
         fmt::format("{} {}, such as {} with {}: {}", counted(pairs, "pair"),
                     side == later ? "can talk that could not" : "can no longer talk", list_of(example),
                     list_of(its_peers), cause_for(side, example[0]->first, its_peers[0]->first)),
         pairs});
    return pairs;
  }

  [[nodiscard]] std::string list_of(std::span<const class_entry* const> some) const {
    std::vector<port_ref> ports;
    for (const class_entry* next : some) ports.insert(ports.end(), next->second.begin(), next->second.end());
    return both_.names_after.list_of(ports, 32);
  }

  [[nodiscard]] std::string cause_for(std::size_t side, const host_class& one, const host_class& other) const {
    if (!are_routed(1 - side, one, other)) return side == later ? "they have routes" : "a route fails";
    const auto key =
        std::ranges::find_if(one.keys.at(side), [&](pkey own) { return accepts(other.keys.at(side), own); });
    return fmt::format("they {} {}", side == later ? "now share" : "no longer talk in", pkey_text(base_of(*key)));
  }

  const two_fabrics& both_;
  both_sides<forwarding> tables_;
  both_sides<routes_to> routes_{routes_to{tables_[earlier], both_.before.nodes.size()},
                                routes_to{tables_[later], both_.after.nodes.size()}};
  bool has_routes_;
  bool has_keys_;
  bool has_other_fates_ = false;  ///< Some route arrives in one snapshot alone.
  std::vector<origin> origins_;
  std::vector<reach> reaches_;
  std::map<host_class, std::vector<port_ref>> classes_;  ///< With its hosts in the later snapshot.
  std::uint64_t moved_pairs_ = 0;
};

}  // namespace

void compare_pairs(const two_fabrics& both, comparison& into) { pair_comparison{both}.report(into); }

}  // namespace madbind::inspect
