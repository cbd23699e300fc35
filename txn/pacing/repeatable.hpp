#pragma once

#include <madbind/message.hpp>
#include <madbind/wire/smp.hpp>

namespace madbind::txn {

/// Whether a device that gets this SMP twice ends up, and answers, as if it had got it once.
[[nodiscard]] bool is_repeatable(const message& smp) noexcept;

/// Whether `reply` may refuse a change of a port's state only because an earlier try has already made it, and the Set
/// is repeatable without that change.
[[nodiscard]] bool may_have_been_applied(const message& smp, const wire::smp& reply) noexcept;

}  // namespace madbind::txn
