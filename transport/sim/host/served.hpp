// The client's side of a fabric in another process.
#pragma once

#include <memory>
#include <string_view>

#include <madbind/limits.hpp>
#include <madbind/transport.hpp>

namespace madbind::sim {

/// The transport of a node in the running fabric of that name. If that fabric is to be embedded, this builds it in
/// the calling process, once.
result<std::shared_ptr<transport>> attach_served(std::string_view fabric_name, std::string_view node,
                                                 const limits& bounds);

}  // namespace madbind::sim
