#pragma once

#include <initializer_list>

#include <madbind/error.hpp>

#include "transport/base/posix.hpp"

namespace madbind::rdma {

/// One descriptor that is readable when any of these is. Those that are -1 are left out.
result<base::unique_fd> signal_set(std::initializer_list<int> descriptors);
[[nodiscard]] bool add_signal(const base::unique_fd& set, int descriptor) noexcept;

}  // namespace madbind::rdma
