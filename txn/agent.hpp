#pragma once

#include <boost/circular_buffer.hpp>

#include <madbind/message.hpp>
#include <madbind/types.hpp>

#include "txn/operation.hpp"

namespace madbind::txn {

/// The engine's side of a bind.
struct agent {
  agent_id id{};
  method_set methods;
  /// Its owner does RMPP: segments pass both ways as plain MADs, and the first of a reply answers a request.
  bool raw_segments = false;
  hooked_list<operation, &operation::agent_hook> operations;
  /// Grows on demand. The responder bounds it, and lets a transfer that it has acknowledged pass the bound.
  boost::circular_buffer_space_optimized<message> inbox;
};

}  // namespace madbind::txn
