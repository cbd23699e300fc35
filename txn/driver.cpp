#include "txn/driver.hpp"

#include <algorithm>
#include <memory>
#include <utility>

namespace madbind::txn {
namespace {

// Replies that are already here come before timeouts, but a flood must not stop the timers.
constexpr unsigned most_rounds_behind = 64;

}  // namespace

driver::driver(channel& wire, front& owner, const driver_options& options)
    : driver{wire, owner, options, wire.capabilities()} {}

driver::driver(channel& wire, front& owner, const driver_options& options, const capabilities& has)
    : channel_{&wire},
      front_{owner},
      longest_stall_{options.longest_stall},
      sends_while_down_{options.sends_while_down},
      polls_port_{has.polls_port},
      port_{wire.port()},
      engine_{{options.limits, options.rmpp, has.holds_tids, has.whole_messages, options.paces}} {
  describe_port();
}

driver::progress driver::round(time_point now) {
  const bool behind = receive(now);
  rounds_behind_ = behind ? rounds_behind_ + 1 : 0;
  if (rounds_behind_ % most_rounds_behind == 0) engine_.handle_time(now);
  const progress output = output_round(now);
  return {.heard = heard_, .sent = output.sent, .more = behind || output.more, .behind = behind};
}

driver::progress driver::output_round(time_point now) {
  now_ = now;
  const auto packets_gone = [this] { return engine_.counters().packets_sent + engine_.counters().send_failures; };
  const std::uint64_t gone_before = packets_gone();
  const bool transmitted = transmit();
  const bool output_waits = !gone() && engine_.has_packets();
  // While output waits, a request is taken for each packet that leaves. The rest stay in their bounded inbox.
  const std::size_t earned = output_waits ? packets_gone() - gone_before : context::batch_size;
  allowance_ = std::min(allowance_ + earned, context::batch_size);

  const bool delivered = front_.deliver();
  return {.sent = transmitted, .more = delivered || (transmitted && output_waits)};
}

bool driver::input_round(time_point now) {
  receive(now);
  return heard_;
}

void driver::flush(time_point now) {
  now_ = now;
  while (transmit() && engine_.has_packets()) continue;
}

bool driver::take_request(agent_id agent, message& into) {
  if (!engine_.has_received() || (allowance_ == 0 && engine_.has_packets())) return false;
  if (!engine_.poll_received(agent, into, now_)) return false;
  if (allowance_ > 0) --allowance_;
  return true;
}

time_point driver::next_deadline() noexcept {
  return gone() ? never : std::min(engine_.next_deadline(), stall_ends_ > now_ ? stall_ends_ : never);
}

bool driver::receive(time_point now) {
  now_ = now;
  heard_ = false;
  if (gone()) return false;
  const bool more = channel_->receive(*this);
  if (is_sending_) loss_.reset();  // The sender still uses the channel, which will report it again.
  if (!loss_) return more;
  channel_ = nullptr;
  blocked_ = false;
  port_.state = port_state::down;
  front_.on_gone(*loss_);
  return false;
}

bool driver::transmit() {
  if (is_sending_) return false;
  blocked_ = false;
  if (gone()) return false;
  const std::span<const packet> packets = engine_.poll_packets(now_);
  if (packets.empty()) return false;
  if (outgoing_.size() < packets.size()) outgoing_.resize(packets.size());
  for (auto slot = outgoing_.begin(); const packet& next : packets) {
    ::new (std::to_address(slot++)) outgoing_packet{next.agent, next.peer, next.bytes.bytes(), next.reply_timeout};
  }
  const auto end_sending = [](bool* is_sending) { *is_sending = false; };
  std::unique_ptr<bool, decltype(end_sending)> sending{&(is_sending_ = true)};
  const send_result sent = channel_->send(std::span{outgoing_}.first(packets.size()));
  sending.reset();
  const std::size_t accepted = std::min(sent.accepted, packets.size());
  engine_.packets_sent(accepted, now_);
  if (sent.error && accepted < packets.size()) fail_packet(sent.error);
  blocked_ = !sent.error && accepted < packets.size();
  if (sent.error || accepted > 0) {
    stall_ends_ = never;
    return true;
  }
  stall_ends_ = std::min(stall_ends_, now_ + longest_stall_);
  if (now_ < stall_ends_) return false;
  for (std::size_t count = packets.size(); count > 0; --count) fail_packet(errc::transport_stalled);
  return true;
}

void driver::fail_packet(error_code cause) {
  if (operation* ended = engine_.packet_failed(now_)) front_.on_send_failed(*ended, cause);
}

void driver::describe_port() {
  // The state of a port that is only polled may be out of date.
  const bool carries_gmps = port_.state >= port_state::armed || polls_port_ || sends_while_down_;
  engine_.handle_port({carries_gmps, port_.pkeys}, now_);
}

void driver::on_packet(agent_id agent, const address& source, std::span<const std::byte> bytes) {
  heard_ = true;
  engine_.handle_packet(agent, source, bytes, now_);
}

void driver::on_expired(agent_id agent, const wire::mad_header& sent) {
  heard_ = true;
  engine_.handle_expired(agent, sent, now_);
}

void driver::on_port_changed(const port_info& now, bool reregister) {
  heard_ = true;
  const port_info before = std::exchange(port_, now);
  if (before.state == port_state::active && now.state != port_state::active && !sends_while_down_) {
    engine_.handle_port({.carries_gmps = false}, now_);
  }
  describe_port();
  front_.on_port_changed(before, reregister);
}

void driver::on_gone(const error& cause) {
  heard_ = true;
  loss_ = cause;
}

}  // namespace madbind::txn
