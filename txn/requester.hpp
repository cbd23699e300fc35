#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <span>

#include "txn/context.hpp"
#include "txn/kernel_backlog.hpp"
#include "txn/operation.hpp"
#include "txn/pacing/pacer.hpp"
#include "txn/time_wait_table.hpp"
#include "txn/window_table.hpp"

namespace madbind::txn {

/// The transactions that this port starts: requests and one-way messages.
class requester {
public:
  requester(context& shared, time_wait_table& time_waits) noexcept
      : shared_{shared},
        time_waits_{time_waits},
        pacer_{shared.settings.limits, shared.settings.holds_tids, shared.counters} {}

  void submit(operation& op, time_point now);
  /// Writes the operation's next packet. False if it has none after all.
  bool emit(operation& op, packet& out, time_point now);
  [[gnu::noinline]] void end(operation& op, outcome result, errc error, time_point now);

  /// `bytes` is at least one MAD long.
  void handle(agent_id agent, const address& source, std::span<const std::byte> bytes, std::size_t size,
              time_point now);
  [[nodiscard]] bool awaits(agent_id agent, const wire::mad_header& reply) const noexcept;
  void handle_expired(agent_id agent, const wire::mad_header& sent, time_point now);
  [[gnu::noinline]] void handle_timeout(operation& op, time_point now);
  /// The transport no longer waits for its reply. Returns the timeout with which it did, or zero.
  duration let_go(operation& op) noexcept;

  [[nodiscard]] txn::pacer& pacer() noexcept { return pacer_; }
  [[nodiscard]] const txn::pacer& pacer() const noexcept { return pacer_; }

private:
  using stage = operation::stage;

  void admit(operation& op);
  void make_ready(operation& op) noexcept;
  void release_credit(operation& op) noexcept;
  void arm(operation& op, time_point step_due) noexcept;
  void fail(operation& op, errc error, time_point now) { end(op, outcome::failed, error, now); }

  [[nodiscard]] duration patience_with_transport(duration timeout) const noexcept;
  void claim_tid(operation& op);
  void release_tid(operation& op, time_point now);
  /// Keeps the TID out of use for as long as packets may still come for it.
  [[gnu::noinline]] void guard_released_tid(operation& op, time_point now);
  /// False if the one in that header is in use.
  bool take_tid(operation& op, const wire::mad_header& header);

  void emit_request(operation& op, packet& out, time_point now);
  [[gnu::noinline]] void emit_copy(operation& op, packet& out);
  void release_copy_tid(operation& op) noexcept;
  [[gnu::noinline]] void retry(operation& op, time_point now);
  [[gnu::noinline]] void follow_sender(operation& op, time_point now);
  void turn_around(operation& op, time_point now);

  [[gnu::noinline]] void confirm_state(operation& op);
  void take_reply(operation& op, const address& source, std::span<const std::byte> bytes, std::size_t size,
                  time_point now);
  [[gnu::noinline]] void handle_stray(agent_id agent, const address& source, const wire::mad& mad, time_point now);
  [[gnu::noinline]] void handle_segment(operation& op, const address& source, const wire::mad& mad, time_point now);
  void follow_receiver(operation& op, time_point now);
  [[gnu::noinline]] void handle_reply(operation& op, message&& reply, time_point now);
  void succeed(operation& op, time_point now);
  void redirect(operation& op, const message& reply, time_point now);
  void pause(operation& op, errc final_error, time_point now);

  context& shared_;
  time_wait_table& time_waits_;
  window_table windows_;
  txn::pacer pacer_;
  kernel_backlog backlog_;
  message arrived_;
  boost::unordered_flat_map<std::uint64_t, operation*> by_tid_;
  /// Far from the small numbers that callers who keep their own TIDs count up from.
  std::uint32_t next_tid_ = 0x8000'0000;
};

}  // namespace madbind::txn
