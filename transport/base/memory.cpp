#include "transport/base/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>

namespace madbind::base {
namespace {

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

bool has_memory_for(std::size_t bytes) {
  constexpr std::size_t trifle = std::size_t{16} << 20;
  return bytes < trifle || (bytes <= bytes_available() && fits_address_space(bytes));
}

}  // namespace madbind::base
