#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <madbind/types.hpp>
#include <madbind/wire/mad.hpp>

#include "rmpp/protocol.hpp"
#include "rmpp/round_trip.hpp"

namespace madbind::rmpp {

struct sender_options {
  duration ack_timeout{};  ///< The specification's Resp.
  unsigned retries = 0;
  std::uint32_t opening_window = 1;  ///< More than 1 only for a reply whose requester granted more.
  bool awaits_reply = false;
  bool announces_length = true;
};

/// Sends one message. After any handle call, poll until it returns false or the transport is full, then wait for
/// deadline().
///
/// Two timers run. The ACK timer is the specification's, and alone decides when to give up. The repair timer follows
/// the round trip: it first asks the receiver where it stands, by repeating a segment that it has already
/// acknowledged, and resends the window if that draws nothing.
class sender {
public:
  /// `message` holds the headers once and then all data. It must stay in place.
  sender(std::span<const std::byte> message, const sender_options& options) noexcept;

  /// Whether a message of this size has a PayloadLength that fits its field.
  static bool can_carry(mgmt_class of, std::size_t message_size) noexcept;

  void handle(const wire::mad& packet, time_point now) noexcept;
  void handle_timeout(time_point now) noexcept;
  /// Ends the transfer from this side.
  void abort() noexcept;

  bool poll(wire::mad& packet, time_point now) noexcept;
  [[nodiscard]] bool wants_to_send() const noexcept;
  [[nodiscard]] time_point deadline() const noexcept;

  [[nodiscard]] bool finished() const noexcept { return acked_ == count_; }
  [[nodiscard]] const std::optional<fault>& failure() const noexcept { return failure_; }
  /// If so, the peer may have the message although the transfer failed.
  [[nodiscard]] bool sent_everything() const noexcept { return highest_sent_ == count_; }
  [[nodiscard]] bool heard_from_peer() const noexcept { return acked_ > 0; }
  /// Whether the peer's first word is an ACK of segments that it cannot have had from this transfer.
  [[nodiscard]] bool is_ahead(const wire::mad& packet) const noexcept {
    return packet.rmpp.type == packet_type::ack && acked_ == 0 && packet.rmpp.segment > last_allowed();
  }
  [[nodiscard]] unsigned retries_used() const noexcept { return retries_used_; }
  [[nodiscard]] std::uint64_t segments_resent() const noexcept { return segments_resent_; }

private:
  [[nodiscard]] bool over() const noexcept { return finished() || failure_.has_value(); }
  [[nodiscard]] std::uint32_t last_allowed() const noexcept { return std::min(window_last_, count_); }

  void handle_ack(std::uint32_t segment, std::uint32_t window_last, time_point now) noexcept;
  void advance(std::uint32_t segment, time_point now) noexcept;
  void retime_opening(time_point now) noexcept;
  void start_repair_timer() noexcept;
  void rewind() noexcept;
  void fail(const fault& why) noexcept;
  void write_segment(std::uint32_t segment, wire::mad& packet) const noexcept;

  std::span<const std::byte> message_;
  sender_options options_;
  layout layout_;
  std::uint32_t count_;

  std::uint32_t acked_ = 0;
  std::uint32_t next_ = 1;
  std::uint32_t window_last_;
  std::uint32_t highest_sent_ = 0;
  /// ACKs up to here may be echoes of our own repeats, so they say nothing about loss.
  std::uint32_t echoes_until_ = 0;

  round_trip round_trip_;
  duration repair_interval_;
  /// On a narrow path, more segments than were last timed take longer: at most this much for each.
  duration packet_time_{};
  std::uint32_t measured_flight_ = 0;
  time_point first_segment_at_{};  ///< Its latest copy.
  time_point last_sent_at_{};
  time_point repair_at_ = never;
  time_point ack_due_at_ = never;
  bool probe_due_ = false;
  bool probing_ = false;

  unsigned retries_used_ = 0;
  std::uint64_t segments_resent_ = 0;
  std::optional<fault> failure_;
  bool ending_due_ = false;
};

}  // namespace madbind::rmpp
