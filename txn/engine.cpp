#include "txn/engine.hpp"

#include <algorithm>
#include <utility>

#include <madbind/wire/smp.hpp>

#include "txn/message_access.hpp"

namespace madbind::txn {
namespace {

// A sweep can always start, however many other requests have piled up.
constexpr std::size_t reserved_for_smps = 4096;

bool well_formed(const wire::mad& mad, std::size_t size, bool whole_messages) noexcept {
  if (mad.header.base_version != wire::base_version) return false;
  if (mad.header.mgmt_class == mgmt_class::subnet_directed && mad.header.hop_count > wire::max_hops) return false;
  if (whole_messages && wire::is_rmpp(mad)) return size >= wire::data_offset(mad.header.mgmt_class);
  return size == wire::mad_size;
}

bool sendable(const operation& op) noexcept {
  const message& outgoing = op.message;
  const mgmt_class of = outgoing.mgmt_class();
  const std::size_t size = outgoing.bytes().size();
  if (size < (outgoing.is_rmpp() ? wire::data_offset(of) : sizeof(wire::mad_header))) return false;
  if (size > wire::mad_size && !has_rmpp(of)) return false;
  if (of == mgmt_class::subnet_directed && outgoing.header().hop_count > wire::max_hops) return false;
  return wire::is_response(outgoing.header()) == (op.kind == operation_kind::reply);
}

}  // namespace

engine::engine(const settings& chosen) : shared_{chosen} {}

engine::~engine() = default;

void engine::open_agent(agent_id id, const method_set& methods, bool raw_segments) {
  agent& opened = agents_[id];
  opened.id = id;
  opened.methods = methods;
  opened.raw_segments = raw_segments;
}

void engine::admit_queries(agent_id id, const admission::policy& chosen) {
  responder_.admit_queries(agents_.at(id), chosen);
}

void engine::close_agent(agent_id id, errc why, time_point now) {
  const auto found = agents_.find(id);
  if (found == agents_.end()) return;
  agent& closing = found->second;
  while (!closing.operations.empty()) end(closing.operations.front(), outcome::failed, why, now);
  responder_.close(closing, now);
  time_waits_.erase_agent(id);
  agents_.erase(found);
}

const char* engine::limit_in_way(const operation& op) const noexcept {
  const limits& bounds = shared_.settings.limits;
  const bool is_request = op.kind == operation_kind::request;
  const bool is_reserved = is_request && is_smp(op.message.mgmt_class()) && shared_.pending_smps < reserved_for_smps;
  const std::size_t pending = is_request ? shared_.counters.requests_pending : shared_.pending_sends;
  if (pending >= bounds.pending_requests && !is_reserved) return "pending_requests";
  return op.message.is_rmpp() ? shared_.outgoing.limit_in_way(op, bounds) : nullptr;
}

errc engine::check(operation& op) const noexcept {
  if (!sendable(op)) return errc::invalid_message;
  if (!op.policy.valid()) return errc::invalid_argument;
  if (op.message.is_rmpp() && !rmpp::sender::can_carry(op.message.mgmt_class(), op.message.bytes().size())) {
    return errc::message_too_large;
  }
  const char* const limit = limit_in_way(op);
  detail::message_access::limit(op.message) = limit;
  return limit == nullptr ? errc{} : errc::queue_full;
}

void engine::submit(operation& op, time_point now) {
  detail::message_access::tries(op.message) = 0;
  detail::message_access::ending(op.message) = wire::rmpp_status::normal;
  detail::message_access::limit(op.message) = nullptr;
  if (is_reply_to_admitted(op)) {
    const auto key = transaction_key::started_by(op.message.peer(), op.message.header());
    responder_.release({.key = key, .is_success = op.message.status() == mad_status::ok}, now);
  }
  const auto owner = agents_.find(op.agent);
  if (const errc refusal = owner == agents_.end() ? errc::unbound : check(op); refusal != errc{}) {
    ++shared_.counters.refused;
    return shared_.finish(op, outcome::failed, refusal);
  }
  op.state.raw_segment = owner->second.raw_segments;
  // Clears what a received message left in its RMPP header.
  if (!op.state.raw_segment) op.message.set_rmpp(op.message.is_rmpp());
  if (is_smp(op.message.mgmt_class())) detail::message_access::peer(op.message).qp = queue_pair{0};
  if (op.message.is_rmpp()) shared_.outgoing.charge(op);
  owner->second.operations.push_back(op);
  op.state.counted = true;
  if (op.kind == operation_kind::request) {
    ++shared_.counters.requests;
    ++shared_.counters.requests_pending;
    if (is_smp(op.message.mgmt_class())) ++shared_.pending_smps;
  } else {
    ++shared_.pending_sends;
  }
  if (op.kind == operation_kind::reply) {
    responder_.submit(op);
  } else {
    requester_.submit(op, now);
  }
}

void engine::end(operation& op, outcome result, errc error, time_point now) {
  if (op.kind == operation_kind::reply) {
    responder_.end(op, result, error, now);
  } else {
    requester_.end(op, result, error, now);
  }
}

void engine::cancel(operation& op, time_point now) {
  if (!op.is(operation::stage::idle)) end(op, outcome::cancelled, {}, now);
}

void engine::handle_packet(agent_id id, const address& source, std::span<const std::byte> bytes, time_point now) {
  ++shared_.counters.packets_received;
  const std::size_t size = bytes.size();
  if (size < wire::mad_size) {
    padded_.assign(wire::mad_size, std::byte{0});
    std::ranges::copy(bytes, padded_.begin());
    bytes = padded_;
  }
  const auto& mad = wire::view<wire::mad>(bytes);

  const bool is_response = wire::is_response(mad.header);
  const auto owner = is_response && !wire::is_rmpp(mad) ? agents_.end() : agents_.find(id);

  if (!well_formed(mad, size, shared_.settings.whole_messages)) {
    ++shared_.counters.dropped_malformed;
  } else if (owner != agents_.end() && owner->second.raw_segments && wire::is_rmpp(mad) &&
             !(is_response && requester_.awaits(id, mad.header))) {
    responder_.pass_on(owner->second, source, mad);
  } else if (is_response) {
    if (is_smp(mad.header.mgmt_class)) shared_.last_smp_reply = now;
    requester_.handle(id, source, bytes, size, now);
  } else if (owner != agents_.end()) {
    responder_.handle(owner->second, source, bytes, size, now);
  } else {
    ++shared_.counters.dropped_unclaimed;
  }
}

void engine::handle_expired(agent_id id, const wire::mad_header& sent, time_point now) {
  requester_.handle_expired(id, sent, now);
}

void engine::handle_port(port_facts facts, time_point now) {
  const bool lost = shared_.port.carries_gmps && !facts.carries_gmps;
  shared_.port = std::move(facts);
  if (!lost) return;
  requester_.pacer().forget_ways();
  for (auto& [id, owner] : agents_) {
    for (auto next = owner.operations.begin(); next != owner.operations.end();) {
      operation& op = *next++;
      if (!is_smp(op.message.mgmt_class())) end(op, outcome::failed, errc::port_down, now);
    }
  }
}

void engine::handle_time(time_point now) {
  while (timer* due = shared_.operation_timers.pop_due(now)) {
    auto& op = static_cast<operation&>(*due);
    if (op.kind == operation_kind::reply) {
      responder_.handle_timeout(op, now);
    } else {
      requester_.handle_timeout(op, now);
    }
  }
  requester_.pacer().handle_time(now);
  responder_.handle_time(now);
  time_waits_.handle_time(now);
}

time_point engine::next_deadline() noexcept {
  const time_point of_pacer = shared_.pending_smps == 0 ? never : requester_.pacer().next_deadline();
  const time_point of_operations = shared_.operation_timers.next_deadline(of_pacer);
  return time_waits_.next_deadline(responder_.next_deadline(of_operations));
}

bool engine::emit(operation& op, packet& out, time_point now) {
  if (!shared_.port.carries_gmps && !is_smp(op.message.mgmt_class())) {
    end(op, outcome::failed, errc::port_down, now);
    return false;
  }
  out.agent = op.agent;
  out.peer = op.message.peer();
  out.reply_timeout = {};
  out.origin = nullptr;
  if (!(op.kind == operation_kind::reply ? responder_.emit(op, out, now) : requester_.emit(op, out, now))) return false;
  if (out.bytes.size() < wire::mad_size && (!op.message.is_rmpp() || op.state.raw_segment))
    out.bytes.resize(wire::mad_size);
  if (op.state.pacing.copies != 0) return true;  // The request does not fail with its copy.
  out.origin = &op;
  ++op.state.packets_in_batch;
  return true;
}

[[gnu::flatten]] std::span<const packet> engine::poll_packets(time_point now) {
  if (shared_.batch_begin == shared_.batch_end) {
    std::size_t& count = shared_.batch_end;
    count = shared_.batch_begin = 0;
    // Half at most, so that a flood of packets that need answering cannot crowd out everything else.
    while (count < context::batch_size / 2 && shared_.outbox.pop_control(shared_.vacant_packet())) ++count;
    const auto pop_smp = [this, now] { return shared_.pending_smps == 0 ? nullptr : requester_.pacer().pop(now); };
    for (bool smps_turn = false; count < context::batch_size; smps_turn = !smps_turn) {
      operation* next = smps_turn ? pop_smp() : shared_.outbox.pop();
      if (next == nullptr) next = smps_turn ? shared_.outbox.pop() : pop_smp();
      if (next == nullptr) break;
      if (emit(*next, shared_.vacant_packet(), now)) ++count;
    }
  }
  return shared_.offered_packets();
}

void engine::packets_sent(std::size_t count, time_point now) {
  shared_.counters.packets_sent += count;
  for (; count > 0; --count) {
    packet& sent = shared_.batch[shared_.batch_begin++];
    if (sent.bytes.size() > wire::mad_size) sent.bytes = {};  // Frees a whole message's copy.
    operation* op = std::exchange(sent.origin, nullptr);
    if (op == nullptr) continue;
    --op->state.packets_in_batch;
    if (op->kind != operation_kind::request && !op->sender) end(*op, outcome::success, {}, now);
  }
}

operation* engine::packet_failed(time_point now) {
  ++shared_.counters.send_failures;
  packet& failed = shared_.batch[shared_.batch_begin++];
  failed.bytes = {};
  operation* op = std::exchange(failed.origin, nullptr);
  if (op == nullptr) return nullptr;
  --op->state.packets_in_batch;
  requester_.let_go(*op);
  end(*op, outcome::send_failed, {}, now);
  return op;
}

operation* engine::poll_finished() noexcept {
  if (shared_.finished.empty()) return nullptr;
  operation& next = shared_.finished.front();
  shared_.finished.pop_front();
  return &next;
}

bool engine::poll_received(agent_id id, message& into, time_point now) {
  const auto owner = agents_.find(id);
  return owner != agents_.end() && responder_.take_received(owner->second, into, now);
}

void engine::release(const message& query, time_point received, time_point now) {
  responder_.release({transaction_key::started_by(query.peer(), query.header()), received}, now);
}

}  // namespace madbind::txn
