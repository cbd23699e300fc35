// Reading and resetting the PerfMgt counters of a fabric's ports.
#pragma once

#include <array>
#include <bitset>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <madbind/bind_handle.hpp>
#include <madbind/inspect/snapshot.hpp>
#include <madbind/sim_report.hpp>

#include "tools/cli/walking.hpp"

namespace madbind::tools {

using sim::port_counter;

inline constexpr std::size_t error_kinds = raw(port_counter::xmit_data);
inline constexpr std::size_t xmit_wait_kind = raw(port_counter::xmit_wait);
inline constexpr std::size_t counter_kinds = xmit_wait_kind + 1;

inline std::string_view counter_name(std::size_t kind) noexcept { return to_string(static_cast<port_counter>(kind)); }
/// Those count units of four bytes.
constexpr bool counts_data(std::size_t kind) noexcept {
  return kind == raw(port_counter::xmit_data) || kind == raw(port_counter::rcv_data);
}

/// By port_counter.
using counter_values = std::array<std::uint64_t, counter_kinds>;

struct reading {
  inspect::port_ref port;
  std::uint16_t pkey_index = 0;  ///< Of a partition in which its agent can be asked.
  time_point time{};
  counter_values values{};
  std::bitset<counter_kinds> saturated{};  ///< It has stopped at its highest value.
  /// Since an earlier reading; or, if there is none, the values again and no time.
  counter_values increases{};
  duration interval{};
  std::optional<bool> has_wide_errors{};  ///< Nothing until its agent has been asked.
};

/// As in "symbol_errors=9", for each counter of errors that is not zero, and for PortXmitWait.
std::vector<std::string> errors_of(const reading& port);

/// Each call adds what it cannot do to the snapshot's gaps, and leaves those ports out of its result.
class counter_reader {
public:
  counter_reader(const vendor& ports, const walk_arguments& given, inspect::snapshot& fabric);

  /// Every port that can be reached by a LID of its own, and can reply. `wants_traffic` says which get their 64-bit
  /// counters read.
  std::vector<reading> read_all(const std::function<bool(const reading&)>& wants_traffic);
  /// The errors of those ports alone.
  std::vector<reading> read_errors(const std::set<inspect::port_ref>& ports);
  std::vector<reading> read_again(std::vector<reading> earlier, duration after);
  void reset(std::vector<reading> ports);

private:
  bind_handle agents_;
  std::size_t window_;
  inspect::snapshot& fabric_;
};

}  // namespace madbind::tools
