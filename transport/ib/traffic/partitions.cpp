// The partitions of a fabric, the groups of hosts that they make, and where they differ from a plan.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include <madbind/text.hpp>

#include "transport/base/text.hpp"
#include "transport/ib/audit/forwarding.hpp"
#include "transport/ib/traffic/loads.hpp"
#include "transport/ib/traffic/memberships.hpp"

namespace madbind::inspect {
namespace {

/// Port 0 of NVIDIA's switches holds no more, and OpenSM then leaves the rest out.
constexpr std::size_t keys_of_a_switch = 8;

std::vector<partitioning::group> groups_of(const snapshot& fabric) {
  std::vector<partitioning::group> groups;
  std::map<std::vector<pkey>, std::size_t> by_keys;
  for (const port_ref host : hosts_of(fabric)) {
    if (fabric.at(host).pkeys.empty()) continue;
    const auto [known, is_new] = by_keys.try_emplace(usable_keys_of(fabric, host), groups.size());
    if (is_new) groups.push_back({known->first});
    groups[known->second].hosts.push_back(host);
  }
  std::map<pkey, std::vector<std::uint32_t>> holders;
  for (std::uint32_t index = 0; index < groups.size(); ++index) {
    for (const pkey key : groups[index].keys) holders[key].push_back(index);
  }
  for (partitioning::group& own : groups) {
    std::vector<bool> is_heard(groups.size());
    for (const pkey key : own.keys) {
      for (const std::uint32_t other : holders[as_full_member(key)]) is_heard[other] = true;
      if (!detail::is_full_member(key)) continue;
      for (const std::uint32_t other : holders[base_of(key)]) is_heard[other] = true;
    }
    for (std::uint32_t other = 0; other < groups.size(); ++other) {
      if (is_heard[other]) own.talks_to.push_back(other);
    }
  }
  return groups;
}

std::map<pkey, partitioning::partition> list_members(const snapshot& fabric, const member_tables& actual) {
  std::map<pkey, partitioning::partition> all;
  for (const auto& [key, members] : actual) {
    for (const auto& [end, how] : members) (how == membership::full ? all[key].full : all[key].limited).push_back(end);
  }
  for (const port_ref end : end_ports_of(fabric)) {
    std::set<pkey> kept_out;
    for (const pkey key : fabric.at(end).pkeys) {
      const auto members = actual.find(base_of(key));
      if (base_of(key) != pkey{0} && (members == actual.end() || !members->second.contains(end)))
        kept_out.insert(base_of(key));
    }
    for (const pkey key : kept_out) all[key].kept_out.push_back(end);
  }
  return all;
}

/// The key that OpenSM chooses for a partition depends on which it has had since it started.
void follow_chosen_keys(const member_tables& actual, std::map<pkey, partition_plan::partition>& planned) {
  std::vector<partition_plan::partition> unplaced;
  std::vector<pkey> first_choices;
  for (auto next = planned.begin(); next != planned.end();) {
    const auto found = actual.find(next->first);
    if (!next->second.has_chosen_key || (found != actual.end() && found->second == next->second.members)) {
      ++next;
      continue;
    }
    first_choices.push_back(next->first);
    unplaced.push_back(std::move(next->second));
    next = planned.erase(next);
  }
  std::vector<partition_plan::partition> left;
  for (partition_plan::partition& next : unplaced) {
    const auto twin = std::ranges::find_if(
        actual, [&](const auto& entry) { return !planned.contains(entry.first) && entry.second == next.members; });
    twin == actual.end() ? left.push_back(std::move(next)) : void(planned.emplace(twin->first, std::move(next)));
  }
  std::erase_if(first_choices, [&planned](pkey key) { return planned.contains(key); });
  for (std::size_t index = 0; index < left.size(); ++index)
    planned.emplace(first_choices[index], std::move(left[index]));
}

/// One partition, with its ports sorted by what they should be and what they are.
class partition_check {
public:
  partition_check(const snapshot& fabric, const name_index& names, const partitioning::partition& own,
                  const member_table& wanted, const member_table& found)
      : fabric_{fabric}, names_{names}, own_{own} {
    std::set<port_ref> ports;
    for (const member_table* members : {&wanted, &found}) {
      for (const auto& [end, how] : *members) ports.insert(end);
    }
    for (const port_ref end : ports) {
      if (fabric.at(end).pkeys.empty()) continue;
      standing place{membership_in(wanted, end), membership_in(found, end)};
      if (place.found == membership::none && std::ranges::binary_search(own.kept_out, end)) {
        place.why = cause::kept_out;
      } else if (place.found == membership::none && end.number == 0 &&
                 usable_keys_of(fabric, end).size() >= keys_of_a_switch) {
        place.why = cause::no_room;
      }
      by_standing_[place].push_back(end);
    }
  }

