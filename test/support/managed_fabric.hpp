// A fabric in simulated time, and blocking calls with which a test plays its subnet manager from host1.
#pragma once

#include <madbind/madbind.hpp>

#include "testing.hpp"

namespace madbind::test {

/// By default host1 and host2 are on ports 1 and 2 of leaf1, and host3 and host4 on leaf2. Ports 3 and 4 of a leaf lead
/// to spine1 and spine2.
struct managed_fabric {
  explicit managed_fabric(std::string_view spec = "fat-tree:4,radix=4")
      : fabric{sim::fabric::open(spec, {.simulated_time = true}).value()} {
    fabric.bring_up().value();
    first = walk();
  }

  [[nodiscard]] inspect::snapshot walk(const inspect::walk_options& options = {}) const {
    return inspect::walk(ports, options).value();
  }

  [[nodiscard]] const inspect::snapshot::port& end_port(std::string_view node) const {
    return first.at(first.find(node).value());
  }
  [[nodiscard]] lid lid_of(std::string_view node) const { return end_port(node).lid; }

  /// Gets an attribute of the node, lets `edit` change it, and sets it.
  template <class Value, class Edit>
  Value change(std::string_view node, const Value& which, Edit edit) {
    const smp::target there{end_port(node).route};
    Value value = smp::get(smi, there, which).value();
    edit(value);
    return smp::set(smi, there, value).value();
  }

  void set_route(std::string_view a_switch, std::string_view to, std::uint8_t exit) {
    change(a_switch, smp::linear_block{}, [&](smp::linear_block& table) { table.ports.at(raw(lid_of(to))) = exit; });
  }

  /// Those of the group 0xc000.
  void set_group_exits(std::string_view a_switch, std::initializer_list<unsigned> exits) {
    change(a_switch, smp::multicast_block{}, [&](smp::multicast_block& table) {
      table.port_masks[0] = 0;
      for (const unsigned exit : exits) table.port_masks[0] |= static_cast<std::uint16_t>(1U << exit);
    });
  }

  sim::fabric fabric;
  vendor ports = vendor::open({.custom_transport = fabric.attach().value()}).value();
  bind_handle smi = ports.bind({.mgmt_class = mgmt_class::subnet_directed}).value();
  inspect::snapshot first;  ///< As it was before the test.
};

/// As in "leaf1/3 spine1/1".
inline std::string places(const inspect::snapshot& fabric, std::span<const inspect::port_ref> ports) {
  std::string text;
  for (const inspect::port_ref port : ports)
    text += (text.empty() ? "" : " ") + fabric.nodes.at(port.node).description + '/' + std::to_string(port.number);
  return text;
}

}  // namespace madbind::test
