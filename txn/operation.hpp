#pragma once

#include <chrono>
#include <cstdint>
#include <memory>

#include <madbind/error.hpp>
#include <madbind/message.hpp>
#include <madbind/options.hpp>
#include <madbind/types.hpp>

#include "rmpp/sender.hpp"
#include "txn/pacing/smp_state.hpp"
#include "txn/reception.hpp"
#include "txn/timer_wheel.hpp"

namespace madbind::txn {

/// request_options with nothing left unset.
struct request_policy {
  duration timeout = std::chrono::milliseconds{250};
  duration deadline = duration::max();
  double backoff = 2;
  unsigned retries = 3;
  unsigned redirects = 4;
  std::uint32_t window = 0;  ///< Zero for that of the limits.
  bool retry_busy = true;
  bool validate = true;
  bool keep_tid = false;

  [[nodiscard]] request_policy with(const request_options& options) const noexcept;
  [[nodiscard]] bool valid() const noexcept;
  /// The wait after a request's `retry`-th repeat.
  [[nodiscard]] duration wait_after(unsigned retry) const noexcept;
};

/// A wait this long is as good as endless, and adding a few of them to a time cannot overflow.
inline constexpr duration longest_wait = std::chrono::hours{24 * 365 * 10};

enum class operation_kind : std::uint8_t { request, one_way, reply };

enum class outcome : std::uint8_t {
  success,
  cancelled,
  send_failed,  ///< The transport refused a packet; its caller has the reason.
  failed,       ///< See operation::error.
};

/// One submission, from engine::submit until engine::poll_finished returns it. The caller owns it, and fills in
/// `agent`, `kind`, `policy` and `message`; the engine allocates nothing for a message of one MAD.
struct operation : timer {
  agent_id agent{};
  operation_kind kind = operation_kind::request;
  request_policy policy;
  /// What to send, with its destination as peer(). A request's reply replaces it.
  madbind::message message;
  /// If it is set, the reply goes there, and `message` stays the request.
  madbind::message* reply_into = nullptr;

  enum class stage : std::uint8_t {
    idle,       ///< Not submitted, or finished.
    queued,     ///< Behind its destination's window.
    ready,      ///< Waiting for the transport.
    sending,    ///< By RMPP.
    awaiting,   ///< Sent; no reply yet.
    pausing,    ///< Between a reply that would not do and the next try.
    receiving,  ///< The reply, by RMPP.
  };

  [[nodiscard]] bool is(stage wanted) const noexcept { return stage_ == wanted; }
  /// The only way to another stage. It asserts that the step is allowed, and that the operation holds what that stage
  /// needs.
  void enter(stage next) noexcept;

  /// Packed, since a port may have a million.
  struct progress {
    bool has_tid = false;
    bool has_credit = false;
    bool counted : 1 = false;
    bool raw_segment : 1 = false;  ///< As its agent has it.
    std::uint8_t packets_in_batch = 0;
    errc final_error : 8 = errc::timed_out;  ///< The error if the retries run out.
    unsigned retries_used = 0;
    unsigned redirects_used = 0;
    smp_state pacing;
    std::uint64_t destination = 0;  ///< The key of its window, or of its route.
    duration held_for{};  ///< The timeout with which the transport still waits for a reply to this TID, if it does.
    time_point first_sent = never;
    time_point step_due = never;
    time_point final_due = never;
  } state;

  std::unique_ptr<rmpp::sender> sender;
  std::unique_ptr<reception> incoming;
  auto_hook queue_hook;  ///< A window's queue, the outbox, or the finished list.
  auto_hook agent_hook;
  auto_hook port_hook;

  std::uint32_t pages_charged : 24 = 0;  ///< To the outgoing_budget.
  errc error : 8 {};
  txn::outcome outcome = outcome::success;

private:
  stage stage_ = stage::idle;
};

using operation_queue = hooked_list<operation, &operation::queue_hook>;

}  // namespace madbind::txn
