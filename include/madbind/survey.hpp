#pragma once

#include <optional>
#include <string>
#include <vector>

#include <madbind/detail/config.hpp>
#include <madbind/error.hpp>
#include <madbind/options.hpp>
#include <madbind/port.hpp>

namespace madbind {

/// One port by way of one transport, or a transport that has no port to show.
struct survey_entry {
  std::string transport{};
  std::optional<port_info> port{};
  madbind::capabilities capabilities{};
  /// Why it cannot be opened, if so.
  std::optional<error> problem{};
};

/// The ports of the first transport that has any, of those that vendor::open would consider. It opens none.
[[nodiscard]] MADBIND_API result<std::vector<port_info>> local_ports(const vendor_options& options = {});

/// Tries every port that fits `options`, on every transport that vendor::open would consider.
[[nodiscard]] MADBIND_API result<std::vector<survey_entry>> survey(const vendor_options& options = {});

}  // namespace madbind
