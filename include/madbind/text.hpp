// Identifiers and messages as people read and type them.
#pragma once

#include <concepts>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>

#include <madbind/address.hpp>
#include <madbind/detail/config.hpp>
#include <madbind/error.hpp>
#include <madbind/link_rate.hpp>
#include <madbind/message.hpp>
#include <madbind/types.hpp>
#include <madbind/wire/smp.hpp>

namespace madbind {

[[nodiscard]] MADBIND_API std::string to_string(lid value);   ///< 837
[[nodiscard]] MADBIND_API std::string to_string(guid value);  ///< 0x1c34da0300608820
[[nodiscard]] MADBIND_API std::string to_string(gid value);   ///< fe80::1c34:da03:60:8820
[[nodiscard]] MADBIND_API std::string to_string(const address& value);

namespace detail {

template <class Value, class... Candidates>
concept one_of = (std::same_as<Value, Candidates> || ...);

MADBIND_API std::string text_of(port_state value);
MADBIND_API std::string text_of(node_type value);
MADBIND_API std::string in_hexadecimal(std::uint64_t value, std::size_t bytes);
inline std::string text_of(queue_pair value) { return std::to_string(raw(value)); }
inline std::string text_of(mtu value) { return std::to_string(bytes_in(value)); }
std::string text_of(one_of<pkey, tid, mgmt_class, method, attribute, mad_status> auto value) {
  return in_hexadecimal(raw(value), sizeof(value));
}
std::string text_of(const one_of<lid, guid, gid, address, link_rate> auto& value) { return to_string(value); }

}  // namespace detail

/// Each of the strong types prints as people write it: 837, 0xffff, Active, 4xHDR. As a template, it gives way to an
/// operator of your own.
template <class Traits, detail::one_of<lid, guid, gid, address, link_rate, pkey, tid, mgmt_class, method, attribute,
                                       mad_status, queue_pair, mtu, port_state, node_type>
                            Value>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const Value& value) {
  return out << detail::text_of(value).c_str();
}

/// Decimal, or hexadecimal after 0x.
[[nodiscard]] MADBIND_API std::optional<lid> parse_lid(std::string_view text);
/// Hexadecimal, with or without 0x, or in groups between colons.
[[nodiscard]] MADBIND_API std::optional<guid> parse_guid(std::string_view text);
/// In IPv6 notation.
[[nodiscard]] MADBIND_API std::optional<gid> parse_gid(std::string_view text);

/// For a message that an operation handed back with `code`: what was asked of whom, by which route, what went wrong
/// and how many tries were made. With errc::refused, it explains the status of a reply.
[[nodiscard]] MADBIND_API error explain(error_code code, const message& handed_back);

}  // namespace madbind
