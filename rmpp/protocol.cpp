#include "rmpp/protocol.hpp"

#include <cstring>

namespace madbind::rmpp {
namespace {

wire::mad make_control(std::span<const std::byte> headers, role author, packet_type type) {
  wire::mad packet{};
  // The class header comes along because Linux routes vendor classes by its OUI.
  std::memcpy(&packet, headers.data(), wire::data_offset(wire::view<wire::mad_header>(headers).mgmt_class));
  if (author == role::data_receiver) {
    packet.header.method = method{static_cast<std::uint8_t>(raw(packet.header.method) ^ wire::response_bit)};
  }
  packet.header.status = 0;
  packet.rmpp = {.version = 1,
                 .type = type,
                 .flags = wire::rmpp_header::no_response_time | wire::rmpp_header::active,
                 .status = status::normal,
                 .segment = 0,
                 .length_or_window = 0};
  return packet;
}

}  // namespace

std::optional<fault> fault_in(const wire::mad& packet) noexcept {
  const wire::rmpp_header& header = packet.rmpp;
  // Before the other checks: answering even a faulty STOP or ABORT could start an endless exchange of them.
  if (header.type == packet_type::stop || header.type == packet_type::abort) {
    return fault{header.type, header.status, true};
  }
  if (header.version != 1) return own_fault(status::unsupported_version);
  if (header.type != packet_type::data && header.type != packet_type::ack) return own_fault(status::bad_type);
  if (header.status != status::normal) return own_fault(status::illegal_status);
  return std::nullopt;
}

wire::mad make_ack(std::span<const std::byte> headers, role author, std::uint32_t segment, std::uint32_t window_last) {
  wire::mad packet = make_control(headers, author, packet_type::ack);
  packet.rmpp.segment = segment;
  packet.rmpp.length_or_window = window_last;
  return packet;
}

wire::mad make_ending(std::span<const std::byte> headers, role author, const fault& why) {
  wire::mad packet = make_control(headers, author, why.type);
  packet.rmpp.status = why.status;
  return packet;
}

}  // namespace madbind::rmpp
