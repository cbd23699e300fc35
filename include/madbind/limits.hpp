#pragma once

#include <cstddef>

#include <madbind/detail/config.hpp>
#include <madbind/types.hpp>

namespace madbind {

/// Bounds on what a port, or a simulated fabric, takes on. The environment variable MADBIND_LIMITS overrides them
/// by name, as in `MADBIND_LIMITS=gmp_window=16,reply_bytes=4G`.
struct limits {
  /// Requests that are queued or in flight; the same number again of replies and one-way messages.
  std::size_t pending_requests = 1'000'000;
  /// The most to which the window of SMPs to one device grows. It starts at 2.
  std::size_t smp_window = 16;
  /// Requests in flight to one destination in any one other class.
  std::size_t gmp_window = 64;
  /// The size of a reply to a request of ours.
  std::size_t reply_bytes = std::size_t{1} << 30;

  /// Messages that peers are sending unasked, in all and from one peer. Those that are whole but not yet received
  /// count towards `unsolicited_bytes` too.
  std::size_t unsolicited_bytes = std::size_t{64} << 20;
  std::size_t unsolicited_transfers = 4096;
  std::size_t unsolicited_bytes_per_peer = std::size_t{32} << 20;
  std::size_t unsolicited_transfers_per_peer = 1024;
  /// Messages that wait for a bind to receive them.
  std::size_t receive_backlog = 16384;

  /// Segments that an RMPP sender may send us between two ACKs, at most 256.
  std::size_t rmpp_window = 64;

  /// Of a simulated fabric: the size of its topology file, its nodes, the depth of includes, and its open ports.
  std::size_t topology_bytes = std::size_t{256} << 20;
  std::size_t topology_nodes = 200'000;
  std::size_t include_depth = 16;
  std::size_t fabric_clients = 4096;

  /// SMP requests in flight from one port, to all devices together.
  std::size_t port_smp_window = 128;

  /// RMPP replies that have not been acknowledged in full; the same again of RMPP requests and one-way messages. One
  /// more is taken while they are below it, whatever its size.
  std::size_t outgoing_bytes = std::size_t{2} << 30;
  /// Those replies to one peer, which also never gets more than is left for the others.
  std::size_t outgoing_bytes_per_peer = std::size_t{128} << 20;

  /// A vendor's capture. With a bound, the latest packets are kept, and those of the run before. Zero for no bound.
  std::size_t capture_bytes = 0;
};

/// The slow timers of RMPP. Lost packets are repaired much sooner, on a timer that follows the measured round trip.
struct rmpp_timing {
  /// A reply or one-way message is given up after `retries` + 1 such waits for an ACK, with no progress between.
  /// A request uses its own timeout and retries.
  duration ack_timeout = std::chrono::seconds{2};
  unsigned retries = 3;
  /// A message being received is given up after this long with no new segment...
  duration idle_timeout = std::chrono::seconds{10};
  /// ...or when one window has taken this long.
  duration total_timeout = std::chrono::seconds{40};
  /// How long a lost final ACK can still be repeated.
  duration linger = std::chrono::seconds{10};
};

}  // namespace madbind
