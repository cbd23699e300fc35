// A snapshot's parts in sentences.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <madbind/inspect/snapshot.hpp>

namespace madbind::inspect {

/// By the number of the enumerator.
inline constexpr std::array<std::string_view, 12> aspect_names{
    "link_states",       "port_settings", "routes",          "multicast_routes",
    "partitions",        "virtual_lanes", "subnet_manager",  "sa",
    "multicast_members", "paths",         "supported_rates", "adaptive_routing"};

/// As in: "leaf1" (0x0200000002000001)
std::string node_name(const snapshot& fabric, node_index index);

/// NAME, if the description is that of a managed switch of NVIDIA's: "MF0;NAME:MQM9700/U1".
std::optional<std::string_view> name_of_managed_switch(std::string_view description) noexcept;

/// What a device calls itself until its host has booted, or its administrator has named it.
bool has_factory_name(const snapshot::node& node);

/// The parts of an adapter's description, which Linux sets to "SERVER DEVICE". Both are empty for a factory name.
struct adapter_name {
  std::string_view server{};
  std::string_view device{};
};
adapter_name adapter_name_of(const snapshot::node& node);
adapter_name split_adapter_name(std::string_view description) noexcept;

/// A list names the first few, and counts the rest.
std::string listed(const snapshot& fabric, std::span<const port_ref> ports);
std::string listed(std::span<const lid> lids);

/// As in "1 route" and "2 routes".
std::string counted(std::uint64_t count, std::string_view thing);

}  // namespace madbind::inspect
