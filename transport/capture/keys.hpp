#pragma once

#include <madbind/wire/mad.hpp>

namespace madbind::capture {

/// Zeroes every key that would let a reader manage the fabric. P_Keys and Q_Keys stay: they are addresses.
void blank_keys(wire::mad& mad) noexcept;

}  // namespace madbind::capture
