#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <vector>

#include <madbind/transport.hpp>

#include "txn/engine.hpp"

namespace madbind::txn {

struct driver_options {
  madbind::limits limits{};
  rmpp_timing rmpp{};
  /// After this long without taking a packet, the channel fails them rather than keeping their owners waiting.
  duration longest_stall = std::chrono::seconds{5};
  /// Otherwise a GMP fails at once while the port cannot carry it.
  bool sends_while_down = false;
  bool paces = true;  ///< As in txn::settings.
};

/// Moves packets between one channel and its engine. It never waits, reads no clock and takes no lock.
///
/// A round gives each job one batch: input, timeouts, output, and the front's deliveries. So no job can starve
/// another. It is exported for the drop-ins, and is no part of the API.
class MADBIND_API driver final : channel_sink {
public:
  /// Whoever submits the operations.
  class front {
  public:
    /// Hands on a bounded share of what has finished or arrived. Returns whether that may have made more work.
    virtual bool deliver() = 0;
    virtual void on_port_changed(const port_info& /*before*/, bool /*reregister*/) {}
    /// The driver has made its last call of the channel, which may now be destroyed.
    virtual void on_gone(const error& cause) = 0;
    /// The operation has ended with outcome::send_failed.
    virtual void on_send_failed(operation& /*ended*/, error_code /*cause*/) {}

  protected:
    ~front() = default;
  };

  struct progress {
    bool heard = false;
    bool sent = false;
    bool more = false;    ///< Another round has work already.
    bool behind = false;  ///< Some of that work is input.
  };

  driver(channel& wire, front& owner, const driver_options& options);

  progress round(time_point now);
  /// A round without its input and its timeouts, for when the channel and the clock will signal those.
  progress output_round(time_point now);
  /// Only the input of a round. Returns whether anything came.
  bool input_round(time_point now);
  /// Sends until nothing is left or the channel is full.
  void flush(time_point now);

  /// Takes the next request for that agent, unless the front is taking them faster than its output leaves.
  bool take_request(agent_id agent, message& into);

  /// When the next round is due, if the channel does not signal first.
  [[nodiscard]] time_point next_deadline() noexcept;

  [[nodiscard]] txn::engine& engine() noexcept { return engine_; }
  [[nodiscard]] const txn::engine& engine() const noexcept { return engine_; }
  [[nodiscard]] const port_info& port() const noexcept { return port_; }
  /// The channel has refused packets for lack of room.
  [[nodiscard]] bool blocked() const noexcept { return blocked_; }
  /// True for a thread that gets in while the channel has let go of its lock: see channel::unlock_while_sending.
  /// That thread's rounds send nothing, and the sender's next round takes what they have queued.
  [[nodiscard]] bool is_sending() const noexcept { return is_sending_; }
  [[nodiscard]] bool gone() const noexcept { return channel_ == nullptr; }

private:
  driver(channel& wire, front& owner, const driver_options& options, const capabilities& has);

  void on_packet(agent_id agent, const address& source, std::span<const std::byte> bytes) override;
  void on_expired(agent_id agent, const wire::mad_header& sent) override;
  void on_port_changed(const port_info& now, bool reregister) override;
  void on_gone(const error& cause) override;

  /// Returns whether more input may be waiting.
  bool receive(time_point now);
  /// Returns whether any packet left the engine.
  bool transmit();
  void fail_packet(error_code cause);
  void describe_port();

  channel* channel_;
  front& front_;
  duration longest_stall_;
  bool sends_while_down_;
  bool polls_port_;
  port_info port_;
  txn::engine engine_;
  std::vector<outgoing_packet> outgoing_;
  std::optional<error> loss_;

  time_point now_{};
  time_point stall_ends_ = never;
  std::size_t allowance_ = context::batch_size;
  unsigned rounds_behind_ = 0;
  bool heard_ = false;
  bool blocked_ = false;
  bool is_sending_ = false;
};

}  // namespace madbind::txn
