// What a link needs of a reliable connected (RC) queue pair.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include <madbind/address.hpp>
#include <madbind/error.hpp>
#include <madbind/port.hpp>

namespace madbind {
class vendor;
namespace detail {
struct connected_queue_source;
}
}  // namespace madbind

namespace madbind::ib {

struct queue_plan {
  port_info port;
  address route;  ///< To the peer's port.
  std::size_t frame_size;
  std::uint32_t receives;
  std::uint32_t sends;
};

/// What the other end must know of a queue to connect to it.
struct queue_identity {
  queue_pair qp{};
  std::uint32_t first_psn = 0;
  std::uint16_t mtu = 0;
  madbind::lid lid{};
  madbind::gid gid{};
};

/// Carries frames in order, each into a receive buffer that must be posted by then. All are posted at the start.
class connected_queue {
public:
  struct completion {
    /// Without one, the oldest send has been acknowledged. It lasts until its buffer is posted again.
    std::optional<std::span<const std::byte>> frame;
  };

  connected_queue() = default;
  connected_queue(const connected_queue&) = delete;
  connected_queue& operator=(const connected_queue&) = delete;
  virtual ~connected_queue() = default;

  [[nodiscard]] virtual queue_identity identity() const = 0;
  /// A packet is repeated when nothing has been acknowledged for `timeout`, or for longer, as the adapter likes. After
  /// seven repeats in vain the queue fails.
  virtual void connect(const queue_identity& peer, duration timeout) = 0;

  /// The caller keeps count: fewer than the plan's `sends` must be unacknowledged.
  virtual std::span<std::byte> next_buffer() = 0;
  virtual void send(std::size_t size) = 0;

  /// What came before a failure is still given.
  virtual std::optional<completion> poll() = 0;
  /// Posts the buffer of the last frame that poll() gave.
  virtual void post_again() = 0;
  /// Calls `ready` on the executor whenever there may be completions or a failure. It must poll them all, and may
  /// destroy the queue.
  virtual void watch(std::function<void()> ready) = 0;

  /// Gives what has been sent a moment to leave. After that nothing is acknowledged, and poll() has all that was.
  virtual void stop(duration moment) = 0;

  /// The first thing that went wrong, in any call. There is no way back from it.
  [[nodiscard]] const std::optional<error>& failure() const noexcept { return failure_; }

protected:
  void fail(error why) {
    if (!failure_) failure_ = std::move(why);
  }

private:
  std::optional<error> failure_;
};

}  // namespace madbind::ib

/// Where a link::choice gets its queues from.
struct madbind::detail::connected_queue_source {
  std::function<result<std::unique_ptr<ib::connected_queue>>(const vendor&, const ib::queue_plan&)> open;
};
