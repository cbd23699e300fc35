// The environment variables that madbind reads.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <madbind/error.hpp>
#include <madbind/limits.hpp>

namespace madbind::base {

inline constexpr const char* fabric_variable = "MADBIND_FABRIC";
inline constexpr const char* node_variable = "MADBIND_NODE";
inline constexpr const char* ibsim_node_variable = "SIM_HOST";
inline constexpr const char* device_variable = "MADBIND_DEVICE";
inline constexpr const char* folder_variable = "MADBIND_FOLDER";
inline constexpr const char* transport_variable = "MADBIND_TRANSPORT";
inline constexpr const char* rmpp_variable = "MADBIND_RMPP";
inline constexpr const char* limits_variable = "MADBIND_LIMITS";

/// Empty if it is unset, and in a program that runs with raised privileges.
std::string environment(const char* name);

/// Where the program is attached to a simulated fabric. Empty for the default node.
std::string simulated_node();
/// What its adapter is called there.
std::string simulated_device();
inline constexpr const char* usual_device = "sim0";

/// The port_info::fabric_id of the served fabric with that name. Zero for no name.
std::uint64_t id_of_fabric(std::string_view name);

/// `chosen` with MADBIND_LIMITS applied, once every limit has been found to be in range.
result<limits> effective_limits(limits chosen);

}  // namespace madbind::base
