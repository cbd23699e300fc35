#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include <madbind/address.hpp>
#include <madbind/wire/mad.hpp>

#include "rmpp/receiver.hpp"
#include "txn/timer_wheel.hpp"
#include "txn/transaction_key.hpp"

namespace madbind::txn {

/// The receiving side of a transaction: a transfer under way, or what remains of one that has ended.
struct reception : timer {
  transaction_key key;
  agent_id agent{};
  address peer;
  /// Absent in an entry that only swallows packets and keeps its TID out of use.
  std::optional<rmpp::receiver> receiver;
  /// Nothing else would repair the loss of a plain reply to an RMPP request, since the request is never resent.
  std::unique_ptr<wire::mad> plain_reply;
  std::size_t bytes_charged = 0;
  auto_hook age_hook;
};

}  // namespace madbind::txn
