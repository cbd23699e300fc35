#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#define MADBIND_API __attribute__((visibility("default")))

namespace madbind::detail {

/// Space that later releases turn into fields without changing the size of a struct. Leave it alone.
template <std::size_t Words>
using room = std::array<std::uint64_t, Words>;

}  // namespace madbind::detail
