#pragma once

#include <optional>
#include <string>
#include <vector>

#include <madbind/port.hpp>

#include "transport/rdma/verbs_library.hpp"

namespace madbind::verbs {

result<owned<ibv_context>> open_device(const library& verbs, const std::string& name);

/// A device that cannot be opened is listed as one unreadable port, so that opening it can say why.
result<std::vector<port_info>> list_ports(const library& verbs);

std::optional<ibv_port_attr> query_port(const library& verbs, ibv_context& device, std::uint8_t number);
std::optional<port_info> read_port(const library& verbs, ibv_context& device, std::uint8_t number);

ibv_gid to_verbs(const gid& from) noexcept;
ibv_ah_attr to_verbs(const address& to, std::uint8_t port) noexcept;

}  // namespace madbind::verbs
