#include "transport/ib/audit/counterparts.hpp"

#include <algorithm>
#include <string>
#include <unordered_map>

#include "transport/base/text.hpp"
#include "transport/ib/audit/naming.hpp"

namespace madbind::inspect {
namespace {

std::string folded(std::string_view name) { return base::in_lower_case(base::trim(name)); }

/// The ways in which a plan may spell a node, from the most exact.
enum class spelling : std::uint8_t { exact, any_case, switch_name, host_name };

std::string spelt(const snapshot::node& node, spelling how) {
  if (how == spelling::exact) return node.description;
  if (how == spelling::any_case) return folded(node.description);
  const std::string name = folded(name_of_managed_switch(node.description).value_or(node.description));
  // An adapter is "HOST DEVICE".
  return how == spelling::switch_name || node.is_switch() || has_factory_name(node) ? name
                                                                                    : name.substr(0, name.find(' '));
}

class matcher {
public:
  matcher(const snapshot& expected, const snapshot& found)
      : expected_{expected}, found_{found}, match_(expected.nodes.size()), taken_(found.nodes.size()) {}

  std::vector<counterpart> match() && {
    by_guid(false);
    for (const spelling how : {spelling::exact, spelling::any_case, spelling::switch_name, spelling::host_name})
      by_name(how);
    by_guid(true);
    by_place();
    return std::move(match_);
  }

private:
  void pair(node_index wanted, node_index actual, counterpart::evidence by = counterpart::evidence::identity) {
    match_[wanted] = {actual, by};
    taken_[actual] = true;
  }

  /// A GUID that was invented for a file means something only on a simulated fabric that was made from that file.
  void by_guid(bool invented) {
    std::unordered_map<guid, node_index> owners;
    for (node_index index = 0; index < found_.nodes.size(); ++index) owners.emplace(found_.nodes[index].guid, index);
    for (node_index index = 0; index < found_.nodes.size(); ++index) {
      for (const snapshot::port& end : found_.nodes[index].ports) {
        if (end.guid != guid{}) owners.emplace(end.guid, index);
      }
    }
    for (node_index index = 0; index < expected_.nodes.size(); ++index) {
      const snapshot::node& node = expected_.nodes[index];
      const auto owner = owners.find(node.guid);
      if (node.guid_is_invented != invented || match_[index].node != no_node || owner == owners.end()) continue;
      if (!invented || (!taken_[owner->second] && found_.nodes[owner->second].description == node.description))
        pair(index, owner->second);
    }
  }

  void by_name(spelling how) {
    struct namesakes {
      std::vector<node_index> expected;
      std::vector<node_index> found;
    };
    std::unordered_map<std::string, namesakes> by_spelling;
    // A plan that names the adapter means that one, and not just any of its host.
    const spelling of_plan = std::min(how, spelling::switch_name);
    for (node_index index = 0; index < expected_.nodes.size(); ++index)
      by_spelling[spelt(expected_.nodes[index], of_plan)].expected.push_back(index);
    for (node_index index = 0; index < found_.nodes.size(); ++index)
      by_spelling[spelt(found_.nodes[index], how)].found.push_back(index);
    for (const auto& [text, both] : by_spelling) {
      if (both.expected.size() == 1 && both.found.size() == 1 && match_[both.expected[0]].node == no_node &&
          !taken_[both.found[0]])
        pair(both.expected[0], both.found[0]);
    }
  }

  /// Goes out from the nodes that are known, since a switch that is found so makes its own neighbors known.
  void by_place() {
    std::vector<node_index> known;
    for (node_index index = 0; index < match_.size(); ++index) {
      if (match_[index].node != no_node) known.push_back(index);
    }
    for (std::size_t next = 0; next < known.size(); ++next) {
      const std::vector<snapshot::port>& planned = expected_.nodes[known[next]].ports;
      const std::vector<snapshot::port>& actual = found_.nodes[match_[known[next]].node].ports;
      for (std::size_t number = 1; number < std::min(planned.size(), actual.size()); ++number) {
        if (try_place(planned[number].peer, actual[number].peer)) known.push_back(planned[number].peer.node);
      }
    }
  }

  bool try_place(port_ref wanted, port_ref actual) {
    if (wanted.node == no_node || actual.node == no_node || wanted.number != actual.number) return false;
    if (match_[wanted.node].node != no_node || taken_[actual.node]) return false;
    using enum counterpart::evidence;
    const snapshot::node& plan = expected_.nodes[wanted.node];
    const snapshot::node& there = found_.nodes[actual.node];
    const std::string name = spelt(plan, spelling::switch_name);
    const bool is_namesake = name == spelt(there, spelling::switch_name) || name == spelt(there, spelling::host_name);
    if (!is_namesake && !has_factory_name(there)) return false;
    // An aggregation node comes and goes with its switch.
    const bool is_same =
        there.is_aggregation_node() ? plan.is_aggregation_node() : is_namesake && plan.guid_is_invented;
    if (there.is_aggregation_node() && !is_same) return false;
    pair(wanted.node, actual.node, is_same ? identity : plan.guid_is_invented ? place : stand_in);
    return true;
  }

  const snapshot& expected_;
  const snapshot& found_;
  std::vector<counterpart> match_;
  std::vector<bool> taken_;  ///< By node that was found.
};

}  // namespace

std::vector<counterpart> counterparts(const snapshot& expected, const snapshot& found) {
  return matcher{expected, found}.match();
}

}  // namespace madbind::inspect
