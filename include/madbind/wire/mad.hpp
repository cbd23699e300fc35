// The headers that start a MAD, byte for byte. Every field converts to and from a host integer.
#pragma once

#include <array>
#include <boost/endian/arithmetic.hpp>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include <madbind/types.hpp>

namespace madbind::wire {

using be16 = boost::endian::big_uint16_t;
using be24 = boost::endian::big_uint24_t;
using be32 = boost::endian::big_uint32_t;
using be64 = boost::endian::big_uint64_t;

template <std::size_t Size>
using padding = std::array<std::byte, Size>;

/// A struct that can be laid over bytes at any address.
template <class Layout>
concept format = std::is_trivially_copyable_v<Layout> && alignof(Layout) == 1;

/// The start of `bytes`, which must be long enough, read as `Layout`.
template <format Layout>
Layout& view(std::span<std::byte> bytes) noexcept {
  assert(bytes.size() >= sizeof(Layout));
  return *reinterpret_cast<Layout*>(bytes.data());
}
template <format Layout>
const Layout& view(std::span<const std::byte> bytes) noexcept {
  assert(bytes.size() >= sizeof(Layout));
  return *reinterpret_cast<const Layout*>(bytes.data());
}

template <format Layout>
auto bytes_of(Layout& value) noexcept {
  using byte = std::conditional_t<std::is_const_v<Layout>, const std::byte, std::byte>;
  return std::span<byte>{reinterpret_cast<byte*>(&value), sizeof(Layout)};
}

inline constexpr std::size_t mad_size = 256;
inline constexpr std::uint8_t base_version = 1;
inline constexpr std::uint8_t response_bit = 0x80;

struct gid {
  be64 prefix;
  be64 guid;
};

struct mad_header {
  std::uint8_t base_version;
  madbind::mgmt_class mgmt_class;
  std::uint8_t class_version;
  madbind::method method;
  be16 status;
  std::uint8_t hop_pointer;  ///< With `hop_count` it belongs to the class; directed-route SMPs use them so.
  std::uint8_t hop_count;
  be64 tid;
  be16 attribute;
  be16 reserved;
  be32 modifier;
};

enum class rmpp_type : std::uint8_t { data = 1, ack = 2, stop = 3, abort = 4 };

enum class rmpp_status : std::uint8_t {
  normal = 0,
  resources_exhausted = 1,
  total_time_too_long = 118,
  inconsistent_length = 119,
  inconsistent_first = 120,
  bad_type = 121,
  window_too_small = 122,
  segment_too_big = 123,
  illegal_status = 124,
  unsupported_version = 125,
  too_many_retries = 126,
  unspecified = 127,
};

struct rmpp_header {
  static constexpr std::uint8_t active = 0x01;
  static constexpr std::uint8_t first = 0x02;
  static constexpr std::uint8_t last = 0x04;
  static constexpr std::uint8_t no_response_time = 0xf8;

  std::uint8_t version;
  rmpp_type type;
  std::uint8_t flags;  ///< Below five bits of RRespTime.
  rmpp_status status;
  be32 segment;
  be32 length_or_window;  ///< PayloadLength in DATA, NewWindowLast in an ACK.
};

/// One packet. `rmpp` means something only in the classes for which has_rmpp holds.
struct mad {
  mad_header header;
  rmpp_header rmpp;
  std::array<std::byte, 220> payload;
};

/// The start of a MAD in the classes for which has_oui holds.
struct vendor_header {
  mad_header header;
  rmpp_header rmpp;
  std::uint8_t reserved;
  be24 oui;
};

struct class_port_info {
  struct target {
    wire::gid gid;
    be32 traffic_class_sl_flow;  ///< 8, 4 and 20 bits.
    be16 lid;
    be16 pkey;
    std::uint8_t hop_limit;  ///< Reserved in `redirect`.
    be24 qp;
    be32 qkey;
  };

  std::uint8_t base_version;
  std::uint8_t class_version;
  be16 capabilities;
  be32 capabilities2_response_time;  ///< 27 and 5 bits.
  target redirect;
  target trap;
};

static_assert(sizeof(mad_header) == 24 && sizeof(rmpp_header) == 12 && sizeof(mad) == mad_size);
static_assert(sizeof(vendor_header) == 40 && sizeof(class_port_info) == 72);

/// Where the attribute's data starts in a MAD of this class.
constexpr std::size_t data_offset(mgmt_class of) noexcept {
  switch (of) {
    case mgmt_class::subnet_admin: return 56;
    case mgmt_class::subnet:
    case mgmt_class::subnet_directed:
    case mgmt_class::performance:
    case mgmt_class::baseboard:
    case mgmt_class::device:
    case mgmt_class::snmp:
    case mgmt_class::device_admin:
    case mgmt_class::boot_information:
    case mgmt_class::congestion_control: return 64;
    case mgmt_class::communication: break;
  }
  return has_oui(of) ? sizeof(vendor_header) : sizeof(mad_header);
}

/// Whether the MAD comes from the side that was asked. That also holds for RMPP's ACK, STOP and ABORT.
inline bool is_response(const mad_header& header) noexcept {
  if ((raw(header.method) & response_bit) != 0 || header.method == method::trap_repress) return true;
  return header.mgmt_class == mgmt_class::baseboard && (header.modifier & 1U) != 0;
}

inline bool is_rmpp(const mad& packet) noexcept {
  return has_rmpp(packet.header.mgmt_class) && (packet.rmpp.flags & rmpp_header::active) != 0;
}

}  // namespace madbind::wire
