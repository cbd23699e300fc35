#pragma once

#include <memory>

#include <madbind/transport.hpp>

namespace madbind::umad {

/// The device has no private queue pairs, so they come from another transport.
using queue_pair_source = result<std::shared_ptr<transport>> (*)(pkey partition);

/// The kernel's MAD layer, through libibumad: QP0 and QP1.
result<std::shared_ptr<transport>> make_transport(bool kernel_rmpp, queue_pair_source queue_pairs);

}  // namespace madbind::umad
