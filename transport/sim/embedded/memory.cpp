#include "transport/sim/embedded/memory.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "transport/base/memory.hpp"
#include "transport/sim/fabric/hardware.hpp"

namespace madbind::sim {
namespace {

std::size_t bytes_for(const topology& layout, bool with_routes) noexcept {
  std::size_t bytes = layout.nodes.size() * sizeof(node);
  std::size_t switches = 0;
  for (const topology::node& next : layout.nodes) {
    bytes += next.ports.size() * sizeof(port);
    switches += next.is_switch() ? 1U : 0U;
  }
  return bytes + (with_routes ? switches * std::min<std::size_t>(layout.nodes.size(), last_unicast_lid) : 0);
}

}  // namespace

result<void> check_memory_for(const topology& layout, bool with_routes) {
  const std::size_t bytes = bytes_for(layout, with_routes);
  if (base::has_memory_for(bytes)) return {};
  return error{errc::bad_topology, fmt::format("a fabric of these {} nodes needs {} MB of memory, which is more than "
                                               "is available",
                                               layout.nodes.size(), bytes / 1'000'000)};
}

error out_of_memory() { return {errc::bad_topology, "the fabric is too large for the memory available"}; }

}  // namespace madbind::sim
