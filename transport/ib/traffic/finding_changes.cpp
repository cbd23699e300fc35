// Tells which findings of two audits are the same, though LIDs, counts and the order of nodes may have changed.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include <madbind/inspect/checks.hpp>

#include "transport/ib/audit/forwarding.hpp"
#include "transport/ib/audit/naming.hpp"
#include "transport/ib/traffic/changes.hpp"

namespace madbind::inspect {
namespace {

/// The least thing that a finding says. One finding may say it of many ports, and for many destinations.
struct claim {
  finding_kind kind;
  std::string complaint{};
  port_ref at{};
  port_ref destination{};

  friend auto operator<=>(const claim&, const claim&) = default;
};

/// Whether the snapshot has what it takes to make such a finding.
bool could_show(const snapshot& fabric, const finding& found) {
  using enum finding_kind;
  switch (found.kind) {
    case unreachable:
    case routing_loop:
    case credit_loop:
      return fabric.has(!found.lids.empty() && is_multicast(found.lids[0]) ? aspect::multicast_routes : aspect::routes);
    case inactive_link: return fabric.has(aspect::link_states);
    case slow_link: return fabric.has(aspect::supported_rates);
    case misconfigured: return fabric.has(aspect::port_settings) && fabric.has(aspect::partitions);
    case no_master:
    case several_masters: return fabric.has(aspect::subnet_manager) && !fabric.is_unmanaged;
    case no_sa: return fabric.has(aspect::sa) && !fabric.is_unmanaged;
    default: return true;
  }
}

struct audited_fabric {
  /// `common` gives a port the number that it has in both snapshots.
  audited_fabric(const snapshot& fabric, const std::function<port_ref(port_ref)>& common) : findings{audit(fabric)} {
    const std::vector<port_ref> owners = owners_of_lids(fabric);
    std::size_t credit_loops = 0;
    for (const finding& found : findings) {
      std::vector<claim>& own = claims.emplace_back(1, claim{found.kind});
      // The audit shows one cycle of the many that a knot of links has, and which one is chance.
      if (found.kind == finding_kind::credit_loop) own[0].complaint = std::to_string(++credit_loops);
      if (found.kind == finding_kind::credit_loop || found.kind >= finding_kind::no_master) continue;
      std::string complaint;
      if (found.kind == finding_kind::misconfigured) complaint = without(found.text, listed(fabric, found.ports));
      for (const port_ref place : found.ports) own.push_back({found.kind, complaint, common(place)});
      if (found.kind != finding_kind::unreachable && found.kind != finding_kind::routing_loop) continue;
      const port_ref first = own.size() == 1 ? port_ref{} : std::ranges::min(std::span{own}.subspan(1)).at;
      for (const lid to : found.lids) {
        if (is_unicast(to) && owners[raw(to)].node != no_node)
          own.push_back({found.kind, {}, first, common(owners[raw(to)])});
      }
    }
    for (const std::vector<claim>& own : claims) all.insert(own.begin(), own.end());
  }

  static std::string without(std::string text, const std::string& part) {
    const std::size_t start = text.find(part);
    return start == std::string::npos ? std::string{} : text.erase(start, part.size());
  }

  std::vector<finding> findings;
  std::vector<std::vector<claim>> claims;  ///< By finding.
  std::set<claim> all;
};

}  // namespace

void compare_findings(const two_fabrics& both, comparison& into) {
  const audited_fabric before{both.before, [&both](port_ref place) {
                                // A node that is gone gets a number that no other has.
                                const auto unused = static_cast<node_index>(both.after.nodes.size()) + place.node;
                                const bool is_gone = both.counterparts[place.node] == no_node;
                                return is_gone ? port_ref{unused, place.number} : both.in_after(place);
                              }};
  const audited_fabric after{both.after, [](port_ref place) { return place; }};
  const std::size_t earlier_changes = into.changes.size();
  const auto add = [&into](comparison::change::subject kind, const finding& found, std::string_view remark = {}) {
    into.changes.push_back({kind, fmt::format("{}: {}{}", to_string(found.kind), found.text, remark), 1});
  };
  std::vector<const finding*> fresh;
  for (std::size_t index = 0; index < after.findings.size(); ++index) {
    if (!std::ranges::all_of(after.claims[index], [&before](const claim& next) { return before.all.contains(next); }))
      fresh.push_back(&after.findings[index]);
  }
  std::ranges::sort(fresh, {}, [](const finding* next) { return std::pair{~next->host_pairs, next}; });
  for (const finding* next : fresh)
    add(comparison::change::subject::new_finding, *next,
        could_show(both.before, *next) ? "" : " (the earlier file may not show this)");
  for (std::size_t index = 0; index < before.findings.size(); ++index) {
    const std::span<const claim> own = before.claims[index];
    const auto still_holds = [&after](const claim& next) { return after.all.contains(next); };
    // The first claim is only that there is a finding of the kind.
    if (std::ranges::none_of(own.size() == 1 ? own : own.subspan(1), still_holds) &&
        could_show(both.after, before.findings[index]))
      add(comparison::change::subject::finding_gone, before.findings[index]);
  }
  if (into.changes.size() == earlier_changes) into.unchanged.emplace_back("findings");
}

}  // namespace madbind::inspect
