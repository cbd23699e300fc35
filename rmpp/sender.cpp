#include "rmpp/sender.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

namespace madbind::rmpp {

sender::sender(std::span<const std::byte> message, const sender_options& options) noexcept
    : message_{message},
      options_{options},
      layout_{wire::view<wire::mad_header>(message).mgmt_class},
      count_{static_cast<std::uint32_t>(layout_.segments_for(message.size()))},
      window_last_{std::max(options.opening_window, 1U)},
      repair_interval_{round_trip_.timeout()} {}

bool sender::can_carry(mgmt_class of, std::size_t message_size) noexcept {
  return layout{of}.payload_length(message_size) <= std::numeric_limits<std::uint32_t>::max();
}

void sender::handle(const wire::mad& packet, time_point now) noexcept {
  if (over()) return;
  if (const auto why = fault_in(packet)) {
    fail(*why);
  } else if (packet.rmpp.type == packet_type::ack) {
    handle_ack(packet.rmpp.segment, packet.rmpp.length_or_window, now);
  } else if (options_.awaits_reply && sent_everything() && wire::is_response(packet.header)) {
    acked_ = count_;  // The reply proves that the request arrived.
  }
}

void sender::handle_ack(std::uint32_t segment, std::uint32_t window_last, time_point now) noexcept {
  if (segment > last_allowed()) return fail(own_fault(status::segment_too_big));
  if (window_last < segment) return fail(own_fault(status::window_too_small));
  if (segment < acked_) return;

  // A receiver has no reason to acknowledge mid-window without granting more, unless something is missing.
  const bool reports_gap = window_last <= window_last_ && segment > echoes_until_;
  const bool answers_probe = std::exchange(probing_, false);
  probe_due_ = false;
  window_last_ = std::max(window_last_, window_last);
  if (segment == 1 && acked_ == 1 && echoes_until_ == 1) retime_opening(now);
  if (segment > acked_) advance(segment, now);
  if (segment < highest_sent_ && (reports_gap || answers_probe)) rewind();
}

void sender::advance(std::uint32_t segment, time_point now) noexcept {
  if (segment == highest_sent_) {
    round_trip_.add(now - last_sent_at_);
    measured_flight_ = segment - acked_;
    packet_time_ = (now - last_sent_at_) / (measured_flight_ + 1);
  }
  // If segment 1 was repeated for nothing, its second ACK must get the time to say so.
  const duration least_interval = segment == 1 && echoes_until_ == 1 ? repair_interval_ / 2 : duration{};
  acked_ = segment;
  next_ = std::max(next_, segment + 1);
  highest_sent_ = std::max(highest_sent_, segment);
  retries_used_ = 0;
  ack_due_at_ = now + options_.ack_timeout;
  repair_interval_ = std::max(round_trip_.timeout(), least_interval);
  repair_at_ = now + repair_interval_;
}

// Segment 1 was repeated and is acknowledged again, so the ACK that we timed may have been for an earlier copy.
void sender::retime_opening(time_point now) noexcept {
  if (first_segment_at_ == never) return;  // Later ones are the receiver's reminders.
  packet_time_ = now - std::exchange(first_segment_at_, never);
  start_repair_timer();
}

// The whole rest goes again, because most receivers discard what follows a gap.
void sender::rewind() noexcept {
  next_ = acked_ + 1;
  echoes_until_ = highest_sent_;
}

void sender::handle_timeout(time_point now) noexcept {
  if (now < deadline()) return;
  repair_at_ = never;
  if (now >= ack_due_at_) {
    if (retries_used_ == options_.retries) return fail(own_fault(status::too_many_retries));
    ++retries_used_;
    ack_due_at_ = now + options_.ack_timeout;
    probing_ = false;
    return rewind();
  }
  repair_interval_ = std::min(2 * repair_interval_, options_.ack_timeout);
  // Segment 1 is no probe: a peer that has finished and does not linger would take it for a new transfer.
  probing_ = !probing_ && acked_ > 1;
  probe_due_ = probing_;
  echoes_until_ = highest_sent_;
  if (!probing_) rewind();
}

void sender::abort() noexcept {
  if (over()) return;
  fail(own_fault(status::unspecified));
  ending_due_ = highest_sent_ > 0;
}

void sender::fail(const fault& why) noexcept {
  failure_ = why;
  ending_due_ = !why.by_peer;
}

bool sender::wants_to_send() const noexcept { return over() ? ending_due_ : probe_due_ || next_ <= last_allowed(); }

// While packets wait for the transport, silence is no fault of the peer's.
time_point sender::deadline() const noexcept {
  return over() || wants_to_send() ? never : std::min(repair_at_, ack_due_at_);
}

bool sender::poll(wire::mad& packet, time_point now) noexcept {
  if (!wants_to_send()) return false;
  if (failure_) {
    packet = make_ending(message_, role::data_sender, *failure_);
    ending_due_ = false;
    return true;
  }
  const std::uint32_t segment = std::exchange(probe_due_, false) ? acked_ : next_++;
  if (segment == 1) first_segment_at_ = now;
  if (segment > highest_sent_) {
    highest_sent_ = segment;
    ack_due_at_ = now + options_.ack_timeout;
  } else {
    ++segments_resent_;
  }
  write_segment(segment, packet);
  last_sent_at_ = now;
  start_repair_timer();
  return true;
}

void sender::start_repair_timer() noexcept {
  const std::uint32_t flight = highest_sent_ - acked_;
  const duration wait = repair_interval_ + (packet_time_ * (flight - std::min(flight, measured_flight_)));
  repair_at_ = wait < options_.ack_timeout ? last_sent_at_ + wait : never;
}

void sender::write_segment(std::uint32_t segment, wire::mad& packet) const noexcept {
  const std::size_t offset = layout_.offset_of(segment);
  const std::size_t size = std::min(layout_.data_per_segment, message_.size() - offset);
  std::byte* out = wire::bytes_of(packet).data();
  std::memcpy(out, message_.data(), layout_.data_offset);
  std::memcpy(out + layout_.data_offset, message_.data() + offset, size);
  if (size < layout_.data_per_segment)
    std::memset(out + layout_.data_offset + size, 0, layout_.data_per_segment - size);

  std::uint8_t flags = wire::rmpp_header::no_response_time | wire::rmpp_header::active;
  std::size_t length = 0;
  if (segment == 1) {
    flags |= wire::rmpp_header::first;
    if (options_.announces_length) length = layout_.payload_length(message_.size());
  }
  if (segment == count_) {
    flags |= wire::rmpp_header::last;
    length = layout_.class_header + size;
  }
  packet.rmpp = {.version = 1,
                 .type = packet_type::data,
                 .flags = flags,
                 .status = status::normal,
                 .segment = segment,
                 .length_or_window = static_cast<std::uint32_t>(length)};
}

}  // namespace madbind::rmpp
