// What differs between two snapshots in nodes, cables, LIDs, partitions and loads, and the order of it all.
#include "transport/ib/traffic/changes.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include <madbind/inspect/checks.hpp>
#include <madbind/text.hpp>

#include "transport/ib/audit/forwarding.hpp"
#include "transport/ib/audit/naming.hpp"
#include "transport/ib/traffic/loads.hpp"
#include "transport/ib/traffic/memberships.hpp"

namespace madbind::inspect {
namespace {

using change_kind = comparison::change::subject;

/// A name from the factory says nothing of which fabric a node is in.
bool have_a_node_in_common(const two_fabrics& both) {
  for (node_index index = 0; index < both.counterparts.size(); ++index) {
    const snapshot::node& node = both.before.nodes[index];
    const node_index twin = both.counterparts[index];
    if (twin != no_node && (node.guid == both.after.nodes[twin].guid || !has_factory_name(node))) return true;
  }
  return false;
}

void compare_nodes(const two_fabrics& both, comparison& into) {
  std::set<port_ref> in_both;
  std::vector<port_ref> gone;
  for (const port_ref end : end_ports_of(both.before)) {
    const bool is_kept = end.number == 0 ? both.counterparts[end.node] != no_node
                                         : std::ranges::binary_search(both.hosts, end, {}, &two_fabrics::host::before);
    is_kept ? void(in_both.insert(both.in_after(end))) : gone.push_back(end);
  }
  for (const two_fabrics::host& host : both.hosts) in_both.insert(host.after);
  std::vector<port_ref> added = end_ports_of(both.after);
  std::erase_if(added, [&in_both](port_ref end) { return in_both.contains(end); });

  const bool has_silent_nodes = std::ranges::count(both.after.gaps, gap::subject::neighbor, &gap::what) != 0;
  const std::string_view gone_or_silent = has_silent_nodes ? "gone or not answering" : "gone";
  const auto report = [&](change_kind kind, bool of_switches, std::vector<port_ref> ports) {
    const bool is_added = kind == change_kind::nodes_added;
    const snapshot& fabric = is_added ? both.after : both.before;
    std::erase_if(ports,
                  [&](port_ref end) { return of_switches ? end.number != 0 : !is_host(fabric.nodes[end.node]); });
    if (ports.empty()) return;
    const std::string_view what =
        of_switches ? (ports.size() == 1 ? "switch" : "switches") : (ports.size() == 1 ? "host" : "hosts");
    into.changes.push_back({kind,
                            fmt::format("{} {} {}: {}", ports.size(), what, is_added ? "added" : gone_or_silent,
                                        (is_added ? both.names_after : both.names_before).list_of(ports)),
                            ports.size()});
  };
  report(change_kind::hosts_gone, false, gone);
  report(change_kind::switches_gone, true, gone);
  report(change_kind::nodes_added, true, added);
  report(change_kind::nodes_added, false, added);
}

std::string cable_text(const name_index& names, const cable& link) {
  return fmt::format("{}[{}] - {}[{}]", names.name_of(link.one.node), link.one.number, names.name_of(link.other.node),
                     link.other.number);
}

/// compare() also lists what is wrong in both snapshots, which is no change.
std::pair<std::string_view, std::string> words_for(const two_fabrics& both, const difference& next, bool is_backwards) {
  using enum difference::change;
  const snapshot& from = is_backwards ? both.after : both.before;
  const cable old_link = next.expected.value_or(cable{});
  const cable new_link = next.found.value_or(cable{});
  const std::string was =
      next.expected ? cable_text(is_backwards ? both.names_after : both.names_before, old_link) : "";
  if (next.kind == degraded && old_link.rate && new_link.rate) {
    const std::string slow = to_string(*new_link.rate);
    const std::string fast = to_string(*old_link.rate);
    return {is_backwards ? "faster" : "slower",
            fmt::format("{} from {} to {}", was, is_backwards ? slow : fast, is_backwards ? fast : slow)};
  }
  if (next.kind == inactive && from.at(old_link.one).state == port_state::active &&
      from.at(old_link.other).state == port_state::active)
    return {is_backwards ? "now active" : "no longer active", was};
  if (is_backwards) return {};
  const std::string is = next.found ? cable_text(both.names_after, new_link) : "";
  if (next.kind == missing) return {"gone", was};
  if (next.kind == added) return {"added", is};
  if (next.kind == moved) return {"moved", was + " is now " + is};
  if (next.kind == replaced) return {"to a replaced node", is};
  return {};
}

void compare_cables(const two_fabrics& both, comparison& into) {
  constexpr std::array<std::string_view, 8> order{"gone",  "no longer active", "slower", "moved", "to a replaced node",
                                                  "added", "now active",       "faster"};
  std::map<std::string_view, std::vector<std::string>> by_change;
  for (const bool is_backwards : {false, true}) {
    for (const difference& next : is_backwards ? compare(both.after, both.before) : compare(both.before, both.after)) {
      auto [what, text] = words_for(both, next, is_backwards);
      by_change[what].push_back(std::move(text));
    }
  }
  by_change.erase(std::string_view{});
  if (by_change.empty()) into.unchanged.emplace_back("cables");
  for (const std::string_view what : order) {
    const std::vector<std::string>& texts = by_change[what];
    if (texts.empty()) continue;
    const std::size_t shown = std::min<std::size_t>(texts.size(), 2);
    into.changes.push_back({change_kind::cables,
                            fmt::format("{} {}: {}{}", counted(texts.size(), "cable"), what,
                                        fmt::join(std::span{texts}.first(shown), ", "),
                                        texts.size() == shown ? "" : fmt::format(" and {} more", texts.size() - shown)),
                            texts.size()});
  }
}

/// The hosts and the switches that are in both.
std::vector<two_fabrics::host> common_ends_of(const two_fabrics& both) {
  std::vector<two_fabrics::host> ends = both.hosts;
  for (node_index index = 0; index < both.counterparts.size(); ++index) {
    if (both.before.nodes[index].is_switch() && both.counterparts[index] != no_node)
      ends.push_back({{index, 0}, {both.counterparts[index], 0}});
  }
  return ends;
}

void compare_lids(const two_fabrics& both, comparison& into) {
  const auto shows_lids = [](const snapshot& fabric) {
    return fabric.depth != depth::cables ||
           any_port(fabric, [](const snapshot::port& end) { return is_unicast(end.lid); });
  };
  if (!shows_lids(both.before) || !shows_lids(both.after)) return;
  std::vector<two_fabrics::host> ends = common_ends_of(both);
  const auto lids_text = [](const snapshot::port& end) {
    const std::vector<lid> lids = lids_of(end);
    if (lids.empty()) return std::string{"none"};
    return lids.size() == 1 ? to_string(lids[0]) : to_string(lids.front()) + '-' + to_string(lids.back());
  };
  std::erase_if(ends, [&](const two_fabrics::host& end) {
    return lids_of(both.before.at(end.before)) == lids_of(both.after.at(end.after));
  });
  if (ends.empty()) return void(into.unchanged.emplace_back("LIDs"));
  into.changes.push_back(
      {change_kind::lids,
       fmt::format("{} with other LIDs, such as {}: {} in place of {}", counted(ends.size(), "port"),
                   both.names_after.name_of(ends[0].after.node), lids_text(both.after.at(ends[0].after)),
                   lids_text(both.before.at(ends[0].before))),
       ends.size()});
}

void compare_partitions(const two_fabrics& both, comparison& into) {
  if (!both.before.has(aspect::partitions) || !both.after.has(aspect::partitions)) return;
  std::map<pkey, std::map<membership, std::vector<port_ref>>> changed;
  for (const two_fabrics::host& host : common_ends_of(both)) {
    if (both.before.at(host.before).pkeys.empty() || both.after.at(host.after).pkeys.empty()) continue;
    std::map<pkey, std::pair<membership, membership>> own;
    for (const pkey key : usable_keys_of(both.before, host.before)) own[base_of(key)].first = membership_by(key);
    for (const pkey key : usable_keys_of(both.after, host.after)) own[base_of(key)].second = membership_by(key);
    for (const auto& [key, how] : own) {
      if (how.first != how.second) changed[key][how.second].push_back(host.after);
    }
  }
  if (changed.empty()) into.unchanged.emplace_back("partitions");
  for (const auto& [key, by_outcome] : changed) {
    std::vector<std::string> parts;
    std::uint64_t hosts = 0;
    for (const auto& [how, ports] : by_outcome) {
      const bool is_plural = ports.size() > 1;
      parts.push_back(fmt::format("{} {} {} {}", both.names_after.list_of(ports, 32), is_plural ? "are" : "is",
                                  how == membership::none ? "no longer" : "now", words_for(how, is_plural)));
      hosts += ports.size();
    }
    into.changes.push_back(
        {change_kind::partitions, fmt::format("in {}, {}", pkey_text(key), fmt::join(parts, "; ")), hosts});
  }
}

/// The link with most routes for its rate. A pair that has several routes counts as spread over them.
struct busiest_link {
  busiest_link(const snapshot& fabric, const route_loads& loads)
      : link{loads.links.at(0)}, capacity{capacity_of(fabric, link.exit)} {
    std::uint64_t routes = 0;
    for (const auto& [hops, count] : loads.routes_by_hops) routes += count;
    const std::uint64_t routed = (loads.hosts * loads.hosts) - loads.hosts - loads.pairs_without_route;
    if (routes != 0)
      pairs = static_cast<double>(link.routes) * static_cast<double>(routed) / static_cast<double>(routes);
    if (const std::optional<link_rate>& rate = fabric.at(link.exit).rate) at_rate = " at " + to_string(*rate);
  }

