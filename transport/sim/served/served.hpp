// The client's side of a fabric in another process.
#pragma once

#include <memory>
#include <string_view>

#include "transport/sim/embedded/fabric_access.hpp"

namespace madbind::sim {

/// The running fabric of that name. If it is to be embedded, this builds it in the calling process, once.
/// Exported for the drop-in libibumad.
MADBIND_API result<std::shared_ptr<fabric_access>> reach_fabric(std::string_view name);

}  // namespace madbind::sim
