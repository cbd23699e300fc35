#pragma once

#include <madbind/message.hpp>

namespace madbind::txn {

/// Whether a device that gets this SMP twice ends up, and answers, as if it had got it once.
[[nodiscard]] bool is_repeatable(const message& smp) noexcept;

}  // namespace madbind::txn
