#pragma once

#include <memory>

#include <madbind/transport.hpp>

namespace madbind::umad {

struct transport_options {
  bool kernel_rmpp = false;       ///< As in vendor_options.
  bool watch_state_only = false;  ///< As in vendor_options.
  /// The device has no private queue pairs, so they come from another transport.
  result<std::shared_ptr<transport>> (*queue_pairs)(pkey partition) = nullptr;
};

/// The kernel's MAD layer, through libibumad: QP0 and QP1.
result<std::shared_ptr<transport>> make_transport(const transport_options& options);

}  // namespace madbind::umad
