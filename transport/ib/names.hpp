// The words for states and types, in files and in the command's output.
#pragma once

#include <array>
#include <string_view>

#include <madbind/wire/smp.hpp>

namespace madbind::ib {

/// By the number of the enumerator, of which 0 is none.
inline constexpr std::array<std::string_view, 5> port_state_names{"", "down", "init", "armed", "active"};
inline constexpr std::array<std::string_view, 4> node_type_names{"", "ca", "switch", "router"};

constexpr std::string_view name_of(port_state state) noexcept {
  return state >= port_state::down && state <= port_state::active ? port_state_names[raw(state)] : "unknown";
}

constexpr std::string_view name_of(node_type type) noexcept {
  return type >= node_type::channel_adapter && type <= node_type::router ? node_type_names[raw(type)] : "unknown";
}

}  // namespace madbind::ib
