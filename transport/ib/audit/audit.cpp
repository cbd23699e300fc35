// The order of all checks, and what a snapshot does not let them see.
#include "transport/ib/audit/audit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "transport/ib/audit/credit_loops.hpp"
#include "transport/ib/audit/naming.hpp"
#include "transport/ib/audit/rate_norms.hpp"

namespace madbind::inspect {
namespace {

// A hung switch is a gap at each of its neighbors, so gaps of one kind make one finding.
void audit_gaps(const snapshot& fabric, std::vector<finding>& found) {
  std::map<std::pair<gap::subject, std::string_view>, finding> by_cause;
  for (const gap& missing : fabric.gaps) {
    const bool of_twins = missing.what == gap::subject::duplicate_guid;
    const bool has_own_cause = of_twins || missing.what == gap::subject::routes;
    finding& same = by_cause[{missing.what, has_own_cause ? missing.cause : std::string_view{}}];
    if (same.ports.empty())
      same = {of_twins ? finding_kind::duplicate_guid : finding_kind::unread, explain(fabric, missing)};
    same.ports.push_back(missing.at);
  }
  for (auto& [cause, same] : by_cause) {
    if (same.ports.size() > 1) same.text += "; likewise at " + listed(fabric, std::span{same.ports}.subspan(1));
    found.push_back(std::move(same));
  }
  if (fabric.nodes.size() == 1 && fabric.gaps.empty())
    found.push_back({finding_kind::unread, node_name(fabric, 0) + " has no neighbor, so no fabric was looked at"});
}

// A walk leaves a gap for each of these, but a snapshot may have been edited.
void audit_unknown_links(const forwarding& tables, std::vector<finding>& found) {
  const snapshot& fabric = tables.fabric();
  if (fabric.depth == depth::cables || !fabric.gaps.empty()) return;
  std::vector<port_ref> unknown;
  for (node_index index = 0; index < fabric.nodes.size(); ++index) {
    for (unsigned number = 1; number <= fabric.nodes[index].port_count(); ++number) {
      const port_ref port{index, static_cast<std::uint8_t>(number)};
      const bool matters = fabric.nodes[index].is_switch() || fabric.at(port).linked();
      if (matters && tables.leave(port).fate == fate::unknown) unknown.push_back(port);
    }
  }
  if (!unknown.empty())
    found.push_back(
        {finding_kind::unread, "the state or other end is not known for " + listed(fabric, unknown), unknown});
}

}  // namespace

bool snapshot::has(aspect side) const {
  if (lacks.contains(side)) return false;
  switch (side) {
    case aspect::routes:
    case aspect::multicast_routes: return depth >= depth::routes;
    case aspect::virtual_lanes: return depth == depth::everything;
    case aspect::supported_rates:
      return !any_port(*this, [](const port& end) { return end.linked() && !(end.rate && end.best_rate); });
    case aspect::adaptive_routing: return false;
    default: return depth >= depth::links;
  }
}

void complaints::report(const snapshot& fabric, std::vector<finding>& found) const {
  for (const auto& [complaint, about] : all_) {
    found.push_back({.kind = finding_kind::misconfigured,
                     .text = fmt::format("at {}, {}", listed(fabric, about.ports), complaint),
                     .ports = about.ports,
                     .host_pairs = about.host_pairs});
  }
}

void audit_traffic(const forwarding& tables, cut_off_parts cut_off, std::vector<finding>& found) {
  audit_links(tables, found);
  audit_lids(tables, found);
  audit_routes(tables, cut_off, found);
  audit_groups(tables, found);
  audit_partitions(tables, found);
}

std::vector<finding> audit(const snapshot& fabric, const audit_options& options) {
  const forwarding tables{fabric};
  std::vector<finding> found;
  audit_gaps(fabric, found);
  audit_unknown_links(tables, found);
  audit_guids(fabric, found);
  audit_rates(fabric, found);
  audit_traffic(tables, cut_off_parts::count, found);
  audit_managers(tables, found);
  audit_paths(tables, found);
  audit_lanes(tables, found);
  std::ranges::sort(found, {}, [](const finding& next) { return std::tie(next.kind, next.ports, next.text); });
  for (finding& next : found) next.is_ignored = options.ignored.contains(next.kind);
  return found;
}

std::vector<aspect> not_checked(const snapshot& fabric) {
  const auto is_unchecked = [&fabric](aspect side) {
    switch (side) {
      case aspect::subnet_manager:
      case aspect::sa:
      case aspect::multicast_members:
      case aspect::paths: return !fabric.is_unmanaged && !fabric.has(side);
      case aspect::routes:
        return !fabric.has(side) || std::ranges::count(fabric.gaps, gap::subject::routes, &gap::what) != 0;
      case aspect::supported_rates: return !fabric.has(side) || rate_norms{fabric}.excuses_half_rates();
      case aspect::adaptive_routing:
        return std::ranges::any_of(
            fabric.nodes, [&fabric](const snapshot::node& node) { return may_route_adaptively(fabric, node); });
      default: return !fabric.has(side);
    }
  };
  std::vector<aspect> sides;
  for (aspect side{}; !to_string(side).empty(); side = static_cast<aspect>(raw(side) + 1)) {
    if (is_unchecked(side)) sides.push_back(side);
  }
  return sides;
}

}  // namespace madbind::inspect
