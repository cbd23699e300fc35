#pragma once

#include <string_view>

#include <madbind/error.hpp>

namespace madbind::rdma {

/// Why a library lists no device, and what to do about it. `module` is the kernel module that it needs.
error no_device_error(std::string_view module);

/// The same for a device that cannot be opened. `files` is where its device files are.
error open_error(std::string_view files, int number);

}  // namespace madbind::rdma
