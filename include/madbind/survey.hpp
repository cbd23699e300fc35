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
  detail::room<4> room{};
};

/// Tries every port that fits `options`, on every transport that vendor::open would consider.
[[nodiscard]] MADBIND_API result<std::vector<survey_entry>> survey(const vendor_options& options = {});

}  // namespace madbind
