// The environment variables that madbind reads.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <madbind/error.hpp>
#include <madbind/limits.hpp>

namespace madbind::base {

inline constexpr const char* fabric_variable = "MADBIND_FABRIC";
inline constexpr const char* node_variable = "MADBIND_NODE";
inline constexpr const char* ibsim_node_variable = "SIM_HOST";
inline constexpr const char* device_variable = "MADBIND_DEVICE";
inline constexpr const char* adapters_variable = "MADBIND_ADAPTERS";
inline constexpr const char* folder_variable = "MADBIND_FOLDER";
inline constexpr const char* transport_variable = "MADBIND_TRANSPORT";
inline constexpr const char* rmpp_variable = "MADBIND_RMPP";
inline constexpr const char* limits_variable = "MADBIND_LIMITS";

/// Empty if it is unset, and in a program that runs with raised privileges.
std::string environment(const char* name);

/// A node of a simulated fabric, and what a program that is attached there calls it.
struct adapter {
  std::string node;  ///< Empty for the default node.
  std::string device;
};

/// Where the program is attached to a simulated fabric. There is at least one.
std::vector<adapter> simulated_adapters();
/// For `adapters_variable`.
std::string text_of(std::span<const adapter> adapters);
/// What a program's adapter is called if it has only one.
std::string simulated_device();
inline constexpr const char* usual_device = "sim0";
/// Whether libibumad and sysfs can show that name.
bool is_device_name(std::string_view text) noexcept;

/// The port_info::fabric_id of the served fabric with that name. Zero for no name.
std::uint64_t id_of_fabric(std::string_view name);

/// `chosen` with MADBIND_LIMITS applied, once every limit has been found to be in range.
result<limits> effective_limits(limits chosen);

}  // namespace madbind::base
