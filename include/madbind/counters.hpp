#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include <madbind/detail/config.hpp>
#include <madbind/types.hpp>

namespace madbind {

/// What has happened on one port since it was opened.
struct counters {
  std::uint64_t packets_sent = 0;
  std::uint64_t packets_received = 0;
  std::uint64_t send_failures = 0;  ///< Packets that the transport refused.

  /// requests = requests_answered + requests_failed + requests_pending, at all times.
  std::uint64_t requests = 0;
  std::uint64_t requests_answered = 0;
  std::uint64_t requests_failed = 0;
  std::uint64_t requests_pending = 0;
  std::uint64_t refused = 0;  ///< Submissions that were invalid or past a limit.
  std::uint64_t retries = 0;
  std::uint64_t timeouts = 0;  ///< Requests that used up their retries or their deadline.
  std::uint64_t busy_replies = 0;
  std::uint64_t redirects = 0;

  std::uint64_t transfers_sent = 0;  ///< Whole RMPP messages.
  std::uint64_t transfers_received = 0;
  std::uint64_t transfers_failed = 0;
  std::uint64_t segments_resent = 0;

  /// Packets that were dropped, by cause.
  std::uint64_t dropped_malformed = 0;
  std::uint64_t dropped_unmatched = 0;      ///< Part of no transaction that is under way.
  std::uint64_t dropped_invalid_reply = 0;  ///< The right TID, but the answer to another question.
  std::uint64_t dropped_duplicate = 0;      ///< A request repeated while it was being dealt with.
  std::uint64_t dropped_unclaimed = 0;      ///< A method that the bind did not ask for.
  std::uint64_t dropped_overload = 0;       ///< Past a limit.
  std::uint64_t dropped_stale = 0;          ///< A query that waited for a busy SA until its sender had given up.

  /// From a request's first packet to the end of its reply, over requests_answered.
  duration total_latency{};
  duration longest_latency{};
  /// Element n counts those under 2^n microseconds that no earlier one does. The last takes all the rest.
  std::array<std::uint64_t, 28> latencies{};

  /// SMP requests that have been sent, and how long they first waited for their device's window or the port's.
  std::uint64_t smps_paced = 0;
  duration total_smp_wait{};
  duration longest_smp_wait{};
  /// Those that failed before they had had their tries, since their route was dead. They count as timeouts too.
  std::uint64_t smps_abandoned = 0;
  /// Those of the `retries` that did not wait for a timeout, and used up none of their request's tries.
  std::uint64_t smps_repeated_early = 0;
};

/// How one switch or adapter has dealt with a port's SMP requests.
struct device_counters {
  /// The GUID, LID and description are known as far as passing SMPs have shown them, and else zero or empty.
  guid node{};
  madbind::lid lid{};
  std::string description{};
  /// A directed route by which it was asked.
  std::vector<std::uint8_t> route{};

  std::uint64_t replies = 0;
  std::uint64_t lost = 0;  ///< Tries that timed out.
  /// The time for which it had an SMP that it then answered.
  duration busy{};
  /// The shortest of its latest round trips, which unlike `busy` does not grow with the load on our own host.
  duration quickest{};
};

/// One line, such as "requests=20 requests_answered=20 retries=1 latency_mean_us=14 ...", without those that are zero.
[[nodiscard]] MADBIND_API std::string to_string(const counters& values);
/// One line, such as `0x0002c90200400098 "spine3" LID 12 route 0,1,21: replies=410 lost=2 busy_us=102500 ...`.
[[nodiscard]] MADBIND_API std::string to_string(const device_counters& values);

}  // namespace madbind
