#pragma once

#include <functional>
#include <memory>

#include "transport/sim/embedded/fabric_access.hpp"
#include "transport/sim/served/connection.hpp"

namespace madbind::sim {

/// Opens a port of the fabric at the other end of `link`.
result<std::unique_ptr<node_channel>> open_served_channel(connection link, const protocol::open& which,
                                                          std::function<void()> wake);

}  // namespace madbind::sim
