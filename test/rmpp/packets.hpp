// RMPP packets written and read byte by byte, at the offsets that the specification gives, so that these tests
// depend on none of madbind's own wire structs.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>

#include "testing.hpp"

namespace madbind::test {

inline bytes from_hex(std::string text) {
  std::erase(text, ' ');
  bytes made;
  for (std::size_t at = 0; at < text.size(); at += 2)
    made.push_back(static_cast<std::byte>(std::stoul(text.substr(at, 2), nullptr, 16)));
  return made;
}

inline std::string to_hex(std::span<const std::byte> from) {
  std::string text;
  for (const std::byte next : from) {
    for (const int shift : {4, 0})
      text += std::string_view{"0123456789abcdef"}[std::to_integer<unsigned>(next >> shift) & 0xf];
  }
  return text;
}

inline std::string hex32(std::uint32_t value) {
  const std::array parts{std::byte(value >> 24), std::byte(value >> 16), std::byte(value >> 8), std::byte(value)};
  return to_hex(parts);
}

/// Bytes 0 to 23 of an SA MAD about PathRecords, and its class header: SM_Key, AttributeOffset 8, ComponentMask.
inline std::string sa_common(std::string_view method) {
  return "01 03 02 " + std::string{method} + " 0000 0000 1122334455667788 0035 0000 00000000";
}
inline constexpr std::string_view sa_class_header = "0000000000000000 0008 0000 00000000000000c0";

/// `start` is the version, type, flags and status of the RMPP header.
inline std::string sa_headers(std::string_view method, std::string_view start, std::uint32_t segment,
                              std::uint32_t word) {
  return sa_common(method) + std::string{start} + hex32(segment) + hex32(word) + std::string{sa_class_header};
}

inline wire::mad packet_of(const std::string& headers, std::span<const std::byte> data = {}) {
  bytes all = from_hex(headers);
  all.insert(all.end(), data.begin(), data.end());
  all.resize(256);
  wire::mad made{};
  std::memcpy(&made, all.data(), all.size());
  return made;
}

inline std::string hex_of(const wire::mad& packet) { return to_hex(std::as_bytes(std::span{&packet, 1})); }

inline std::uint32_t word_at(const wire::mad& packet, std::size_t offset) {
  return static_cast<std::uint32_t>(std::stoul(hex_of(packet).substr(2 * offset, 8), nullptr, 16));
}

/// A STOP (type 03) or ABORT (04) with that status, as text to compare.
inline std::string ending(std::string_view method, std::string_view type, unsigned status) {
  return hex_of(packet_of(sa_headers(method, "01" + std::string{type} + "f9" + hex32(status).substr(6), 0, 0)));
}

}  // namespace madbind::test
