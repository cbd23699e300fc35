// Identifiers and messages as people read and type them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <madbind/address.hpp>
#include <madbind/detail/config.hpp>
#include <madbind/error.hpp>
#include <madbind/message.hpp>
#include <madbind/types.hpp>

namespace madbind {

[[nodiscard]] MADBIND_API std::string to_string(lid value);   ///< 837
[[nodiscard]] MADBIND_API std::string to_string(guid value);  ///< 0x1c34da0300608820
[[nodiscard]] MADBIND_API std::string to_string(gid value);   ///< fe80::1c34:da03:60:8820
[[nodiscard]] MADBIND_API std::string to_string(const address& value);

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
