#include <arpa/inet.h>
#include <fmt/core.h>

#include <array>

#include <madbind/text.hpp>

#include "transport/base/text.hpp"
#include "transport/ib/names.hpp"

namespace madbind {

std::string to_string(lid value) { return std::to_string(raw(value)); }

std::string to_string(guid value) { return fmt::format("{:#018x}", raw(value)); }

std::string to_string(gid value) {
  const wire::gid bytes{value.prefix, raw(value.guid)};
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(AF_INET6, &bytes, text.data(), text.size());
  return text.data();
}

std::string to_string(const address& value) {
  std::string text = value.grh && value.lid == lid{0} ? "" : fmt::format("LID {}", raw(value.lid));
  if (value.grh) text += fmt::format("{}GID {}", text.empty() ? "" : " ", to_string(value.grh->gid));
  if (value.qp > queue_pair{1}) text += fmt::format(" QP {}", raw(value.qp));
  if (value.pkey_index != 0) text += fmt::format(" P_Key index {}", value.pkey_index);
  return text;
}

std::optional<lid> parse_lid(std::string_view text) {
  const auto number = base::parse_number<std::uint16_t>(base::trim(text));
  return number ? std::optional{lid{*number}} : std::nullopt;
}

std::optional<guid> parse_guid(std::string_view text) {
  const auto number = base::parse_guid_digits(base::trim(text));
  return number ? std::optional{guid{*number}} : std::nullopt;
}

std::optional<gid> parse_gid(std::string_view text) {
  wire::gid bytes{};
  const std::string terminated{base::trim(text)};
  if (terminated.find('\0') != std::string::npos || ::inet_pton(AF_INET6, terminated.c_str(), &bytes) != 1)
    return std::nullopt;
  return gid{bytes.prefix, guid{bytes.guid.value()}};
}

std::string detail::text_of(port_state value) {
  std::string name{ib::name_of(value)};
  if (value >= port_state::down && value <= port_state::active) name[0] = static_cast<char>(name[0] - 'a' + 'A');
  return name;
}

std::string detail::in_hexadecimal(std::uint64_t value, std::size_t bytes) {
  return fmt::format("{:#0{}x}", value, 2 + (2 * bytes));
}

std::string detail::text_of(node_type value) { return std::string{ib::name_of(value)}; }

}  // namespace madbind
