#include "txn/responder.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "txn/message_access.hpp"

namespace madbind::txn {
namespace {

using detail::message_access;

// Enough for an inbox to take a burst without allocating.
constexpr std::size_t most_spare_places = 128;

transaction_key key_of(const operation& reply) noexcept {
  return transaction_key::started_by(reply.message.peer(), reply.message.header());
}

std::size_t room_left(std::size_t limit, std::size_t used) noexcept { return limit - std::min(limit, used); }

/// Null for a request that goes to the inbox.
admission::controller* admission_for(const agent& owner, const wire::mad_header& header) noexcept {
  if (admission::is_query(header.method)) return owner.queries.get();
  return admission::is_change(header.method) ? owner.changes.get() : nullptr;
}

/// All requests keep the order of their arrival. An SA that is behind gives each sort every other turn. Null if it is
/// the inbox's turn.
admission::controller* admission_in_turn(const agent& owner) noexcept {
  const auto if_ready = [](const auto& of) { return of && of->next() != nullptr ? of.get() : nullptr; };
  admission::controller* first = if_ready(owner.queries);
  if (admission::controller* const changes = if_ready(owner.changes)) {
    const bool goes_first =
        first == nullptr || (first->is_behind() || changes->is_behind()
                                 ? !owner.took_change_last
                                 : changes->next()->position.in_admission < first->next()->position.in_admission);
    if (goes_first) first = changes;
  }
  if (first == nullptr || owner.inbox.empty()) return first;
  return (first->is_behind() ? owner.took_inbox_last : first->next()->position.in_inbox <= owner.left_inbox) ? first
                                                                                                             : nullptr;
}

}  // namespace

void responder::submit(operation& reply) {
  reception* request = has_rmpp(reply.message.mgmt_class()) ? time_waits_.find(key_of(reply)) : nullptr;
  if (shared_.segments(reply)) {
    if (!replies_.emplace(key_of(reply), &reply).second) {
      return shared_.finish(reply, outcome::failed, errc::duplicate_reply);
    }
    // No waiting for the requester's ACK(0): some never send it, and a late one still widens the window.
    rmpp::sender_options options = shared_.one_way_transfer();
    if (request != nullptr && request->receiver) options.opening_window = request->receiver->reply_window();
    reply.sender = std::make_unique<rmpp::sender>(reply.message.bytes(), options);
  } else if (request != nullptr) {
    request->plain_reply = std::make_unique<wire::mad>(reply.message.headers<wire::mad>());
  }
  reply.enter(reply.sender ? operation::stage::sending : operation::stage::ready);
  message_access::tries(reply.message) = 1;
  shared_.outbox.push(reply);
}

bool responder::emit(operation& reply, packet& out, time_point now) {
  if (!reply.sender) {
    out.bytes.assign(reply.message.bytes());
    return true;
  }
  out.bytes.resize(wire::mad_size);
  const bool emitted = reply.sender->poll(wire::view<wire::mad>(out.bytes.bytes()), now);
  follow_sender(reply, now);
  return emitted;
}

void responder::follow_sender(operation& reply, time_point now) {
  if (reply.sender->finished() || reply.sender->failure()) {
    replies_.erase(key_of(reply));
    if (reply.sender->sent_everything()) lately_answered_.push_back(key_of(reply));
    const errc error = shared_.end_transfer(reply, now);
    return shared_.finish(reply, error == errc{} ? outcome::success : outcome::failed, error);
  }
  if (reply.sender->wants_to_send()) shared_.outbox.push(reply);
  shared_.operation_timers.set(reply, reply.sender->deadline());
}

void responder::end(operation& reply, outcome result, errc error, time_point now) {
  if (reply.sender) {
    replies_.erase(key_of(reply));
    shared_.end_transfer(reply, now);
  }
  shared_.finish(reply, result, error);
}

void responder::handle_timeout(operation& reply, time_point now) {
  reply.sender->handle_timeout(now);
  follow_sender(reply, now);
}

void responder::handle(agent& owner, const address& source, std::span<const std::byte> bytes, std::size_t size,
                       time_point now) {
  const auto& mad = wire::view<wire::mad>(bytes);
  if (wire::is_rmpp(mad) && !shared_.settings.whole_messages) {
    handle_segment(owner, source, mad, now);
  } else {
    handle_whole(owner, source, bytes, size, now);
  }
}

void responder::handle_whole(agent& owner, const address& source, std::span<const std::byte> bytes, std::size_t size,
                             time_point now) {
  const auto& mad = wire::view<wire::mad>(bytes);
  const madbind::limits& limits = shared_.settings.limits;
  if (!replies_.empty() && replies_.contains(transaction_key::started_by(source, mad.header))) {
    ++shared_.counters.dropped_duplicate;
  } else if (!owner.methods.contains(mad.header.method)) {
    refuse_unclaimed(owner, source, mad);
  } else if (bytes_charged_for(size) > room_left(limits.unsolicited_bytes, shared_.unsolicited_bytes) ||
             !finds_place(owner, source, mad)) {
    ++shared_.counters.dropped_overload;
  } else if (admission_for(owner, mad.header) != nullptr) {
    message_access::refill(arrival_, bytes.first(size), source);
    accept(owner, std::move(arrival_), now);
  } else {
    count_request(mad.header);
    message_access::refill(enter_inbox(owner, source, size), bytes.first(size), source);
  }
}

void responder::accept(agent& owner, message&& request, time_point now) {
  count_request(request.header());
  if (admission::controller* const gate = admission_for(owner, request.header()))
    return gate->offer(std::move(request), {owner.left_inbox + owner.inbox.size(), owner.entered_admission++}, now);
  message& place = enter_inbox(owner, request.peer(), request.bytes().size());
  place = std::move(request);
}

void responder::count_request(const wire::mad_header& header) {
  if (header.mgmt_class != mgmt_class::subnet_admin) return;
  const std::uint16_t about = header.attribute;
  // No attribute of the SA's has a larger number, and this bounds the table.
  ++sa_requests_[{header.method, attribute{about > UINT8_MAX ? std::uint16_t{0} : about}}];
}

void responder::pass_on(agent& owner, const address& source, const wire::mad& segment) {
  if (!finds_place(owner, source, segment)) {
    ++shared_.counters.dropped_overload;
  } else {
    message_access::refill(enter_inbox(owner, source, sizeof(segment)), wire::bytes_of(segment), source);
  }
}

// The same answer as the kernel's. Such requests get here when a bind owns a method only for the ACKs of its replies.
void responder::refuse_unclaimed(const agent& owner, const address& source, const wire::mad& mad) {
  ++shared_.counters.dropped_unclaimed;
  if (mad.header.method != method::get && mad.header.method != method::set) return;
  message refusal = make_reply(message{wire::bytes_of(mad)}, mad_status::unsupported_attribute);
  refusal.set_rmpp(false);
  shared_.send_control(owner.id, source, refusal.headers<wire::mad>());
}

void responder::handle_segment(agent& owner, const address& source, const wire::mad& mad, time_point now) {
  const auto key = transaction_key::started_by(source, mad.header);
  if (const auto found = transfers_.find(key); found != transfers_.end() && found->second->agent == owner.id) {
    return feed(owner, *found->second, mad, now);
  }
  const auto replying = mad.rmpp.type == rmpp::packet_type::data ? replies_.end() : replies_.find(key);
  if (replying != replies_.end()) {
    operation& reply = *replying->second;
    if (reply.sender->is_ahead(mad) && std::ranges::find(lately_answered_, key) != lately_answered_.end()) {
      // The request came twice, and the requester repeats its last ACK of the first reply. An ABORT would blame it.
      replies_.erase(replying);
      reply.sender.reset();
      return shared_.finish(reply, outcome::failed, errc::duplicate_reply);
    }
    reply.sender->handle(mad, now);
    follow_sender(reply, now);
  } else if (reception* entry = time_waits_.find(key)) {
    time_waits_.handle(*entry, mad, now);
  } else if (const auto refusal = rmpp::refusal_of(mad)) {
    ++shared_.counters.dropped_malformed;
    shared_.send_control(owner.id, source, *refusal);
  } else if (!rmpp::starts_transfer(mad) || transfers_.contains(key)) {
    ++shared_.counters.dropped_unmatched;
  } else if (replies_.contains(key)) {
    ++shared_.counters.dropped_duplicate;
  } else if (owner.methods.contains(mad.header.method)) {
    start_transfer(owner, source, mad, now);
  } else {
    refuse_unclaimed(owner, source, mad);
  }
}

void responder::start_transfer(agent& owner, const address& source, const wire::mad& mad, time_point now) {
  const madbind::limits& limits = shared_.settings.limits;
  const auto key = transaction_key::started_by(source, mad.header);
  const auto peer = usage_by_peer_.find(key.peer);
  const std::size_t from_peer = peer == usage_by_peer_.end() ? 0 : peer->second.transfers;
  if (transfers_.size() >= limits.unsolicited_transfers || from_peer >= limits.unsolicited_transfers_per_peer ||
      !finds_place(owner, source, mad)) {
    ++shared_.counters.dropped_overload;
    const rmpp::fault full = rmpp::own_fault(rmpp::status::resources_exhausted);
    shared_.send_control(owner.id, source, rmpp::make_ending(wire::bytes_of(mad), rmpp::role::data_receiver, full));
    // A copy of this segment must not start a transfer that its sender has been told is over.
    return time_waits_.block(key, owner.id, now + shared_.settings.rmpp.ack_timeout);
  }
  reception& transfer = *transfers_.emplace(key, std::make_unique<reception>()).first->second;
  transfer.key = key;
  transfer.agent = owner.id;
  transfer.peer = source;
  transfer.receiver.emplace(mad, shared_.settings.rmpp, now);
  ++usage_by_peer_[key.peer].transfers;
  ++shared_.active_receivers;
  feed(owner, transfer, mad, now);
}

void responder::feed(agent& owner, reception& transfer, const wire::mad& mad, time_point now) {
  if (!transfer.receiver) return;
  const madbind::limits& limits = shared_.settings.limits;
  usage& peer = usage_by_peer_[transfer.key.peer];
  const std::size_t spare = std::min(room_left(limits.unsolicited_bytes, shared_.unsolicited_bytes),  //
                                     room_left(limits.unsolicited_bytes_per_peer, peer.bytes));
  shared_.feed(transfer, mad, transfer.bytes_charged + spare, now);

  rmpp::receiver& receiver = *transfer.receiver;
  if (receiver.failure()) return retire(transfer, now);
  if (receiver.complete()) {
    accept(owner, message_access::adopt(receiver.take_message(), transfer.peer), now);
    return retire(transfer, now);
  }
  const std::size_t growth = receiver.bytes_held() - std::exchange(transfer.bytes_charged, receiver.bytes_held());
  peer.bytes += growth;
  shared_.unsolicited_bytes += growth;
  timers_.set(transfer, receiver.deadline());
}

void responder::retire(reception& transfer, time_point now) {
  const auto peer = usage_by_peer_.find(transfer.key.peer);
  peer->second.bytes -= transfer.bytes_charged;
  if (--peer->second.transfers == 0) usage_by_peer_.erase(peer);
  shared_.unsolicited_bytes -= transfer.bytes_charged;
  --shared_.active_receivers;
  const bool whole = transfer.receiver && transfer.receiver->complete();
  ++(whole ? shared_.counters.transfers_received : shared_.counters.transfers_failed);

  const auto found = transfers_.find(transfer.key);
  std::unique_ptr<reception> ended = std::move(found->second);
  transfers_.erase(found);
  time_waits_.keep(std::move(ended), now);
}

/// In a full inbox, a peer with less than its share takes the place of a late arrival from one with more.
bool responder::finds_place(agent& owner, const address& source, const wire::mad& first) {
  constexpr std::size_t furthest_back = 1024;
  // Admission makes room for a single MAD by itself.
  if (const admission::controller* const gate = admission_for(owner, first.header))
    return !wire::is_rmpp(first) || !gate->is_full();
  auto& inbox = owner.inbox;
  if (inbox.size() < shared_.settings.limits.receive_backlog) return true;
  if (owner.crowd.empty()) {
    for (const message& waiting : inbox) ++owner.crowd[peer_key::of(waiting.peer())];
  }
  const auto own = owner.crowd.find(peer_key::of(source));
  const std::size_t wanted = own == owner.crowd.end() ? 1 : own->second + 1;
  if (wanted * owner.crowd.size() >= inbox.size()) return false;
  auto late = inbox.end();
  for (std::size_t back = 1; back <= std::min(inbox.size(), furthest_back); ++back) {
    --late;
    std::size_t& held = owner.crowd.at(peer_key::of(late->peer()));
    // The sender of a transfer has been told that it arrived.
    if (held <= wanted || (late->is_rmpp() && !owner.raw_segments)) continue;
    --held;
    --in_inboxes_;
    ++owner.left_inbox;
    ++shared_.counters.dropped_overload;
    inbox.erase(late);
    return true;
  }
  return false;
}

message& responder::enter_inbox(agent& owner, const address& source, std::size_t size) {
  if (spare_places_.empty()) spare_places_.emplace_back();
  if (!owner.crowd.empty()) ++owner.crowd[peer_key::of(source)];
  shared_.unsolicited_bytes += bytes_charged_for(size);
  ++in_inboxes_;
  owner.inbox.splice(owner.inbox.end(), spare_places_, spare_places_.begin());
  return owner.inbox.back();
}

bool responder::take_received(agent& owner, message& into, time_point now) {
  if (admission::controller* const gate = admission_in_turn(owner)) {
    if (!gate->take(into, now)) return false;
    owner.took_inbox_last = false;
    owner.took_change_last = gate == owner.changes.get();
    return true;
  }
  if (owner.inbox.empty()) return false;
  owner.took_inbox_last = true;
  ++owner.left_inbox;
  into = std::move(owner.inbox.front());
  spare_places_.splice(spare_places_.begin(), owner.inbox, owner.inbox.begin());
  if (spare_places_.size() > most_spare_places) spare_places_.pop_back();
  --in_inboxes_;
  shared_.unsolicited_bytes -= bytes_charged_for(into.bytes().size());
  if (!owner.crowd.empty()) {
    const auto peer = owner.crowd.find(peer_key::of(into.peer()));
    if (--peer->second == 0) owner.crowd.erase(peer);
    if (owner.inbox.size() <= shared_.settings.limits.receive_backlog / 2) owner.crowd = {};
  }
  return true;
}

void responder::admit_queries(agent& owner, const admission::policy& chosen) {
  owner.queries = std::make_unique<admission::controller>(shared_, chosen);
  admissions_.push_back(owner.queries.get());
  if (!chosen.ends_every_query) return;
  // OpenSM has one thread for them. This many keep it busy, and wait for it far less than a try lasts.
  constexpr std::size_t places_for_changes = 64;
  owner.changes = std::make_unique<admission::controller>(
      shared_, admission::policy{{places_for_changes, chosen.patience}, 0, true, true});
  admissions_.push_back(owner.changes.get());
}

void responder::release(const admission::ending& of, time_point now) {
  for (admission::controller* next : admissions_) next->release(of, now);
}

time_point responder::next_deadline(time_point known) noexcept {
  for (admission::controller* next : admissions_) known = next->next_deadline(known);
  return timers_.next_deadline(known);
}

void responder::handle_time(time_point now) {
  for (admission::controller* next : admissions_) next->handle_time(now);
  while (timer* due = timers_.pop_due(now)) {
    auto& transfer = static_cast<reception&>(*due);
    if (!transfer.receiver) continue;
    transfer.receiver->handle_timeout(now);
    const bool failed = transfer.receiver->failure().has_value();
    timers_.set(transfer, transfer.receiver->deadline());
    shared_.flush(transfer);
    if (failed) retire(transfer, now);
  }
}

void responder::close(agent& owner, time_point now) {
  std::vector<reception*> own;
  for (const auto& [key, transfer] : transfers_) {
    if (transfer->agent == owner.id) own.push_back(transfer.get());
  }
  for (reception* transfer : own) {
    if (transfer->receiver) transfer->receiver->stop();
    shared_.flush(*transfer);
    retire(*transfer, now);
  }
  for (const message& waiting : owner.inbox) shared_.unsolicited_bytes -= bytes_charged_for(waiting.bytes().size());
  in_inboxes_ -= owner.inbox.size();
  owner.inbox.clear();
  std::erase(admissions_, owner.queries.get());
  std::erase(admissions_, owner.changes.get());
}

}  // namespace madbind::txn
