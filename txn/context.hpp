#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <madbind/counters.hpp>
#include <madbind/limits.hpp>

#include "txn/operation.hpp"
#include "txn/outbox.hpp"
#include "txn/outgoing_budget.hpp"
#include "txn/reception.hpp"
#include "txn/timer_wheel.hpp"

namespace madbind::txn {

struct settings {
  madbind::limits limits{};
  rmpp_timing rmpp{};
  bool holds_tids = false;      ///< As in madbind::capabilities.
  bool whole_messages = false;  ///< As in madbind::capabilities.
  bool paces = true;            ///< Otherwise there are no windows at all, as in a kernel.
};

/// What the engine needs to know of its port.
struct port_facts {
  bool carries_gmps = true;
  std::vector<pkey> pkeys{};
};

/// What the parts of an engine share.
struct context {
  static constexpr std::size_t batch_size = 64;

  explicit context(const txn::settings& chosen) : settings{chosen} {}

  /// Hands the operation back to its owner. It must have left the requester's or responder's tables.
  void finish(operation& done, outcome result, errc error = {}) noexcept;

  void send_control(agent_id agent, const address& peer, const wire::mad& mad, duration reply_timeout = {});

  /// Gives the receiver a packet, and sends whatever it answers.
  void feed(reception& transfer, const wire::mad& mad, std::size_t bytes_allowed, time_point now);
  void flush(reception& transfer);

  /// Whether our own RMPP carries this message, rather than none, the transport's or the caller's.
  [[nodiscard]] bool segments(const operation& op) const noexcept {
    return !settings.whole_messages && !op.state.raw_segment && op.message.is_rmpp();
  }

  /// Options for a transfer that expects no reply.
  [[nodiscard]] rmpp::sender_options one_way_transfer() const noexcept {
    return {.ack_timeout = settings.rmpp.ack_timeout, .retries = settings.rmpp.retries};
  }

  /// Ends the operation's outgoing transfer, telling the peer if it is not over. Returns the error, if it failed.
  errc end_transfer(operation& owner, time_point now);

  /// The one at `batch_end`. The batch grows as it is needed, at first one by one, since most ports send little.
  packet& vacant_packet() {
    if (batch_end < batch.size()) return batch[batch_end];
    if (batch_end == batch.capacity()) batch.reserve(batch_end < 4 ? batch_end + 1 : 4 * batch_end);
    return batch.emplace_back();
  }
  [[nodiscard]] std::span<packet> offered_packets() noexcept {
    return std::span{batch}.subspan(batch_begin, batch_end - batch_begin);
  }

  txn::settings settings;
  port_facts port;
  madbind::counters counters;
  txn::outbox outbox;
  outgoing_budget outgoing;
  timer_wheel operation_timers;
  operation_queue finished;
  std::size_t pending_smps = 0;
  std::size_t pending_sends = 0;
  std::size_t active_receivers = 0;
  std::size_t unsolicited_bytes = 0;  ///< In peers' transfers, and in long messages that wait to be received.
  time_point last_smp_reply{};

  /// Packets from `batch_begin` to `batch_end` have been offered to the transport and not yet taken.
  std::vector<packet> batch;
  std::size_t batch_begin = 0;
  std::size_t batch_end = 0;
};

/// To `unsolicited_bytes`. Single MADs are bounded by their number instead.
constexpr std::size_t bytes_charged_for(std::size_t size) noexcept { return size > wire::mad_size ? size : 0; }

/// The error for an incoming transfer that ended so.
errc error_of(const rmpp::fault& why) noexcept;

}  // namespace madbind::txn
