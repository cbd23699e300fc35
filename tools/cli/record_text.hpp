// The values in SA records, as they are shown and typed.
#pragma once

#include <array>
#include <concepts>
#include <optional>
#include <string>
#include <string_view>

#include <madbind/sa/records.hpp>
#include <madbind/wire/smp.hpp>

#include "tools/cli/output.hpp"

namespace madbind::tools {

cell shown(bool value);
cell shown(std::uint32_t value);
cell shown(std::uint64_t value);  ///< In hexadecimal, since JSON's numbers cannot hold it.
cell shown(guid value);
cell shown(const gid& value);
cell shown(pkey value);
cell shown(node_type value);
cell shown(port_state value);
cell shown(sa::mtu value);
cell shown(sa::rate value);
cell shown(sa::selector value);
cell shown(const sa::text& value);

template <class Small>
  requires(std::same_as<Small, std::uint8_t> || std::same_as<Small, std::uint16_t> || std::same_as<Small, lid> ||
           std::same_as<Small, queue_pair>)
cell shown(Small value) {
  return shown(static_cast<std::uint32_t>(value));
}

template <class Value, std::size_t Size>
cell shown(const std::array<Value, Size>& values) {
  using element = std::conditional_t<std::is_enum_v<Value> || sizeof(Value) == 8, std::string, std::uint64_t>;
  std::vector<element> list;
  list.reserve(Size);
  for (const Value& next : values) list.push_back(std::get<element>(shown(next)));
  return list;
}

/// The name of a field in JSON.
std::string_view key_of(const sa::field& field);

/// Each stores the value that `text` stands for, or says in `wanted` what it should have been.
struct typed_value {
  std::string_view text;
  unsigned width;
  std::string wanted{};

  void into(std::optional<bool>& value);
  void into(std::optional<guid>& value);
  void into(std::optional<gid>& value);
  void into(std::optional<node_type>& value);
  void into(std::optional<port_state>& value);
  void into(std::optional<sa::mtu>& value);
  void into(std::optional<sa::rate>& value);
  void into(std::optional<sa::selector>& value);
  void into(std::optional<sa::text>& value);
  template <class Number>
  void into(std::optional<Number>& value) {
    value = static_cast<Number>(number());
  }

private:
  std::uint64_t number();
};

}  // namespace madbind::tools
