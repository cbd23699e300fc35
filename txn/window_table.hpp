#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstddef>
#include <cstdint>

#include "txn/operation.hpp"

namespace madbind::txn {

/// Credits for each destination and kind of traffic. A window exists only while it has something in flight.
class window_table {
public:
  /// Gives the operation a credit, or queues it and returns false.
  bool acquire(operation& request, std::size_t window_size);

  /// Takes the operation out of its window. Returns the one that inherits its credit, if any.
  operation* release(operation& request) noexcept;

private:
  struct window {
    std::size_t in_flight = 0;
    operation_queue waiting;
  };

  boost::unordered_flat_map<std::uint64_t, window> windows_;
};

}  // namespace madbind::txn
