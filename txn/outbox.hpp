#pragma once

#include <algorithm>
#include <array>
#include <boost/circular_buffer.hpp>
#include <cstddef>
#include <cstdint>

#include <madbind/address.hpp>
#include <madbind/detail/buffer.hpp>
#include <madbind/wire/mad.hpp>

#include "txn/operation.hpp"

namespace madbind::txn {

/// What the engine asks the transport to send.
struct packet {
  agent_id agent{};
  address peer;
  duration reply_timeout{};
  detail::buffer bytes;
  operation* origin = nullptr;  ///< Null for a control packet, and once the operation has finished.
};

/// A packet that belongs to no operation's own flow: an ACK, STOP or ABORT, or an automatic reply.
struct control_packet {
  agent_id agent;
  address peer;
  duration reply_timeout;
  wire::mad mad;
};

/// Decides what is sent next. Each kind of traffic has its own queue and the queues take turns, so that none can
/// starve another when the transport is slow.
class outbox {
public:
  /// Does nothing if the operation is already waiting.
  void push(operation& waiting) noexcept {
    if (!waiting.queue_hook.is_linked()) queues_[queue_of(waiting)].push_back(waiting);
    is_drained_ = false;
  }

  [[nodiscard]] bool empty() const noexcept {
    return controls_.empty() && (is_drained_ || std::ranges::all_of(queues_, &operation_queue::empty));
  }

  operation* pop() noexcept {
    for (std::size_t turn = turn_; !is_drained_ && turn != turn_ + queues_.size(); ++turn) {
      operation_queue& queue = queues_[turn % queues_.size()];
      if (queue.empty()) continue;
      turn_ = turn + 1;
      operation& next = queue.front();
      queue.pop_front();
      return &next;
    }
    is_drained_ = true;
    return nullptr;
  }

  /// False if there is no room. Control packets are all of a kind that the protocol can lose.
  bool push_control(const control_packet& control) {
    if (controls_.capacity() == 0) controls_.set_capacity({8192, 16});  // Most ports never send one.
    if (controls_.full()) return false;
    controls_.push_back(control);
    return true;
  }

  bool pop_control(packet& out) {
    if (controls_.empty()) return false;
    const control_packet& next = controls_.front();
    out.agent = next.agent;
    out.peer = next.peer;
    out.reply_timeout = next.reply_timeout;
    out.bytes.assign(wire::bytes_of(next.mad));
    out.origin = nullptr;
    controls_.pop_front();
    return true;
  }

private:
  enum traffic : std::uint8_t { smps, replies, requests, segments, queue_count };

  static traffic queue_of(const operation& waiting) noexcept {
    if (is_smp(waiting.message.mgmt_class())) return smps;
    if (waiting.sender) return segments;
    return waiting.kind == operation_kind::reply ? replies : requests;
  }

  std::array<operation_queue, queue_count> queues_;
  std::size_t turn_ = 0;
  bool is_drained_ = true;  ///< A sweep's SMPs all pass the pacer instead, and should not pay for a search here.
  boost::circular_buffer_space_optimized<control_packet> controls_;
};

}  // namespace madbind::txn
