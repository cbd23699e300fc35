#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>

#include <madbind/detail/buffer.hpp>
#include <madbind/limits.hpp>
#include <madbind/types.hpp>
#include <madbind/wire/mad.hpp>

#include "rmpp/protocol.hpp"
#include "rmpp/round_trip.hpp"

namespace madbind::rmpp {

/// What the receiver's owner can spare at the moment.
struct allowance {
  std::size_t bytes;     ///< For the whole message.
  std::uint32_t window;  ///< For the next grant.
};

/// Whether a packet that belongs to no transfer starts one. If not it is dropped, after any refusal_of it is sent.
bool starts_transfer(const wire::mad& packet) noexcept;
std::optional<wire::mad> refusal_of(const wire::mad& packet);

/// Receives one message, then lingers to repeat the final ACK. Poll after every handle call.
class receiver {
public:
  static constexpr std::uint32_t max_window = 256;

  /// `first` is a packet that starts_transfer. Pass it to handle() next.
  receiver(const wire::mad& first, const rmpp_timing& timing, time_point now) noexcept;

  void handle(const wire::mad& packet, const allowance& spare, time_point now) noexcept;
  void handle_timeout(time_point now) noexcept;
  /// Ends the transfer from this side.
  void stop() noexcept;

  bool poll(wire::mad& packet) noexcept;
  [[nodiscard]] time_point deadline() const noexcept;

  [[nodiscard]] bool complete() const noexcept { return last_ != 0 && expected_ > last_; }
  /// Zero while it is not known.
  [[nodiscard]] std::uint32_t last_segment() const noexcept { return last_; }
  /// Headers once, then all data. Call it once, when complete.
  [[nodiscard]] detail::buffer take_message() noexcept { return std::move(message_); }
  [[nodiscard]] std::size_t bytes_held() const noexcept { return message_.size(); }
  [[nodiscard]] const std::optional<fault>& failure() const noexcept { return failure_; }
  /// The window that the peer has granted for a reply, in a double-sided transfer.
  [[nodiscard]] std::uint32_t reply_window() const noexcept { return reply_window_; }

private:
  void handle_data(const wire::mad& packet, const allowance& spare, time_point now) noexcept;
  void handle_repeat(std::uint32_t segment) noexcept;
  void repeat_position() noexcept;
  [[nodiscard]] status check_length(const wire::mad& packet, std::size_t limit) noexcept;
  [[nodiscard]] status store(const wire::mad& packet, std::size_t limit) noexcept;
  void advance(std::uint32_t window, time_point now) noexcept;
  void fail(const fault& why) noexcept;

  std::array<std::byte, 64> headers_{};
  layout layout_;
  duration idle_timeout_;
  duration total_timeout_;
  duration linger_;
  detail::buffer message_;

  std::uint32_t expected_ = 1;
  std::uint32_t window_last_ = 1;
  std::uint32_t last_ = 0;  ///< Zero until the length is known.
  std::uint32_t highest_stored_ = 0;
  std::bitset<max_window> kept_;  ///< Segments beyond a gap, by number modulo the size.
  std::uint32_t gap_reported_at_ = 0;
  std::uint32_t last_repeat_ = 0;
  std::uint32_t repeated_at_ = 0;  ///< What was expected when an ACK was last repeated.
  std::uint32_t reply_window_ = 1;

  round_trip round_trip_;
  time_point granted_at_;
  time_point progress_at_;  ///< When complete: the last DATA heard.
  bool timing_grant_ = false;
  unsigned reminders_ = 0;

  std::optional<fault> failure_;
  bool packet_due_ = false;
};

}  // namespace madbind::rmpp
