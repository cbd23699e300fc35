// Finds GUIDs and LIDs that several ports have, and ports that have no LID.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include <madbind/text.hpp>

#include "transport/ib/audit/audit.hpp"
#include "transport/ib/audit/naming.hpp"

namespace madbind::inspect {
namespace {

/// The tables deliver a LID to one of its holders at most.
std::uint64_t pairs_that_miss(const forwarding& tables, routes_to& routes, const std::vector<port_ref>& holders,
                              lid shared) {
  routes.aim_at(shared);
  std::vector<port_ref> hosts;
  std::ranges::copy_if(holders, std::back_inserter(hosts),
                       [&tables](port_ref holder) { return is_host(tables.fabric().nodes[holder.node]); });
  std::uint64_t pairs = 0;
  for (const port_ref source : tables.hosts()) {
    const forwarding::step& first = tables.leave(source);
    const forwarding::step& last = first.fate == fate::goes_on ? routes.end_from(first.entry.node) : first;
    const bool holds_it = std::ranges::binary_search(hosts, source);
    const bool reaches_one = last.fate == fate::arrives && std::ranges::binary_search(hosts, last.entry);
    if (last.fate != fate::unknown) pairs += hosts.size() - (holds_it || reaches_one ? 1 : 0);
  }
  return pairs;
}

}  // namespace

void audit_guids(const snapshot& fabric, std::vector<finding>& found) {
  std::map<guid, std::vector<port_ref>> of_ports;
  std::map<guid, std::vector<port_ref>> of_nodes;
  for (const port_ref port : end_ports_of(fabric)) {
    of_ports[fabric.at(port).guid].push_back(port);
    std::vector<port_ref>& namesakes = of_nodes[fabric.nodes[port.node].guid];
    if (namesakes.empty() || namesakes.back().node != port.node) namesakes.push_back(port);
  }
  const auto report = [&](std::string_view kind, guid shared, const std::vector<port_ref>& ports) {
    if (ports.size() < 2) return;
    found.push_back({finding_kind::duplicate_guid,
                     fmt::format("the {} GUID {} is that of {}", kind, to_string(shared), listed(fabric, ports)),
                     ports});
  };
  for (const auto& [shared, ports] : of_nodes) report("node", shared, ports);
  for (const auto& [shared, ports] : of_ports) {
    if (ports.size() > 1 && of_nodes[fabric.nodes[ports[0].node].guid] != ports) report("port", shared, ports);
  }
}

void audit_lids(const forwarding& tables, std::vector<finding>& found) {
  const snapshot& fabric = tables.fabric();
  std::map<lid, std::vector<port_ref>> owners;
  std::vector<port_ref> lacking;
  for (const port_ref port : end_ports_of(fabric)) {
    const snapshot::port& end = fabric.at(port);
    for (const lid own : lids_of(end)) owners[own].push_back(port);
    // A host whose link is not active has that for its finding.
    const bool needs_one = port.number == 0 ? end.state != port_state{} : end.state == port_state::active;
    if (needs_one && !is_unicast(end.lid)) lacking.push_back(port);
  }
  std::map<std::vector<port_ref>, std::vector<lid>> shared;
  for (const auto& [own, ports] : owners) {
    if (ports.size() > 1) shared[ports].push_back(own);
  }
  routes_to routes{tables, fabric.nodes.size()};
  for (const auto& [ports, lids] : shared) {
    found.push_back({finding_kind::duplicate_lid,
                     fmt::format("{} ports have {}: {}", ports.size(), listed(lids), listed(fabric, ports)),
                     ports,
                     {},
                     lids});
    found.back().host_pairs = pairs_that_miss(tables, routes, ports, lids.front());
  }
  if (lacking.empty()) return;
  const auto hosts =
      std::ranges::count_if(lacking, [&fabric](port_ref end) { return is_host(fabric.nodes[end.node]); });
  found.push_back({.kind = finding_kind::unreachable,
                   .text = "no LID is given to " + listed(fabric, lacking),
                   .ports = lacking,
                   .host_pairs = tables.pairs_with(static_cast<std::uint64_t>(hosts))});
}

}  // namespace madbind::inspect