  void report(std::vector<partitioning::mismatch>& into) const {
    for (const auto& [place, ports] : by_standing_) {
      if (place.wanted != place.found) into.push_back(mismatch_of(place, ports));
    }
  }

private:
  enum class cause : std::uint8_t { unknown, kept_out, no_room };

  struct standing {
    membership wanted;
    membership found;
    cause why = cause::unknown;

    friend auto operator<=>(const standing&, const standing&) = default;
  };

  /// The ports to which those can talk and should not, or the reverse. The hosts will do, if there are any.
  [[nodiscard]] std::vector<port_ref> affected_peers(const standing& place) const {
    std::vector<port_ref> peers;
    for (const auto& [other, ports] : by_standing_) {
      const bool can = can_talk(place.found, other.found);
      if (can == can_talk(place.wanted, other.wanted) || can != (place.found > place.wanted)) continue;
      if (other != place || ports.size() > 1) peers.insert(peers.end(), ports.begin(), ports.end());
    }
    const auto is_no_host = [this](port_ref end) { return !is_host(fabric_.nodes[end.node]); };
    if (!std::ranges::all_of(peers, is_no_host)) std::erase_if(peers, is_no_host);
    return peers;
  }

  [[nodiscard]] partitioning::mismatch mismatch_of(const standing& place, const std::vector<port_ref>& ports) const {
    const std::vector<port_ref> peers = affected_peers(place);
    const bool is_leak = place.found > place.wanted;
    const bool is_plural = ports.size() > 1;
    const std::string who =
        is_plural ? names_.list_of(ports)
                  : fmt::format("{} (port {})", names_.list_of(ports), madbind::to_string(fabric_.at(ports[0]).guid));
    std::string text = fmt::format("in {}{}, {} should {}be {} but {} {}", pkey_text(own_.key),
                                   own_.name.empty() ? "" : " (" + base::printable(own_.name) + ")", who,
                                   place.wanted == membership::none ? "not " : "", words_for(place.wanted, is_plural),
                                   is_plural ? "are" : "is",
                                   place.found == membership::none ? "not" : words_for(place.found, is_plural));
    if (place.why == cause::kept_out) text += ", since the switch's port keeps the P_Key out";
    if (place.why == cause::no_room) text += ", since a switch has no room for more P_Keys";
    if (!peers.empty() && place.why != cause::no_room)
      text += fmt::format(", and so {} talk there to {}", is_leak ? "can" : "cannot",
                          peers == ports ? "each other" : names_.list_of(peers));
    const bool is_harmless = place.why == cause::no_room || (peers.empty() && place.found != membership::none);
    return {own_.key, ports, is_leak, is_harmless, std::move(text)};
  }

  const snapshot& fabric_;
  const name_index& names_;
  const partitioning::partition& own_;
  std::map<standing, std::vector<port_ref>> by_standing_;
};

}  // namespace

result<partitioning> partitioning_of(const snapshot& fabric, const partition_plan* plan) {
  if (!fabric.has(aspect::partitions))
    return error{errc::invalid_argument,
                 "there are no P_Key tables; those of madbind save and ibdiagnet2.db_csv have them"};
  member_tables actual = members_of(fabric);
  std::map<pkey, partitioning::partition> all = list_members(fabric, actual);
  std::map<pkey, partition_plan::partition> planned;
  partitioning made{.groups = groups_of(fabric), .unread = hosts_of(fabric)};
  std::erase_if(made.unread, [&fabric](port_ref end) { return !fabric.at(end).pkeys.empty(); });
  if (plan != nullptr) {
    planned = plan->partitions;
    follow_chosen_keys(actual, planned);
    for (const auto& [key, wanted] : planned) all[key].name = wanted.name;
    made.absent = plan->absent;
    made.warnings = plan->warnings;
  }
  const name_index names{fabric};
  for (auto& [key, own] : all) {
    own.key = key;
    if (plan != nullptr) partition_check{fabric, names, own, planned[key].members, actual[key]}.report(made.mismatches);
    if (!own.full.empty() || !own.limited.empty() || !own.kept_out.empty()) made.partitions.push_back(std::move(own));
  }
  std::ranges::sort(made.mismatches, {}, [](const partitioning::mismatch& next) {
    return std::tuple{next.is_harmless, !next.is_leak, next.key, next.ports.front()};
  });
  return made;
}

}  // namespace madbind::inspect