  link_load link;
  double capacity;
  double pairs = 0;
  std::string at_rate;
};

void compare_loads(const two_fabrics& both, comparison& into) {
  const auto has_trunk = [](const route_loads& loads) { return !loads.links.empty() && loads.links[0].joins_switches; };
  if (!has_trunk(into.before) || !has_trunk(into.after)) return;
  // A load that could not be counted whole would pass for a lighter one.
  const bool is_whole = into.after.pairs_without_route <= into.before.pairs_without_route;
  const bool was_whole = into.before.pairs_without_route <= into.after.pairs_without_route;
  const busiest_link was{both.before, into.before};
  const busiest_link is{both.after, into.after};
  const double factor = was.pairs > 0 ? (is.pairs / is.capacity) / (was.pairs / was.capacity) : 0;
  // A smaller change would not show in the text.
  const bool is_the_same = is.pairs == was.pairs ? is.capacity == was.capacity : std::abs(factor - 1) < 0.005;
  if (is_the_same && is_whole && was_whole) into.unchanged.emplace_back("the busiest link's load");
  if (!is_the_same && factor > 0 && (factor > 1 ? was_whole : is_whole)) {
    const bool shows_rates = was.at_rate != is.at_rate;
    const cable link{is.link.exit, both.after.at(is.link.exit).peer};
    into.changes.push_back(
        {factor > 1 ? change_kind::load_worse : change_kind::load_better,
         fmt::format("the busiest link has {:.2f} times the load: {:.0f} pairs{} in place of {:.0f}{}, on {}", factor,
                     is.pairs, shows_rates ? is.at_rate : "", was.pairs, shows_rates ? was.at_rate : "",
                     cable_text(both.names_after, link)),
         is.link.pairs});
  }
  if (into.after.idle_links == into.before.idle_links || !is_whole || !was_whole) return;
  const auto trunks = std::ranges::count_if(into.after.links, &link_load::joins_switches);
  // Nothing is gained if idle links have been taken away.
  if (into.after.idle_links < into.before.idle_links &&
      trunks < std::ranges::count_if(into.before.links, &link_load::joins_switches))
    return;
  into.changes.push_back(
      {into.after.idle_links > into.before.idle_links ? change_kind::load_worse : change_kind::load_better,
       fmt::format("idle directions between switches: {} of {}, in place of {}", into.after.idle_links, trunks,
                   into.before.idle_links),
       into.after.idle_links});
}

}  // namespace

two_fabrics::two_fabrics(const snapshot& earlier, const snapshot& later)
    : before{earlier},
      after{later},
      counterparts{counterparts_of(earlier, later)},
      names_before{earlier},
      names_after{later} {
  for (node_index index = 0; index < counterparts.size(); ++index) {
    node_index& twin = counterparts[index];
    if (twin != no_node && before.nodes[index].is_switch() != after.nodes[twin].is_switch()) twin = no_node;
  }
  std::set<port_ref> taken;
  for (const port_ref end : hosts_of(before)) {
    for (const port_ref plane : planes_of(before, end)) {
      const port_ref twin = in_after(plane);
      if (twin.node == no_node || twin.number > after.nodes[twin.node].port_count() || !after.at(twin).linked())
        continue;
      const port_ref first = planes_of(after, twin).front();
      if (is_host(after.nodes[twin.node]) && taken.insert(first).second) hosts.push_back({end, first});
      break;
    }
  }
}

std::string_view to_string(comparison::change::subject kind) noexcept {
  constexpr std::array<std::string_view, 13> names{
      "contact_gained", "contact_lost", "new_finding", "hosts_gone", "load_worse",  "switches_gone", "cables",
      "nodes_added",    "partitions",   "lids",        "routes",     "load_better", "finding_gone"};
  return raw(kind) < names.size() ? names.at(raw(kind)) : std::string_view{};
}

result<comparison> changes_between(const snapshot& before, const snapshot& after) {
  const two_fabrics both{before, after};
  if (!have_a_node_in_common(both))
    return error{errc::invalid_argument,
                 "the two fabrics have nothing in common: no node is in both, by its GUID or its name"};
  // The loss of hosts would otherwise pass for a lighter load.
  std::vector<port_ref> kept(both.hosts.size());
  std::ranges::transform(both.hosts, kept.begin(), &two_fabrics::host::before);
  comparison made{.hosts = both.hosts.size(), .before = loads_of(before, kept), .after = loads_of(after)};
  for (const auto part : {compare_nodes, compare_cables, compare_lids, compare_partitions, compare_pairs, compare_loads,
                          compare_findings})
    part(both, made);
  std::multimap<change_kind, comparison::change> by_kind;
  for (comparison::change& next : made.changes) by_kind.emplace(next.kind, std::move(next));
  made.changes.clear();
  for (auto& [kind, next] : by_kind) made.changes.push_back(std::move(next));
  std::ranges::set_union(not_checked(before), not_checked(after), std::back_inserter(made.not_checked));
  return made;
}

}  // namespace madbind::inspect
