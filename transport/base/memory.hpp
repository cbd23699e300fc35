#pragma once

#include <cstddef>

namespace madbind::base {

/// Whether this process can have that much more. Linux would rather promise it, and then kill the process.
bool has_memory_for(std::size_t bytes);

}  // namespace madbind::base
