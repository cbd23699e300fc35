#include "txn/context.hpp"

#include <algorithm>
#include <utility>

#include "txn/message_access.hpp"

namespace madbind::txn {
namespace {

// Linux posts 512 receive buffers for a whole port, so the windows of all transfers together stay below that.
constexpr std::size_t segments_granted_in_all = 448;
constexpr std::size_t smallest_shared_window = 4;

}  // namespace

errc error_of(const rmpp::fault& why) noexcept {
  if (why.by_peer) return why.type == rmpp::packet_type::stop ? errc::transfer_stopped : errc::transfer_aborted;
  if (why.status == rmpp::status::resources_exhausted) return errc::message_too_large;
  if (why.status == rmpp::status::total_time_too_long || why.status == rmpp::status::too_many_retries) {
    return errc::transfer_stalled;
  }
  return errc::protocol_violation;
}

void context::finish(operation& done, outcome result, errc error) noexcept {
  if (done.state.packets_in_batch != 0) {
    for (packet& offered : offered_packets()) {
      if (offered.origin == &done) offered.origin = nullptr;
    }
  }
  if (done.state.counted && done.kind == operation_kind::request) {
    --counters.requests_pending;
    ++(result == outcome::success ? counters.requests_answered : counters.requests_failed);
    if (is_smp(done.message.mgmt_class())) --pending_smps;
  } else if (done.state.counted) {
    --pending_sends;
  }
  if (done.pages_charged != 0) outgoing.release(done);
  done.outcome = result;
  done.error = error;
  done.enter(operation::stage::idle);
  done.state = operation::progress{};
  done.timer_hook.unlink();
  done.agent_hook.unlink();
  done.queue_hook.unlink();
  finished.push_back(done);
}

void context::send_control(agent_id agent, const address& peer, const wire::mad& mad, duration reply_timeout) {
  if (!outbox.push_control({agent, peer, reply_timeout, mad})) ++counters.dropped_overload;
}

void context::feed(reception& transfer, const wire::mad& mad, std::size_t bytes_allowed, time_point now) {
  if (!transfer.receiver) return;
  const std::size_t share = segments_granted_in_all / std::max<std::size_t>(active_receivers, 1);
  const std::size_t window = std::min(settings.limits.rmpp_window, std::max(share, smallest_shared_window));
  transfer.receiver->handle(mad, {bytes_allowed, static_cast<std::uint32_t>(window)}, now);
  flush(transfer);
}

void context::flush(reception& transfer) {
  wire::mad answer;  // Not cleared, which would cost every segment.
  if (transfer.receiver && transfer.receiver->poll(answer)) send_control(transfer.agent, transfer.peer, answer);
}

errc context::end_transfer(operation& owner, time_point now) {
  const std::unique_ptr<rmpp::sender> sender = std::move(owner.sender);
  owner.queue_hook.unlink();
  counters.segments_resent += sender->segments_resent();
  detail::message_access::tries(owner.message) += sender->retries_used();
  sender->abort();
  const std::optional<rmpp::fault>& why = sender->failure();
  if (!why) {
    ++counters.transfers_sent;
    return {};
  }
  ++counters.transfers_failed;
  if (wire::mad ending{}; sender->poll(ending, now)) send_control(owner.agent, owner.message.peer(), ending);
  if (why->by_peer || why->status != rmpp::status::too_many_retries) {
    detail::message_access::ending(owner.message) = why->status;
    return error_of(*why);
  }
  if (sender->sent_everything() && owner.kind != operation_kind::request) return errc::transfer_unconfirmed;
  return sender->heard_from_peer() ? errc::transfer_stalled : errc::timed_out;
}

}  // namespace madbind::txn
