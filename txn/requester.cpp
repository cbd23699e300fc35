#include "txn/requester.hpp"

#include <algorithm>
#include <bit>
#include <chrono>
#include <utility>

#include "txn/message_access.hpp"
#include "txn/pacing/repeatable.hpp"
#include "txn/reply_rules.hpp"

namespace madbind::txn {
namespace {

using detail::message_access;

// The kernel refuses an unclaimed request by sending it back, RMPP header and all, with this status.
bool is_echoed_refusal(const wire::mad& mad) noexcept {
  return mad.rmpp.type == rmpp::packet_type::data && mad.header.status == raw(mad_status::unsupported_attribute);
}

bool is_for_copy(const operation& op, const wire::mad_header& header) noexcept {
  return op.state.pacing.has_copy_tid && op.state.pacing.copy_tid == static_cast<std::uint32_t>(header.tid);
}

message& place_of_reply(operation& op) noexcept { return op.reply_into != nullptr ? *op.reply_into : op.message; }

/// Undoes confirm_state(), so that the caller gets back what it has submitted.
void restore_request(operation& op) noexcept {
  if (const port_state wanted = op.state.pacing.state_to_confirm; wanted != port_state{})
    wire::port_bits::state.set(op.message.data_as<wire::port_info>(), wanted);
}

void count_latency(counters& into, duration taken) noexcept {
  into.total_latency += taken;
  into.longest_latency = std::max(into.longest_latency, taken);
  const auto bucket = static_cast<std::size_t>(std::bit_width(static_cast<std::uint64_t>(taken.count()) / 1000));
  ++into.latencies[std::min(bucket, into.latencies.size() - 1)];
}

}  // namespace

// A transport's own timer can start late, behind a whole transfer, and its report can be lost.
duration requester::patience_with_transport(duration timeout) const noexcept {
  const duration least = shared_.settings.whole_messages ? std::chrono::seconds{60} : std::chrono::seconds{2};
  return std::clamp<duration>(4 * timeout, least, longest_wait);
}

void requester::submit(operation& op, time_point now) {
  if (op.policy.deadline < longest_wait) op.state.final_due = now + op.policy.deadline;
  if (op.kind == operation_kind::request || shared_.segments(op)) {
    admit(op);
  } else {
    make_ready(op);
  }
}

void requester::admit(operation& op) {
  arm(op, never);
  if (!shared_.settings.paces) return make_ready(op);
  if (is_smp(op.message.mgmt_class())) {
    op.enter(stage::ready);
    return pacer_.submit(op);
  }
  op.enter(stage::queued);
  const std::size_t window = op.policy.window == 0 ? shared_.settings.limits.gmp_window : op.policy.window;
  if (window == UINT32_MAX || windows_.acquire(op, window)) make_ready(op);
}

void requester::make_ready(operation& op) noexcept {
  op.enter(stage::ready);
  if (op.state.pacing.is_paced()) return pacer_.repeat(op);
  shared_.outbox.push(op);
}

void requester::release_credit(operation& op) noexcept {
  if (op.state.pacing.is_paced()) {
    release_copy_tid(op);
    return pacer_.release(op);
  }
  if (operation* heir = windows_.release(op)) make_ready(*heir);
}

void requester::arm(operation& op, time_point step_due) noexcept {
  op.state.step_due = step_due;
  const time_point due = std::min(step_due, op.state.final_due);
  if (due != op.due || !op.timer_hook.is_linked()) shared_.operation_timers.set(op, due);
}

bool requester::take_tid(operation& op, const wire::mad_header& header) {
  const bool lingers = !time_waits_.empty() && time_waits_.find(transaction_key::started_by_us(header)) != nullptr;
  return !lingers && by_tid_.try_emplace(own_key(header), &op).second;
}

void requester::claim_tid(operation& op) {
  wire::mad_header& header = op.message.header();
  // Only the first try may keep the caller's: a TID is given up because its packets could be mistaken.
  const bool keep = op.policy.keep_tid && op.message.tries() == 0;
  header.tid = keep ? header.tid & 0xffffffffU : next_tid_++;

  // A crowded table is rebuilt every so often as keys come and go, so one of the usual size is kept sparse.
  if (by_tid_.size() < 4096 && by_tid_.bucket_count() < 8 * by_tid_.size()) by_tid_.reserve(16 * by_tid_.size());
  while (!take_tid(op, header)) header.tid = next_tid_++;
  op.state.has_tid = true;
}

duration requester::let_go(operation& op) noexcept {
  const duration timeout = std::exchange(op.state.held_for, {});
  if (timeout != duration{}) backlog_.remove(op.message.mgmt_class(), timeout);
  return timeout;
}

void requester::release_tid(operation& op, time_point now) {
  if (!std::exchange(op.state.has_tid, false)) return;
  by_tid_.erase(own_key(op.message.header()));
  if (op.incoming || op.state.held_for != duration{} || op.policy.keep_tid) guard_released_tid(op, now);
}

void requester::guard_released_tid(operation& op, time_point now) {
  const auto key = transaction_key::started_by_us(op.message.header());
  const duration timeout = let_go(op);
  if (op.incoming && op.incoming->receiver) {
    op.incoming->receiver->stop();
    shared_.flush(*op.incoming);
    --shared_.active_receivers;
    ++(op.incoming->receiver->complete() ? shared_.counters.transfers_received : shared_.counters.transfers_failed);
    time_waits_.keep(std::move(op.incoming), now);
  } else if (timeout != duration{}) {
    if (now < op.state.step_due) backlog_.abandon(op.message.mgmt_class(), timeout, now);
    const time_point soonest = now + timeout + patience_with_transport(timeout);
    time_waits_.block(key, op.agent, std::max(soonest, op.state.step_due));
  } else if (op.policy.keep_tid && op.message.is_rmpp() && !op.state.raw_segment) {
    // The peer lingers, and would swallow a new message under this TID. Our own numbers do not come round so soon.
    time_waits_.block(key, op.agent, now + shared_.settings.rmpp.linger);
  }
}

void requester::end(operation& op, outcome result, errc error, time_point now) {
  restore_request(op);
  if (op.sender) shared_.end_transfer(op, now);
  release_tid(op, now);
  release_credit(op);
  shared_.finish(op, result, error);
}

bool requester::emit(operation& op, packet& out, time_point now) {
  if (op.state.pacing.copies != 0) {
    emit_copy(op, out);
    return true;
  }
  if (op.is(stage::ready)) {
    if (now >= op.state.final_due) {
      handle_timeout(op, now);
      return false;
    }
    op.state.first_sent = std::min(op.state.first_sent, now);
    if (!shared_.segments(op)) {
      emit_request(op, out, now);
      return true;
    }
    claim_tid(op);
    ++message_access::tries(op.message);
    const rmpp::sender_options as_request{op.policy.timeout, op.policy.retries, 1, true};
    op.sender = std::make_unique<rmpp::sender>(
        op.message.bytes(), op.kind == operation_kind::request ? as_request : shared_.one_way_transfer());
    op.enter(stage::sending);
  }
  out.bytes.resize(wire::mad_size);
  const bool emitted = op.sender->poll(wire::view<wire::mad>(out.bytes.bytes()), now);
  follow_sender(op, now);
  return emitted;
}

void requester::emit_request(operation& op, packet& out, time_point now) {
  if (op.kind == operation_kind::request) {
    if (!op.state.has_tid) claim_tid(op);
    out.reply_timeout = op.policy.wait_after(op.state.retries_used);
    op.enter(stage::awaiting);
    time_point due = now + out.reply_timeout;
    if (shared_.settings.holds_tids) {
      op.state.held_for = out.reply_timeout;
      due += backlog_.add(op.message.mgmt_class(), out.reply_timeout, now) + patience_with_transport(out.reply_timeout);
    }
    arm(op, due);
  } else if (op.message.tid() == tid{0} && !op.policy.keep_tid) {
    op.message.header().tid = next_tid_++;  // Any other is the caller's: a dialogue of Sends shares one TID.
  }
  ++message_access::tries(op.message);
  out.bytes.assign(op.message.bytes());
}

// The try goes on with its own TID and timer, and a kernel refuses a second request under that TID.
void requester::emit_copy(operation& op, packet& out) {
  release_copy_tid(op);
  out.bytes.assign(op.message.bytes());
  wire::mad_header& header = wire::view<wire::mad_header>(out.bytes.bytes());
  header.tid = next_tid_++;
  while (!take_tid(op, header)) header.tid = next_tid_++;
  op.state.pacing.copy_tid = static_cast<std::uint32_t>(header.tid);
  op.state.pacing.has_copy_tid = true;
  out.reply_timeout = loss_timer::copy_timeout(op);
}

void requester::release_copy_tid(operation& op) noexcept {
  if (!op.state.pacing.has_copy_tid) return;
  op.state.pacing.has_copy_tid = false;
  wire::mad_header header = op.message.header();
  header.tid = op.state.pacing.copy_tid;
  by_tid_.erase(own_key(header));
}

void requester::follow_sender(operation& op, time_point now) {
  if (!op.sender->finished() && !op.sender->failure()) {
    if (op.sender->wants_to_send()) shared_.outbox.push(op);
    return arm(op, op.sender->deadline());
  }
  const errc error = shared_.end_transfer(op, now);
  if (error == errc::timed_out && op.kind == operation_kind::request) ++shared_.counters.timeouts;
  if (error != errc{}) return fail(op, error, now);
  if (op.kind != operation_kind::request) return end(op, outcome::success, {}, now);
  op.enter(stage::awaiting);
  arm(op, now + op.policy.wait_after(op.state.retries_used));
}

// ACK(0) opens the reply's window. Its timeout keeps umad listening, in case the reply is a plain one.
void requester::turn_around(operation& op, time_point now) {
  const wire::mad ack = rmpp::make_ack(op.message.bytes(), rmpp::role::data_sender, 0, 1);
  shared_.send_control(op.agent, op.message.peer(), ack, std::max(op.state.step_due - now, duration{1}));
}

void requester::handle_timeout(operation& op, time_point now) {
  if (now >= op.state.final_due) {
    ++shared_.counters.timeouts;
    return fail(op, errc::deadline_exceeded, now);
  }
  if (op.is(stage::sending)) {
    op.sender->handle_timeout(now);
    follow_sender(op, now);
  } else if (op.is(stage::receiving) && op.incoming->receiver) {
    op.incoming->receiver->handle_timeout(now);
    shared_.flush(*op.incoming);
    follow_receiver(op, now);
  } else {
    retry(op, now);
  }
}

void requester::retry(operation& op, time_point now) {
  operation_queue doomed;
  if (op.state.pacing.is_paced()) {
    release_copy_tid(op);
    pacer_.expired(op, doomed, now);
  }
  while (!doomed.empty()) {
    ++shared_.counters.timeouts;
    ++shared_.counters.smps_abandoned;
    fail(doomed.front(), errc::timed_out, now);
  }
  if (op.is(stage::idle)) return;
  if (op.state.retries_used == op.policy.retries) {
    ++shared_.counters.timeouts;
    return fail(op, op.state.final_error, now);
  }
  ++op.state.retries_used;
  ++shared_.counters.retries;
  if (op.is(stage::awaiting) && shared_.segments(op)) {
    // The peer has the request, so only the turn-around can need repeating.
    ++message_access::tries(op.message);
    arm(op, now + op.policy.wait_after(op.state.retries_used));
    return turn_around(op, now);
  }
  // The transport never reported this TID as expired, or the peer lingers on it.
  if (op.state.held_for != duration{} || (op.message.is_rmpp() && !op.state.raw_segment)) release_tid(op, now);
  arm(op, never);
  make_ready(op);
}

void requester::handle_expired(agent_id agent, const wire::mad_header& sent, time_point now) {
  if (const auto found = by_tid_.find(own_key(sent)); found != by_tid_.end()) {
    operation& op = *found->second;
    if (op.agent == agent && !is_for_copy(op, sent) && let_go(op) != duration{}) handle_timeout(op, now);
  } else if (const reception* entry = time_waits_.find(transaction_key::started_by_us(sent))) {
    if (!entry->receiver && !has_rmpp(sent.mgmt_class)) time_waits_.erase(*entry);
  }
}

bool requester::awaits(agent_id agent, const wire::mad_header& reply) const noexcept {
  const auto found = by_tid_.find(own_key(reply));
  return found != by_tid_.end() && found->second->agent == agent;
}

[[gnu::flatten]] void requester::handle(agent_id agent, const address& source, std::span<const std::byte> bytes,
                                        std::size_t size, time_point now) {
  const auto& mad = wire::view<wire::mad>(bytes);
  const auto found = by_tid_.find(own_key(mad.header));
  if (found == by_tid_.end() || found->second->agent != agent) return handle_stray(agent, source, mad, now);
  operation& op = *found->second;
  const bool is_to_copy = is_for_copy(op, mad.header);
  if (const duration timeout = is_to_copy ? duration{} : let_go(op); timeout != duration{}) {
    // Any packet ends the transport's wait, even one that we turn down, and so our own timer takes over.
    arm(op, std::min(op.state.step_due - patience_with_transport(timeout), now + timeout));
  }
  if (!op.state.pacing.is_paced()) return take_reply(op, source, bytes, size, now);

  const auto& reply = wire::view<wire::smp>(bytes);
  pacer_.heard(op, reply, is_to_copy, now);
  if (op.is(stage::awaiting) && may_have_been_applied(op.message, reply)) return confirm_state(op);
  const port_state wanted = op.state.pacing.state_to_confirm;
  if (!is_to_copy && wanted == port_state{}) return take_reply(op, source, bytes, size, now);

  // The caller sees the reply to what it has sent, whichever packet was answered.
  wire::smp shown = reply;
  shown.header.tid = (reply.header.tid & ~std::uint64_t{0xffffffffU}) | (op.message.header().tid & 0xffffffffU);
  if (wanted != port_state{} && is_plain_success(op.message.header(), reply.header) &&
      wire::port_bits::state.in(wire::view<wire::port_info>(std::span{reply.data})) != wanted) {
    shown.header.status |= raw(mad_status::invalid_value);
  }
  take_reply(op, source, wire::bytes_of(shown), sizeof(shown), now);
}

// A port refuses a change to the state that it is in, so a lost reply would turn a success into a refusal. The Set is
// sent once more with no change of state, and the reply to that tells whether the port is in the state that was wanted.
void requester::confirm_state(operation& op) {
  auto& info = op.message.data_as<wire::port_info>();
  op.state.pacing.state_to_confirm = wire::port_bits::state.in(info);
  wire::port_bits::state.set(info, port_state{});
  arm(op, never);
  make_ready(op);
}

void requester::take_reply(operation& op, const address& source, std::span<const std::byte> bytes, std::size_t size,
                           time_point now) {
  const auto& mad = wire::view<wire::mad>(bytes);
  const bool is_segment = wire::is_rmpp(mad) && !shared_.settings.whole_messages && !op.state.raw_segment;
  const bool takes_whole_reply = op.kind == operation_kind::request && !op.is(stage::receiving);
  // As in Linux, a reply may come from any address: a port has several. But a transfer stays with the one it began by.
  const bool intrudes = op.incoming && peer_key::of(op.incoming->peer) != peer_key::of(source);
  if (intrudes || (!is_segment && !takes_whole_reply)) {
    ++shared_.counters.dropped_unmatched;
  } else if (is_segment) {
    handle_segment(op, source, mad, now);
  } else if (size > std::max(shared_.settings.limits.reply_bytes, wire::mad_size)) {
    message_access::limit(op.message) = "reply_bytes";
    fail(op, errc::message_too_large, now);
  } else if (!op.sender && is_plain_success(op.message.header(), mad.header)) {
    // The usual case, with one copy.
    release_tid(op, now);
    message_access::refill(place_of_reply(op), bytes.first(size), source);
    succeed(op, now);
  } else {
    message_access::refill(arrived_, bytes.first(size), source);
    handle_reply(op, std::move(arrived_), now);
  }
}

void requester::handle_stray(agent_id agent, const address& source, const wire::mad& mad, time_point now) {
  reception* entry = wire::is_rmpp(mad) ? time_waits_.find(transaction_key::started_by_us(mad.header)) : nullptr;
  if (entry != nullptr && entry->agent == agent && peer_key::of(entry->peer) == peer_key::of(source)) {
    time_waits_.handle(*entry, mad, now);
  } else {
    ++shared_.counters.dropped_unmatched;
  }
}

void requester::handle_segment(operation& op, const address& source, const wire::mad& mad, time_point now) {
  const bool is_ack = mad.rmpp.type == rmpp::packet_type::ack;
  if (op.is(stage::sending)) {
    if (op.kind == operation_kind::request && !op.sender->sent_everything() && is_echoed_refusal(mad)) {
      message refusal = message_access::adopt(detail::buffer{wire::bytes_of(mad)}, source);
      refusal.set_rmpp(false);
      return handle_reply(op, std::move(refusal), now);
    }
    op.sender->handle(mad, now);
    follow_sender(op, now);
    if (!op.is(stage::awaiting)) return;
  }
  if (!op.is(stage::receiving)) {
    if (is_ack && op.is(stage::awaiting) && op.message.is_rmpp()) return turn_around(op, now);
    if (!rmpp::starts_transfer(mad)) {
      const auto refusal = rmpp::refusal_of(mad);
      if (refusal) shared_.send_control(op.agent, source, *refusal);
      ++(refusal ? shared_.counters.dropped_malformed : shared_.counters.dropped_unmatched);
      return;
    }
    op.incoming = std::make_unique<reception>();
    op.incoming->key = transaction_key::started_by_us(mad.header);
    op.incoming->agent = op.agent;
    op.incoming->peer = source;
    op.incoming->receiver.emplace(mad, shared_.settings.rmpp, now);
    ++shared_.active_receivers;
    op.enter(stage::receiving);
    op.queue_hook.unlink();  // A retry may have been waiting to go.
  }
  shared_.feed(*op.incoming, mad, shared_.settings.limits.reply_bytes, now);
  follow_receiver(op, now);
}

void requester::follow_receiver(operation& op, time_point now) {
  if (!op.incoming->receiver) return;
  rmpp::receiver& receiver = *op.incoming->receiver;
  if (const auto& why = receiver.failure()) {
    message_access::ending(op.message) = why->status;
    if (error_of(*why) == errc::message_too_large) message_access::limit(op.message) = "reply_bytes";
    fail(op, error_of(*why), now);
  } else if (receiver.complete()) {
    message reply = message_access::adopt(receiver.take_message(), op.incoming->peer);
    release_tid(op, now);
    handle_reply(op, std::move(reply), now);
  } else {
    arm(op, receiver.deadline());
  }
}

void requester::handle_reply(operation& op, message&& reply, time_point now) {
  if (op.policy.retry_busy && is_busy(reply)) {
    ++shared_.counters.busy_replies;
    return pause(op, errc::busy, now);
  }
  if (op.policy.redirects > 0 && is_redirect(reply)) return redirect(op, reply, now);
  if (op.policy.validate && !is_redirect(reply) && !answers(op.message.header(), reply.header())) {
    ++shared_.counters.dropped_invalid_reply;
    return pause(op, errc::invalid_reply, now);
  }
  if (op.sender) shared_.end_transfer(op, now);
  release_tid(op, now);
  message_access::tries(reply) = op.message.tries();
  place_of_reply(op) = std::move(reply);
  succeed(op, now);
}

void requester::succeed(operation& op, time_point now) {
  if (op.reply_into != nullptr) restore_request(op);
  count_latency(shared_.counters, std::max(now - op.state.first_sent, duration{}));
  release_credit(op);
  shared_.finish(op, outcome::success, {});
}

// The try runs its full time: that is the back-off, and the right answer may yet come. The credit is kept, since a
// peer in this state should not get more work in the meantime.
void requester::pause(operation& op, errc final_error, time_point now) {
  op.state.final_error = final_error;
  if (op.is(stage::ready)) return;
  const bool was_in_transfer = op.is(stage::sending) || op.is(stage::receiving);
  if (op.sender) shared_.end_transfer(op, now);
  op.enter(stage::pausing);
  if (final_error == errc::busy && op.state.retries_used == op.policy.retries) return fail(op, final_error, now);
  if (was_in_transfer) arm(op, now + op.policy.wait_after(op.state.retries_used));
}

void requester::redirect(operation& op, const message& reply, time_point now) {
  if (op.state.redirects_used == op.policy.redirects) return fail(op, errc::too_many_redirects, now);
  const std::optional<address> target = redirect_target(reply, op.message.peer(), shared_.port.pkeys);
  if (!target) return fail(op, errc::unusable_redirect, now);
  ++op.state.redirects_used;
  ++shared_.counters.redirects;
  if (op.sender) shared_.end_transfer(op, now);
  release_tid(op, now);
  release_credit(op);
  message_access::peer(op.message) = *target;
  op.state.retries_used = 0;
  op.state.final_error = errc::timed_out;
  admit(op);
}

}  // namespace madbind::txn
