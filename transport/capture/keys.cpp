#include "transport/capture/keys.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include <madbind/wire/notice.hpp>
#include <madbind/wire/sa.hpp>
#include <madbind/wire/smp.hpp>

namespace madbind::capture {
namespace {

constexpr std::size_t key_size = 8;

/// An attribute that has a key in it.
struct keyed_attribute {
  mgmt_class of;
  attribute about;
  std::size_t key_offset;
  std::size_t size = key_size;
  std::size_t record_size = 0;  ///< With its padding, if the SA has tables of it.
};

constexpr std::array<keyed_attribute, 9> keyed_attributes{{
    {mgmt_class::subnet, smp_attribute::port_info, offsetof(wire::port_info, m_key)},
    {mgmt_class::subnet, smp_attribute::sm_info, offsetof(wire::sm_info, sm_key)},
    {mgmt_class::subnet_admin, sa_attribute::port_info_record, 4, key_size, 72},
    {mgmt_class::subnet_admin, attribute{0x0018}, 12, key_size, 32},  // SMInfoRecord
    {mgmt_class::subnet_admin, attribute{0x0031}, 32, 16, 176},       // ServiceRecord
    {mgmt_class::subnet_admin, attribute{0x003b}, 0, 16, 80},         // ServiceAssociationRecord
    {mgmt_class::baseboard, attribute{0x0010}, 0},                    // BKeyInfo
    {mgmt_class::baseboard, attribute::notice, offsetof(wire::notice, details), sizeof(wire::notice::details)},
    {mgmt_class::congestion_control, attribute{0x0012}, 0},  // CongestionKeyInfo
}};

// These have a key after the common header: both classes of SMP, PerfMgt, BM, DevMgt, NVIDIA's three, and CC.
constexpr std::array<std::uint8_t, 9> keyed_classes{0x01, 0x81, 0x04, 0x05, 0x06, 0x0a, 0x0b, 0x0c, 0x21};

void blank(std::span<std::byte> bytes, std::size_t offset, std::size_t size) noexcept {
  std::ranges::fill(bytes.subspan(offset, size), std::byte{});
}

// A record of a table can begin in one segment and end in the next.
void blank_in_table(const wire::mad& mad, std::span<std::byte> data, const keyed_attribute& keyed) noexcept {
  const auto& header = wire::view<wire::sa_header>(wire::bytes_of(mad));
  const bool is_segment = wire::is_rmpp(mad);
  if (is_segment && header.rmpp.type != wire::rmpp_type::data) return blank(data, 0, data.size());
  const std::size_t start = is_segment ? (std::max<std::size_t>(header.rmpp.segment, 1) - 1) * data.size() : 0;
  const std::size_t stride = std::max(header.attribute_offset * std::size_t{8}, keyed.record_size);
  for (std::size_t at = 0; at < data.size(); ++at) {
    const std::size_t in_record = (start + at) % stride;
    if (in_record >= keyed.key_offset && in_record < keyed.key_offset + keyed.size) data[at] = {};
  }
}

// The trap for a wrong key quotes it, and a wrong key is usually an old one, or that of another port.
bool quotes_key(mgmt_class of, const wire::notice& notice) noexcept {
  constexpr std::uint16_t bad_m_key = 256;
  return of == mgmt_class::congestion_control ||
         ((of == mgmt_class::subnet || of == mgmt_class::subnet_admin) && notice.trap_number == bad_m_key);
}

}  // namespace

void blank_keys(wire::mad& mad) noexcept {
  const std::span<std::byte> bytes = wire::bytes_of(mad);
  const mgmt_class of = is_smp(mad.header.mgmt_class) ? mgmt_class::subnet : mad.header.mgmt_class;
  if (std::ranges::count(keyed_classes, raw(of)) != 0) blank(bytes, sizeof(wire::mad_header), key_size);
  if (of == mgmt_class::subnet_admin) blank(bytes, offsetof(wire::sa_header, sm_key), key_size);

  const std::span<std::byte> data = bytes.subspan(of == mgmt_class::subnet_admin ? sizeof(wire::sa_header) : 64);
  const attribute about{mad.header.attribute.value()};
  if (about == attribute::notice && quotes_key(of, wire::view<wire::notice>(data)))
    blank(data, offsetof(wire::notice, details) + offsetof(wire::trap_details::bad_m_key, m_key), key_size);
  for (const keyed_attribute& keyed : keyed_attributes) {
    if (keyed.of != of || keyed.about != about) continue;
    if (keyed.record_size == 0) return blank(data, keyed.key_offset, keyed.size);
    return blank_in_table(mad, data, keyed);
  }
}

}  // namespace madbind::capture
