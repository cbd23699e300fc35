#include "transport/sim/topology/topology.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "transport/base/text.hpp"
#include "transport/ib/audit/rate_norms.hpp"
#include "transport/sim/topology/generate.hpp"
#include "transport/sim/topology/read.hpp"
#include "transport/sim/topology/tables.hpp"

namespace madbind::sim {
namespace {

using inspect::snapshot;

/// The best that the link can do. If it ran slower, that is restored as a fault of its cable.
link_rate rate_to_build(const snapshot::port& near, const snapshot::port& far) {
  const link_rate active = near.rate.value_or(far.rate.value_or(link_rate{}));
  if (!near.best_rate || !far.best_rate || near.rate != far.rate) return active;
  const link_rate best = ib::shared_rate(*near.best_rate, *far.best_rate);
  return {std::max(best.lanes, active.lanes), std::max(best.speed, active.speed)};
}

error too_large(std::string_view spec) {
  return {errc::bad_topology, fmt::format("{} is too large for the memory available", base::quote(spec))};
}

}  // namespace

topology topology_of(snapshot saved) {
  topology made{std::move(saved), {}};
  for (const snapshot::node& node : made.nodes) {
    node_notes& notes = made.notes.emplace_back(node_notes{name_by_guid(node.type, node.guid)});
    for (const snapshot::port& end : node.ports)
      notes.ports.push_back({end.linked() ? rate_to_build(end, made.at(end.peer)) : link_rate{}});
  }
  fit_abilities(made);
  return made;
}

void fit_abilities(topology& layout) {
  for (node_index index = 0; index < layout.nodes.size(); ++index) {
    const auto is_long = [](const snapshot::port& end) { return end.pkeys.size() > usual_capacities.pkeys; };
    if (std::ranges::any_of(layout.nodes[index].ports, is_long)) layout.notes[index].capacities.pkeys = most_pkeys;
  }
  const inspect::rate_norms norms{layout};
  for (const inspect::cable& link : cables_of(layout)) {
    const snapshot::port& one = layout.at(link.one);
    const snapshot::port& other = layout.at(link.other);
    // A file without GUIDs has been written by hand, and means each rate that it has.
    const bool is_dump =
        !layout.nodes[link.one.node].guid_is_invented && !layout.nodes[link.other.node].guid_is_invented;
    if (one.rate != other.rate || !one.rate) continue;
    const bool is_stated = one.best_rate && other.best_rate;
    const std::optional<link_rate> best = is_stated ? rate_to_build(one, other)
                                          : is_dump ? norms.missed_by(link)
                                                    : std::nullopt;
    if (!best) continue;
    for (const port_ref end : {link.one, link.other}) {
      layout.notes_at(end).ability = *best;
      layout.notes_at(end).has_slow_cable = !is_stated;
    }
  }
}

std::vector<std::string> warnings_for(const topology& layout) {
  std::vector<std::string> all = layout.warnings;
  if (!layout.gaps.empty())
    all.push_back(fmt::format("{} parts of this fabric could not be read when it was saved, such as {}",
                              layout.gaps.size(), explain(layout, layout.gaps.front())));
  if (layout.types_are_guessed)
    all.emplace_back(
        "a table of cables does not say which nodes are switches, so any with several cables is taken for one");
  const auto loses_pkeys = [](const snapshot::node& node) {
    return std::ranges::any_of(node.ports, [](const snapshot::port& end) { return end.pkeys.size() > most_pkeys; });
  };
  if (layout.depth != inspect::depth::cables && std::ranges::any_of(layout.nodes, loses_pkeys))
    all.push_back(fmt::format("a simulated port holds {} P_Keys, so those after them are left out", most_pkeys));
  return all;
}

node_index default_node_of(const snapshot& fabric) {
  if (fabric.vantage.node != no_node) return fabric.vantage.node;
  const auto best = std::ranges::max_element(fabric.nodes, {}, [](const snapshot::node& node) {
    return std::tuple{!node.is_aggregation_node(), std::ranges::any_of(node.ports, &snapshot::port::linked),
                      node.type == node_type::channel_adapter};
  });
  return static_cast<node_index>(best - fabric.nodes.begin());
}

std::string name_by_guid(node_type type, guid id) {
  return fmt::format("{}-{:016x}", std::string_view{"HSR"}[raw(type) - 1U], raw(id));
}

std::optional<guid> guid_in_name(std::string_view name) noexcept {
  if (name.size() != 18 || name[1] != '-' || std::string_view{"SHRshr"}.find(name[0]) == std::string_view::npos)
    return {};
  const auto digits = base::parse_digits<std::uint64_t>(name.substr(2), 16);
  return digits ? std::optional{guid{*digits}} : std::nullopt;
}

bool is_topology_text(std::string_view spec) {
  return spec.find('\n') != std::string_view::npos && ::access(std::string{spec}.c_str(), F_OK) != 0;
}

result<topology> load_topology(std::string_view spec, const limits& bounds, extent as,
                               std::vector<source_file>* sources) try {
  if (is_topology_text(spec)) return parse_topology(std::string{spec}, "the topology", bounds, as, {.record = sources});
  if (!is_generator(spec)) return read_topology(std::string{spec}, bounds, as, {.record = sources});
  if (sources != nullptr) sources->push_back({std::string{spec}, {}});
  return generate_topology(spec, bounds);
} catch (const std::bad_alloc&) {
  return too_large(spec);
}

result<topology> load_fabric(std::string_view spec, const std::vector<std::string>& tables, const limits& bounds) try {
  result<topology> layout = load_topology(spec, bounds);
  if (layout && !tables.empty()) add_tables(*layout, tables, bounds);
  return layout;
} catch (const failure& refusal) {
  return error{errc::bad_topology, refusal.what()};
} catch (const std::bad_alloc&) {
  return too_large(tables.front());
}

result<topology> reload_topology(std::span<const source_file> sources, const limits& bounds, extent as) try {
  if (sources.empty()) return error{errc::bad_topology, "there is no topology"};
  const auto& [name, text] = sources.front();
  if (text.empty()) return generate_topology(name, bounds);
  return parse_topology(text, name, bounds, as, {.replay = sources.subspan(1)});
} catch (const std::bad_alloc&) {
  return too_large(sources.front().name);
}

}  // namespace madbind::sim
