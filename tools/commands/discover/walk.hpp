// Finding a fabric's nodes and cables by directed routes, which needs no subnet manager.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "tools/cli/common_options.hpp"
#include "transport/sim/topology/topology.hpp"

namespace madbind::tools {

/// Something that the walk had to go on without.
struct gap {
  sim::port_ref at;
  bool beyond = false;  ///< It is about whatever is at the other end of that port's cable.
  std::string cause;
};

struct findings {
  sim::topology fabric;
  /// The switches, then the rest, each by GUID: the same however the replies came in.
  std::vector<sim::node_index> order;
  std::vector<gap> gaps;
};

struct walk_arguments {
  port_arguments port;
  std::optional<std::size_t> window;

  [[nodiscard]] request_options requests() const;
};

void add_walk_options(command& to, walk_arguments& into);

findings walk(const vendor& ports, const walk_arguments& given);

/// As in: "leaf1" (0x0200000002000001) port 3
std::string place_of(const sim::topology& fabric, sim::port_ref port);
std::string sentence_for(const findings& found, const gap& missing);

}  // namespace madbind::tools
