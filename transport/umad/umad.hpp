#pragma once

#include <memory>

#include <madbind/transport.hpp>

namespace madbind::umad {

/// The kernel's MAD layer, through libibumad: QP0 and QP1.
result<std::shared_ptr<transport>> make_transport(bool kernel_rmpp);

}  // namespace madbind::umad
