#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <madbind/types.hpp>

namespace madbind::detail {

constexpr bool is_full_member(pkey key) noexcept { return raw(key) >= 0x8000; }

/// The entry of a P_Key table for that partition: that of a full member, if there is one.
constexpr std::optional<std::uint16_t> pkey_index(std::span<const pkey> table, pkey partition) noexcept {
  std::optional<std::uint16_t> limited;
  if (same_partition(partition, pkey{0})) return std::nullopt;
  for (std::size_t index = 0; index < table.size(); ++index) {
    if (!same_partition(table[index], partition)) continue;
    if (is_full_member(table[index])) return static_cast<std::uint16_t>(index);
    if (!limited) limited = static_cast<std::uint16_t>(index);
  }
  return limited;
}

}  // namespace madbind::detail
