// The environment variables that madbind reads.
#pragma once

#include <string>

#include <madbind/error.hpp>
#include <madbind/limits.hpp>

namespace madbind::base {

inline constexpr const char* fabric_variable = "MADBIND_FABRIC";
inline constexpr const char* node_variable = "MADBIND_NODE";
inline constexpr const char* transport_variable = "MADBIND_TRANSPORT";
inline constexpr const char* rmpp_variable = "MADBIND_RMPP";
inline constexpr const char* limits_variable = "MADBIND_LIMITS";

/// Empty if it is unset, and in a program that runs with raised privileges.
std::string environment(const char* name);

/// `chosen` with MADBIND_LIMITS applied, once every limit has been found to be in range.
result<limits> effective_limits(limits chosen);

}  // namespace madbind::base
