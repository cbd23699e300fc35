#pragma once

#include <atomic>
#include <cstddef>

namespace madbind::test {

/// The calls of malloc on any thread, in the one test program that replaces it.
inline std::atomic<std::size_t> allocations = 0;

}  // namespace madbind::test
