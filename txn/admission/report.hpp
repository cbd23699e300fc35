// What admission tells a log or a monitor.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include <madbind/address.hpp>

#include "txn/admission/cost_table.hpp"

namespace madbind::txn::admission {

struct busy_peer {
  madbind::lid lid{};
  std::optional<madbind::gid> gid{};  ///< If its queries have a GRH.
  std::uint64_t queries = 0;          ///< Without repeats.
  duration service{};                 ///< For which the program has held them.
  query_kind mostly{};                ///< By cost.
};

inline constexpr std::array<duration, 5> wait_bounds{std::chrono::milliseconds{1}, std::chrono::milliseconds{10},
                                                     std::chrono::milliseconds{100}, std::chrono::seconds{1},
                                                     std::chrono::seconds{10}};

/// Counts of queries.
struct totals {
  std::uint64_t admitted = 0;
  std::uint64_t folded = 0;      ///< Repeats of one that was waiting or held.
  std::uint64_t stale = 0;       ///< Dropped, since the peer had given up.
  std::uint64_t overflowed = 0;  ///< Dropped, since the queue was full.
  duration wait{};               ///< Of those admitted.
  /// Element n counts those that waited for at most wait_bounds[n], and that no earlier one does.
  std::array<std::uint64_t, wait_bounds.size() + 1> waits{};
};

struct report {
  totals since_start;
  std::size_t waiting = 0;
  std::size_t held = 0;
  std::size_t peers = 0;
  bool is_overloaded = false;
  std::uint64_t overloads = 0;
  /// Those that have asked for most of the program's time during `window`, which is the last 5 to 10 s.
  std::vector<busy_peer> busiest{};
  duration window{};
};

/// An overload has begun, still lasts, or has ended.
struct overload_news {
  enum class kind : std::uint8_t { began, lasts, ended };

  kind what = kind::began;
  duration length{};
  totals before;  ///< As they were when it began.
  report present{};
};

}  // namespace madbind::txn::admission
