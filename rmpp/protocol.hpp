// What the RMPP sender and receiver have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <madbind/wire/mad.hpp>

namespace madbind::rmpp {

using status = wire::rmpp_status;
using packet_type = wire::rmpp_type;

/// The bytes after the RMPP header: the class header, then data.
inline constexpr std::size_t payload_size = 220;

/// How one class divides a message into segments.
struct layout {
  explicit constexpr layout(mgmt_class of) noexcept
      : data_offset{wire::data_offset(of)},
        data_per_segment{wire::mad_size - data_offset},
        class_header{payload_size - data_per_segment} {}

  /// Where a segment's data lies in the whole message.
  [[nodiscard]] constexpr std::size_t offset_of(std::uint32_t segment) const noexcept {
    return data_offset + ((segment - std::size_t{1}) * data_per_segment);
  }

  [[nodiscard]] constexpr std::size_t segments_for(std::size_t message_size) const noexcept {
    const std::size_t data = message_size - data_offset;
    return data == 0 ? 1 : (data + data_per_segment - 1) / data_per_segment;
  }

  /// The first segment's PayloadLength.
  [[nodiscard]] constexpr std::size_t payload_length(std::size_t message_size) const noexcept {
    return message_size - data_offset + (segments_for(message_size) * class_header);
  }

  std::size_t data_offset;
  std::size_t data_per_segment;
  std::size_t class_header;
};

/// The STOP or ABORT that ended a transfer.
struct fault {
  packet_type type;
  rmpp::status status;
  bool by_peer;

  friend bool operator==(const fault&, const fault&) = default;
};

/// The fault that this side raises for `why`: a STOP for lack of resources, otherwise an ABORT.
constexpr fault own_fault(status why) noexcept {
  return {why == status::resources_exhausted ? packet_type::stop : packet_type::abort, why, false};
}

/// The fault, the peer's or ours, that `packet` causes in any state: a STOP or ABORT, or a bad version, type or status.
std::optional<fault> fault_in(const wire::mad& packet) noexcept;

/// Who emits a control packet decides its R bit.
enum class role : std::uint8_t { data_sender, data_receiver };

/// An ACK, STOP or ABORT for the transfer whose DATA starts with `headers`.
wire::mad make_ack(std::span<const std::byte> headers, role author, std::uint32_t segment, std::uint32_t window_last);
wire::mad make_ending(std::span<const std::byte> headers, role author, const fault& why);

}  // namespace madbind::rmpp
