// Checks that each multicast tree joins all of its members, and has no loop. The members are the end ports that the
// tables deliver to, and those that the SA has in the group.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "transport/ib/audit/audit.hpp"
#include "transport/ib/audit/naming.hpp"

namespace madbind::inspect {
namespace {

enum class tree_fault : std::uint8_t { loop, dead_link, missed_switch };

/// The switches at which a group has members.
struct group_ends {
  std::set<node_index> sending;
  std::set<node_index> receiving;
};

class group_audit {
public:
  explicit group_audit(const forwarding& tables)
      : tables_{tables}, fabric_{tables.fabric()}, reached_in_(fabric_.nodes.size()) {}

  /// A group is reported for its first fault.
  void check(lid group, const group_ends& ends) {
    const std::set<node_index>& switches = ends.receiving;
    for (const node_index source : ends.sending) {
      const spread seen = flood(group, source);
      if (seen.loop.node != no_node) return groups_[{tree_fault::loop, seen.loop}].push_back(group);
      const auto missed =
          std::ranges::find_if(switches, [this](node_index next) { return reached_in_[next] != round_; });
      if (missed == switches.end() || seen.is_partly_unknown) continue;
      if (seen.dead_end.node != no_node) return groups_[{tree_fault::dead_link, seen.dead_end}].push_back(group);
      return groups_[{tree_fault::missed_switch, {*missed, 0}}].push_back(group);
    }
  }

  void report(std::vector<finding>& found) const {
    for (const auto& [cause, groups] : groups_) {
      const auto [fault, place] = cause;
      const std::string tree = "the multicast tree of " + listed(groups);
      finding made{.kind = finding_kind::unreachable, .ports = {place}, .lids = groups};
      if (fault == tree_fault::loop) {
        made.kind = finding_kind::routing_loop;
        made.text = fmt::format("{} has a loop, which closes at {}", tree, fabric_.name_of(place));
      } else if (fault == tree_fault::dead_link) {
        made.text = fmt::format("{} is in pieces, and {}", tree, tables_.problem_at(tables_.leave(place)));
      } else {
        made.text =
            fmt::format("{} does not lead from every member to those at {}", tree, node_name(fabric_, place.node));
      }
      found.push_back(std::move(made));
    }
  }

private:
  struct spread {
    port_ref loop{};
    port_ref dead_end{};
    bool is_partly_unknown = false;
  };

  spread flood(lid group, node_index source) {
    spread seen;
    reached_in_[source] = ++round_;
    for (std::vector<port_ref> entries{{source, 0}}; !entries.empty();) {
      const port_ref entry = entries.back();
      entries.pop_back();
      seen.is_partly_unknown = seen.is_partly_unknown || !tables_.has_routes(entry.node);
      const auto exits = fabric_.nodes[entry.node].groups.find(group);
      if (exits == fabric_.nodes[entry.node].groups.end()) continue;
      for (const std::uint8_t exit : exits->second) {
        const forwarding::step& next = tables_.leave({entry.node, exit});
        if (exit == entry.number || next.fate == fate::arrives) continue;
        if (next.fate == fate::unknown) {
          seen.is_partly_unknown = true;
        } else if (next.fate != fate::goes_on) {
          seen.dead_end = next.exit;
        } else if (std::exchange(reached_in_[next.entry.node], round_) == round_) {
          seen.loop = next.exit;
        } else {
          entries.push_back(next.entry);
        }
      }
    }
    return seen;
  }

