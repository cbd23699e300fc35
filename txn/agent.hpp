#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <list>
#include <memory>

#include <madbind/message.hpp>
#include <madbind/types.hpp>

#include "txn/admission/controller.hpp"
#include "txn/operation.hpp"
#include "txn/transaction_key.hpp"

namespace madbind::txn {

/// The engine's side of a bind.
struct agent {
  agent_id id{};
  method_set methods;
  /// Its owner does RMPP: segments pass both ways as plain MADs, and the first of a reply answers a request.
  bool raw_segments = false;
  hooked_list<operation, &operation::agent_hook> operations;
  /// The responder bounds it, and lets a transfer that it has acknowledged pass the bound.
  std::list<message> inbox;
  /// How many of those are from each peer. It is kept only from when the inbox is full until it is half empty.
  boost::unordered_flat_map<peer_key, std::size_t> crowd;
  /// An SA's queries wait here, and not in the inbox.
  std::unique_ptr<admission::controller> queries;
  /// So do its Sets and Deletes, if the program is known to end each one.
  std::unique_ptr<admission::controller> changes;
  std::uint64_t left_inbox = 0;
  std::uint64_t entered_admission = 0;
  bool took_inbox_last = true;
  bool took_change_last = false;
};

}  // namespace madbind::txn
