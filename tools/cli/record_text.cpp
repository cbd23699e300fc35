#include "tools/cli/record_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include <madbind/text.hpp>

#include "transport/base/text.hpp"
#include "transport/ib/names.hpp"

namespace madbind::tools {
namespace {

using names = std::span<const std::string_view>;

constexpr std::array<std::string_view, 4> selectors{"greater_than", "less_than", "exactly", "best"};
constexpr std::array<std::string_view, 2> truths{"false", "true"};

template <class Value>
void take_name(typed_value& typed, names known, std::optional<Value>& value) {
  const auto found = std::ranges::find(known, typed.text);
  if (found != known.end() && !found->empty()) value = static_cast<Value>(found - known.begin());
  if (!value) typed.wanted = fmt::format("one of {}", fmt::join(known.subspan(known.front().empty() ? 1 : 0), ", "));
}

}  // namespace

cell shown(bool value) { return value; }
cell shown(std::uint32_t value) { return std::uint64_t{value}; }
cell shown(std::uint64_t value) { return to_string(guid{value}); }
cell shown(guid value) { return to_string(value); }
cell shown(const gid& value) { return to_string(value); }
cell shown(pkey value) { return fmt::format("{:#06x}", raw(value)); }
cell shown(node_type value) { return std::string{ib::name_of(value)}; }
cell shown(port_state value) { return std::string{ib::name_of(value)}; }
cell shown(sa::mtu value) { return std::uint64_t{sa::bytes_in(value)}; }
cell shown(sa::rate value) { return sa::gigabits(value); }
cell shown(sa::selector value) {
  return std::string{raw(value) < selectors.size() ? selectors[raw(value)] : "unknown"};
}
cell shown(const sa::text& value) { return std::string{value.view()}; }

std::string_view key_of(const sa::field& field) { return field.name == "rate" ? "rate_gbps" : field.name; }

std::uint64_t typed_value::number() {
  const std::uint64_t most = UINT64_MAX >> (64 - width);
  const auto value = base::parse_number<std::uint64_t>(base::trim(text));
  if (!value || *value > most) wanted = fmt::format("a whole number from 0 to {} ({:#x})", most, most);
  return value.value_or(0);
}

void typed_value::into(std::optional<bool>& value) { take_name(*this, truths, value); }
void typed_value::into(std::optional<node_type>& value) { take_name(*this, ib::node_type_names, value); }
void typed_value::into(std::optional<port_state>& value) { take_name(*this, ib::port_state_names, value); }
void typed_value::into(std::optional<sa::selector>& value) { take_name(*this, selectors, value); }

void typed_value::into(std::optional<guid>& value) {
  value = parse_guid(text);
  if (!value) wanted = "a GUID";
}

void typed_value::into(std::optional<gid>& value) {
  value = parse_gid(text);
  if (!value) wanted = "a GID, in IPv6 notation";
}

void typed_value::into(std::optional<sa::mtu>& value) {
  value = sa::mtu_of(base::parse_number<unsigned>(text).value_or(0));
  if (!value) wanted = "256, 512, 1024, 2048 or 4096";
}

void typed_value::into(std::optional<sa::rate>& value) {
  double gigabits = 0;
  const char* end = std::to_address(text.end());
  if (std::from_chars(std::to_address(text.begin()), end, gigabits).ptr == end) value = sa::rate_of(gigabits);
  if (!value) wanted = "a rate that InfiniBand has, such as 2.5, 56 or 400";
}

void typed_value::into(std::optional<sa::text>& value) {
  if (text.size() <= sa::text::capacity) value = text;
  if (!value) wanted = "up to 64 bytes";
}

}  // namespace madbind::tools