  const forwarding& tables_;
  const snapshot& fabric_;
  std::vector<std::uint32_t> reached_in_;  ///< By node, the last round that got there.
  std::uint32_t round_ = 0;
  std::map<std::pair<tree_fault, port_ref>, std::vector<lid>> groups_;
};

/// The switch's port by which a packet gets to that end port. No port if it has no switch whose routes are known.
port_ref last_exit_to(const forwarding& tables, port_ref end) {
  const port_ref exit = end.number == 0 ? end : tables.fabric().at(end).peer;
  return tables.is_active(end) && tables.fabric().nodes[exit.node].is_switch() && tables.has_routes(exit.node)
             ? exit
             : port_ref{};
}

/// Adds the SA's members to `ends`, and reports those whose own switch leaves them out.
void audit_members(const forwarding& tables, std::map<lid, group_ends>& ends, std::vector<finding>& found) {
  const snapshot& fabric = tables.fabric();
  std::map<lid, std::set<port_ref>> present;
  for (const snapshot::member& next : fabric.members) {
    if (last_exit_to(tables, next.port).node != no_node) present[next.group].insert(next.port);
  }
  std::map<port_ref, std::set<lid>> left_out;
  for (const snapshot::member& next : fabric.members) {
    // An SM builds no tree for a member that is alone.
    if (!present[next.group].contains(next.port) || present[next.group].size() < 2) continue;
    const auto is_served = [&](port_ref plane) {
      const port_ref exit = last_exit_to(tables, plane);
      if (exit.node == no_node) return false;
      const auto exits = fabric.nodes[exit.node].groups.find(next.group);
      return exits != fabric.nodes[exit.node].groups.end() && std::ranges::count(exits->second, exit.number) != 0;
    };
    if (!next.receives) {
      ends[next.group].sending.insert(last_exit_to(tables, next.port).node);
    } else if (std::ranges::none_of(planes_of(fabric, next.port), is_served)) {
      left_out[next.port].insert(next.group);
    }
  }
  std::map<std::vector<lid>, std::vector<port_ref>> alike;
  for (const auto& [port, groups] : left_out) alike[{groups.begin(), groups.end()}].push_back(port);
  for (const auto& [groups, ports] : alike) {
    found.push_back({.kind = finding_kind::unreachable,
                     .text = fmt::format("the multicast tree of {} leaves out {}, which the SA has let join",
                                         listed(groups), listed(fabric, ports)),
                     .ports = ports,
                     .lids = groups});
  }
}

void audit_joins(const snapshot& fabric, std::vector<finding>& found) {
  if (fabric.failed_joins.empty()) return;
  std::vector<port_ref> ports;
  ports.reserve(fabric.failed_joins.size());
  for (const snapshot::failed_join& next : fabric.failed_joins) ports.push_back(next.port);
  const std::string others =
      ports.size() == 1 ? "" : fmt::format("; and {} failed to join too", counted(ports.size() - 1, "other host"));
  found.push_back({.kind = finding_kind::unreachable,
                   .text = fmt::format("{} has not joined its groups: {}{}", fabric.name_of(ports.front()),
                                       fabric.failed_joins.front().cause, others),
                   .ports = ports});
}

}  // namespace

void audit_groups(const forwarding& tables, std::vector<finding>& found) {
  const snapshot& fabric = tables.fabric();
  audit_joins(fabric, found);
  if (!fabric.has(aspect::multicast_routes)) return;
  std::map<lid, group_ends> ends;
  for (node_index index = 0; index < fabric.nodes.size(); ++index) {
    const auto leads_to_member = [&](std::uint8_t exit) { return tables.leave({index, exit}).fate == fate::arrives; };
    for (const auto& [group, exits] : fabric.nodes[index].groups) {
      if (!exits.empty() && std::ranges::max(exits) > fabric.nodes[index].port_count())
        throw std::out_of_range{"madbind::inspect: a group has an exit that its switch does not have"};
      if (std::ranges::none_of(exits, leads_to_member)) continue;
      ends[group].sending.insert(index);
      ends[group].receiving.insert(index);
    }
  }
  audit_members(tables, ends, found);
  group_audit groups{tables};
  for (const auto& [group, switches] : ends) groups.check(group, switches);
  groups.report(found);
}

}  // namespace madbind::inspect
