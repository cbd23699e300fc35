#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "transport/base/environment.hpp"
#include "transport/sim/fabric/hardware.hpp"

namespace madbind::sim {

template <class... Values>
[[noreturn]] void refuse(errc code, fmt::format_string<Values...> why, Values&&... values) {
  throw failure{{code, fmt::format(why, std::forward<Values>(values)...)}};
}

/// A fabric's nodes, and how a user names them.
class inventory {
public:
  explicit inventory(topology& layout) : vantage{layout.vantage}, default_node_{default_node_of(layout)} {
    nodes = power_on(layout);
  }

  /// The node with that name, GUID or description, and the port to prefer there: the one whose GUID it was, else
  /// the first that is linked. Empty text is the default node.
  [[nodiscard]] result<port_ref> find(std::string_view text) const;
  /// Those whose description is "SERVER DEVICE", in the order of their device names.
  [[nodiscard]] result<std::vector<base::adapter>> adapters_of(std::string_view server) const;

  [[nodiscard]] port& at(port_ref place) { return nodes[place.node].ports[place.number]; }
  [[nodiscard]] const port& at(port_ref place) const { return nodes[place.node].ports[place.number]; }
  /// Null unless there is such a port, and it is an end port.
  [[nodiscard]] port* end_port(port_ref place) noexcept;

  // These throw `failure` if there is none.
  node& node_named(std::string_view text) { return nodes[find(text).value().node]; }
  enum class use : std::uint8_t { any, socket, cable };
  port& port_named(std::string_view node_name, std::uint8_t number, use wanted);

  node_list nodes;
  port_ref vantage;

private:
  [[nodiscard]] port_ref usual_port(const node& owner) const;
  [[nodiscard]] std::optional<port_ref> find_guid(guid wanted) const;

  node_index default_node_;  ///< Chosen at loading, so that new cables do not move the programs there.
};

}  // namespace madbind::sim
