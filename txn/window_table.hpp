#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstddef>
#include <cstdint>

#include "txn/operation.hpp"

namespace madbind::txn {

/// Of its class and its way. A hash rather than the route itself: at worst, two destinations in 2^64 share a window.
std::uint64_t window_key(const message& request) noexcept;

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

  window& window_for(std::uint64_t key);

  boost::unordered_flat_map<std::uint64_t, window> windows_;
  /// Requests come in runs to one destination, so the last window is kept at hand.
  window* last_ = nullptr;
  std::uint64_t last_key_ = 0;
};

}  // namespace madbind::txn
