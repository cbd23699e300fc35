#include "rmpp/receiver.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace madbind::rmpp {
namespace {

// Few, because each repeated ACK postpones the timer of some senders and rewinds others.
constexpr unsigned max_reminders = 4;

bool has_flag(const wire::mad& packet, std::uint8_t flag) noexcept { return (packet.rmpp.flags & flag) != 0; }

std::optional<fault> fault_for_receiver(const wire::mad& packet) noexcept {
  if (auto why = fault_in(packet)) return why;
  if (packet.rmpp.type == packet_type::data &&
      has_flag(packet, wire::rmpp_header::first) != (packet.rmpp.segment == 1)) {
    return own_fault(status::inconsistent_first);
  }
  return std::nullopt;
}

bool same_message(const wire::mad_header& one, const wire::mad_header& other) noexcept {
  return one.class_version == other.class_version && one.method == other.method && one.attribute == other.attribute &&
         one.modifier == other.modifier;
}

}  // namespace

bool starts_transfer(const wire::mad& packet) noexcept {
  return packet.rmpp.type == packet_type::data && packet.rmpp.segment == 1 && !fault_for_receiver(packet);
}

std::optional<wire::mad> refusal_of(const wire::mad& packet) {
  const auto why = fault_for_receiver(packet);
  if (!why || why->by_peer) return std::nullopt;
  return make_ending(wire::bytes_of(packet), role::data_receiver, *why);
}

receiver::receiver(const wire::mad& first, const rmpp_timing& timing, time_point now) noexcept
    : layout_{first.header.mgmt_class},
      idle_timeout_{timing.idle_timeout},
      total_timeout_{timing.total_timeout},
      linger_{timing.linger},
      granted_at_{now},
      progress_at_{now} {
  std::memcpy(headers_.data(), &first, layout_.data_offset);
}

void receiver::handle(const wire::mad& packet, const allowance& spare, time_point now) noexcept {
  if (failure_) return;
  if (const auto why = fault_for_receiver(packet)) return fail(*why);
  if (packet.rmpp.type == packet_type::ack) {
    if (complete() && packet.rmpp.segment == 0) {
      reply_window_ = std::max(reply_window_, packet.rmpp.length_or_window.value());
    }
  } else if (complete()) {
    progress_at_ = now;
    handle_repeat(packet.rmpp.segment);
  } else {
    handle_data(packet, spare, now);
  }
}

void receiver::handle_data(const wire::mad& packet, const allowance& spare, time_point now) noexcept {
  const std::uint32_t segment = packet.rmpp.segment;
  if (!same_message(packet.header, wire::view<wire::mad_header>(std::span{std::as_const(headers_)}))) {
    return fail(own_fault(status::unspecified));
  }
  if (segment < expected_) return handle_repeat(segment);
  last_repeat_ = segment;  // If it fills a gap, the rest of a resent window follows it.

  if (segment <= window_last_ && !kept_.test(segment % max_window)) {
    status outcome = check_length(packet, spare.bytes);
    if (outcome == status::normal) outcome = store(packet, spare.bytes);
    if (outcome != status::normal) return fail(own_fault(outcome));
    if (std::exchange(timing_grant_, false) && reminders_ == 0) round_trip_.add(now - granted_at_);
    progress_at_ = now;
    reminders_ = 0;
  }
  if (segment == expected_) {
    advance(spare.window, now);
  } else if (std::exchange(gap_reported_at_, expected_) != expected_) {
    repeat_position();
  }
}

// A resent window is one question, however many segments it has, and gets one answer.
void receiver::handle_repeat(std::uint32_t segment) noexcept {
  const bool continues_run = last_repeat_ != 0 && segment == last_repeat_ + 1;
  // Some senders resend from a repeated ACK. To answer that with another would double every later window.
  const bool is_echo = segment == repeated_at_ && expected_ > segment + 1 && !complete();
  last_repeat_ = segment;
  if (is_echo) repeated_at_ = 0;
  if (!continues_run && !is_echo) repeat_position();
}

void receiver::repeat_position() noexcept {
  repeated_at_ = expected_;
  packet_due_ = true;
}

status receiver::check_length(const wire::mad& packet, std::size_t limit) noexcept {
  const std::uint32_t segment = packet.rmpp.segment;
  const std::size_t length = packet.rmpp.length_or_window;
  if (has_flag(packet, wire::rmpp_header::last)) {
    if (length < layout_.class_header || length > payload_size) return status::inconsistent_length;
    if ((last_ != 0 && segment != last_) || segment < highest_stored_) return status::inconsistent_length;
    last_ = segment;
    return status::normal;
  }
  if (segment == 1 && length != 0) {
    last_ = static_cast<std::uint32_t>((length + payload_size - 1) / payload_size);
    const std::size_t claimed = layout_.data_offset + length - std::min(length, last_ * layout_.class_header);
    if (last_ > 1 && claimed > limit) return status::resources_exhausted;
  }
  return last_ != 0 && segment >= last_ ? status::inconsistent_length : status::normal;
}

status receiver::store(const wire::mad& packet, std::size_t limit) noexcept {
  const std::uint32_t segment = packet.rmpp.segment;
  const std::size_t offset = layout_.offset_of(segment);
  const std::size_t size = segment == last_ ? packet.rmpp.length_or_window - layout_.class_header  //
                                            : layout_.data_per_segment;
  if (offset + size > limit || !message_.extend(offset + size)) return status::resources_exhausted;
  if (segment == 1) std::memcpy(message_.data(), headers_.data(), layout_.data_offset);
  std::memcpy(message_.data() + offset, wire::bytes_of(packet).data() + layout_.data_offset, size);
  kept_.set(segment % max_window);
  highest_stored_ = std::max(highest_stored_, segment);
  return status::normal;
}

void receiver::advance(std::uint32_t window, time_point now) noexcept {
  for (; kept_.test(expected_ % max_window); ++expected_) kept_.reset(expected_ % max_window);
  if (complete()) {
    packet_due_ = true;
  } else if (expected_ > window_last_) {
    window_last_ += std::clamp(window, 1U, max_window);
    granted_at_ = now;
    timing_grant_ = true;
    packet_due_ = true;
  }
}

time_point receiver::deadline() const noexcept {
  if (failure_) return never;
  if (complete()) return progress_at_ + linger_;
  const time_point give_up_at = std::min(progress_at_ + idle_timeout_, granted_at_ + total_timeout_);
  if (reminders_ == max_reminders) return give_up_at;
  // Later than a sender of ours would act, and further apart each time.
  return std::min(give_up_at, progress_at_ + round_trip_.timeout() * (4U << (2 * reminders_)));
}

void receiver::handle_timeout(time_point now) noexcept {
  if (complete() || now < deadline()) return;
  if (now >= progress_at_ + idle_timeout_ || now >= granted_at_ + total_timeout_) {
    return fail(own_fault(status::total_time_too_long));
  }
  while (reminders_ < max_reminders && deadline() <= now) ++reminders_;
  repeat_position();
}

void receiver::stop() noexcept {
  if (!failure_ && !complete()) fail(own_fault(status::resources_exhausted));
}

void receiver::fail(const fault& why) noexcept {
  if (!complete()) message_ = {};
  failure_ = why;
  packet_due_ = !why.by_peer;
}

bool receiver::poll(wire::mad& packet) noexcept {
  if (!std::exchange(packet_due_, false)) return false;
  packet = failure_ ? make_ending(headers_, role::data_receiver, *failure_)
                    : make_ack(headers_, role::data_receiver, expected_ - 1, window_last_);
  return true;
}

}  // namespace madbind::rmpp
