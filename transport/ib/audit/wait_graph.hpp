#pragma once

#include <boost/unordered/unordered_flat_set.hpp>
#include <cstdint>
#include <vector>

namespace madbind::inspect {

/// Which channels wait for which.
class wait_graph {
public:
  void add(std::uint32_t waiting, std::uint32_t awaited) { waits_.insert(std::uint64_t{waiting} << 32 | awaited); }

  /// One for each set of channels that all wait for each other: the shortest through its lowest channel.
  [[nodiscard]] std::vector<std::vector<std::uint32_t>> cycles() const;

private:
  boost::unordered_flat_set<std::uint64_t> waits_;
};

}  // namespace madbind::inspect
