// A snapshot in which a test plants faults.
#pragma once

#include "managed_fabric.hpp"

namespace madbind::test {

/// A walked fabric, with a master at host1.
struct edited_fabric {
  explicit edited_fabric(std::string_view spec = "fat-tree:4,radix=4") : seen{managed_fabric{spec}.first} {
    seen.is_unmanaged = false;
    seen.lacks.clear();
    start_sm("host1", smp::sm_state::master);
  }

  [[nodiscard]] inspect::port_ref place(std::string_view node) const { return seen.find(node).value(); }
  inspect::snapshot::node& node(std::string_view name) { return seen.nodes[place(name).node]; }
  inspect::snapshot::port& port(inspect::port_ref at) { return seen.nodes[at.node].ports[at.number]; }
  inspect::snapshot::port& end(std::string_view name) { return port(place(name)); }
  std::uint8_t& exit_for(std::string_view a_switch, std::string_view to) {
    return node(a_switch).routes.at(raw(end(to).lid));
  }

  void start_sm(std::string_view name, std::optional<smp::sm_state> state) {
    end(name).is_sm = true;
    end(name).sm_state = state;
  }

  /// All of leaf1's and leaf2's traffic for each other's hosts goes by spine1.
  void route_by_spine1() {
    for (const char* to : {"host3", "host4"}) exit_for("leaf1", to) = 3;
    for (const char* to : {"host1", "host2"}) exit_for("leaf2", to) = 3;
  }

  /// Calls `edit` for both ends of the cable.
  void at_both_ends(inspect::port_ref one, const std::function<void(inspect::snapshot::port&)>& edit) {
    edit(port(one));
    edit(port(port(one).peer));
  }

  void cut(inspect::port_ref one) {
    port(port(one).peer) = {.state = port_state::down};
    port(one) = {.state = port_state::down};
  }

  /// A line for each finding: its kind, its ports, and the pairs of hosts that it cuts off.
  [[nodiscard]] std::string verdict() const {
    std::string text;
    for (const inspect::finding& found : inspect::audit(seen)) {
      text += (text.empty() ? "" : "\n") + std::string{to_string(found.kind)} + ": " + places(seen, found.ports) +
              " cuts " + std::to_string(found.host_pairs);
    }
    return text;
  }
  [[nodiscard]] std::string first_text() const { return inspect::audit(seen).at(0).text; }
  [[nodiscard]] bool is_unchecked(inspect::aspect side) const {
    return std::ranges::count(not_checked(seen), side) != 0;
  }

  inspect::snapshot seen;
};

}  // namespace madbind::test
