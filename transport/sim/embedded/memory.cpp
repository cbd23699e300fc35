#include "transport/sim/embedded/memory.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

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
  return bytes + (with_routes ? switches * std::min<std::size_t>(layout.nodes.size(), highest_unicast_lid) : 0);
}

/// What the machine has free, or less if a control group that we are in allows less.
std::size_t bytes_available() {
  std::size_t kibibytes = 0;
  std::ifstream memory{"/proc/meminfo"};
  for (std::string key, rest; memory >> key; std::getline(memory, rest)) {
    if (std::size_t value = 0; (key == "MemAvailable:" || key == "SwapFree:") && memory >> value) kibibytes += value;
  }
  std::size_t most = kibibytes == 0 ? SIZE_MAX : kibibytes << 10;
  std::ifstream groups{"/proc/self/cgroup"};
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::filesystem::path group = line.substr(4);; group = group.parent_path()) {
      if (std::size_t limit = 0; std::ifstream{"/sys/fs/cgroup" / group / "memory.max"} >> limit)
        most = std::min(most, limit);
      if (!group.has_relative_path()) break;
    }
  }
  return most;
}

bool fits_address_space(std::size_t bytes) noexcept {
  void* trial = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return trial != MAP_FAILED && ::munmap(trial, bytes) == 0;
}

}  // namespace

result<void> check_memory_for(const topology& layout, bool with_routes) {
  constexpr std::size_t trifle = std::size_t{16} << 20;
  const std::size_t bytes = bytes_for(layout, with_routes);
  if (bytes < trifle || (bytes <= bytes_available() && fits_address_space(bytes))) return {};
  return error{errc::bad_topology, fmt::format("a fabric of these {} nodes needs {} MB of memory, which is more than "
                                               "is available",
                                               layout.nodes.size(), bytes / 1'000'000)};
}

error out_of_memory() { return {errc::bad_topology, "the fabric is too large for the memory available"}; }

}  // namespace madbind::sim
