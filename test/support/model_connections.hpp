// Reliable connections in simulated time, for links on a simulated fabric, which has none of its own.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <vector>

#include <madbind/link.hpp>

#include "transport/ib/connected_queue.hpp"

namespace madbind::test {

/// It must outlive its queues. It throws std::logic_error when a link breaks a rule of RC.
class model_connections {
public:
  enum class action : std::uint8_t { open, connect, send, receive };
  using frame = std::vector<std::byte>;

  [[nodiscard]] link::choice choice() {
    const auto open = [this](const vendor& ports,
                             const ib::queue_plan& plan) -> result<std::unique_ptr<ib::connected_queue>> {
      if (fails(action::open, plan.port.lid)) return error{errc::unsupported, "the model fails"};
      return std::make_unique<queue>(*this, ports, plan);
    };
    return {.name = "rc",
            .queues = std::make_shared<detail::connected_queue_source>(detail::connected_queue_source{open})};
  }

  [[nodiscard]] std::size_t open_queues() const noexcept { return queues_.size(); }

  /// Asked before each action at that port.
  std::function<bool(action, lid)> fails = [](action, lid) { return false; };
  /// Asked for each try of a frame that leaves that port.
  std::function<bool(const frame&, lid)> loses = [](const frame&, lid) { return false; };
  /// Sees each frame that leaves that port, and may change it.
  std::function<void(frame&, lid)> tamper = [](frame&, lid) {};
  std::function<void(ib::queue_identity&)> misname = [](ib::queue_identity&) {};
  /// For a frame of that size, or with 0 for its acknowledgement.
  std::function<duration(std::size_t)> transit = [](std::size_t) { return std::chrono::microseconds{1}; };
  /// The programs at this port get no completions, though their adapter goes on.
  std::optional<lid> hung;

private:
  class queue final : public ib::connected_queue {
  public:
    queue(model_connections& network, const vendor& ports, const ib::queue_plan& plan)
        : network_{network},
          plan_{plan},
          clock_{ports.bind({.watch_only = true}).value()},
          own_{queue_pair{++network.last_number_}, 77 * network.last_number_, 2048, plan.port.lid, plan.port.gid},
          buffer_(plan.frame_size),
          posted_{plan.receives} {
      network_.queues_[own_.qp] = this;
    }
    queue(const queue&) = delete;
    queue& operator=(const queue&) = delete;
    ~queue() override { network_.queues_.erase(own_.qp); }

    [[nodiscard]] ib::queue_identity identity() const override {
      ib::queue_identity told = own_;
      network_.misname(told);
      return told;
    }
    void connect(const ib::queue_identity& peer, duration timeout) override {
      if (works_for(action::connect)) peer_ = peer;
      timeout_ = std::max(timeout, least_timeout);
    }

    std::span<std::byte> next_buffer() override {
      if (unacknowledged_ == plan_.sends) throw std::logic_error{"a send buffer was used while it was in flight"};
      return buffer_;
    }
    void send(std::size_t size) override {
      if (!works_for(action::send)) return;
      if (peer_.qp == queue_pair{}) throw std::logic_error{"a frame was sent before the queue was connected"};
      ++unacknowledged_;
      const std::span<const std::byte> filled = std::span{buffer_}.first(size);
      network_.tamper(leaving_.emplace_back(filled.begin(), filled.end()), own_.lid);
      carry(0);
    }

    std::optional<completion> poll() override {
      if (completions_.empty() || network_.hung == own_.lid) return std::nullopt;
      const std::optional<frame> next = std::move(completions_.front());
      completions_.pop_front();
      if (!next) {
        --unacknowledged_;
        return completion{};
      }
      polled_ = *next;
      return completion{polled_};
    }
    void post_again() override {
      std::ranges::fill(polled_, std::byte{0xee});
      ++posted_;
    }
    void watch(std::function<void()> ready) override { ready_ = std::move(ready); }

    void stop(duration moment) override {
      while (moment > duration{} && !failure() && !leaving_.empty() && has_credit() && deliver()) continue;
      fail({errc::unbound, "it is stopped"});
    }

  private:
    static constexpr int most_tries = 8;
    /// ConnectX firmware takes no shorter one.
    static constexpr duration least_timeout = std::chrono::milliseconds{500};

    // One frame may go beyond the credits, since its acknowledgement is what brings more.
    [[nodiscard]] bool has_credit() const noexcept { return delivered_ <= credit_limit_; }

    bool works_for(action next) {
      if (network_.fails(next, own_.lid)) break_down("the model fails");
      return !failure();
    }
    void break_down(const char* why) {
      fail({errc::link_broken, why});
      signal();
    }

    template <class Step>
    void after(duration pause, Step step) {
      clock_.async_wait_until(clock_.now() + pause, [step, alive = std::weak_ptr{alive_}](error_code code) {
        if (!code && !alive.expired()) step();
      });
    }
    // Not at once, so that completions pile up as they do for a busy program.
    void signal() {
      if (std::exchange(signalled_, true)) return;
      after(network_.transit(0), [this] {
        signalled_ = false;
        if (network_.hung != own_.lid) std::function{ready_}();
      });
    }

    void carry(int tries) {
      if (leaving_.empty() || carrying_ || !has_credit()) return;
      carrying_ = true;
      after(tries == 0 ? network_.transit(leaving_.front().size()) : timeout_, [this, tries] {
        carrying_ = false;
        if (failure()) return;
        if (tries == most_tries) return break_down("its retries are used up");
        if (!deliver()) return carry(tries + 1);
        const queue& far = *network_.queues_.at(peer_.qp);
        after(network_.transit(0), [this, limit = far.received_ + far.posted_] { acknowledge(limit); });
        carry(0);
      });
    }

    bool deliver() {
      const auto found = network_.queues_.find(peer_.qp);
      if (found == network_.queues_.end() || network_.loses(leaving_.front(), own_.lid)) return false;
      queue& far = *found->second;
      if (far.peer_.qp != own_.qp || far.peer_.first_psn != own_.first_psn || !far.works_for(action::receive))
        return false;
      if (far.posted_-- == 0) throw std::logic_error{"a frame found its receiver not ready"};
      far.completions_.emplace_back(std::move(leaving_.front()));
      leaving_.pop_front();
      ++delivered_;
      ++far.received_;
      far.signal();
      return true;
    }

    // Where the peer has gone meanwhile the acknowledgement is lost, which is the harder case.
    void acknowledge(std::uint64_t credit_limit) {
      if (failure()) return;
      if (!network_.queues_.contains(peer_.qp))
        return after(most_tries * timeout_, [this] { break_down("its retries are used up"); });
      completions_.emplace_back();
      signal();
      credit_limit_ = credit_limit;
      carry(0);
    }

    model_connections& network_;
    ib::queue_plan plan_;
    bind_handle clock_;
    ib::queue_identity own_;
    ib::queue_identity peer_;
    frame buffer_;
    frame polled_;
    std::deque<frame> leaving_;
    std::deque<std::optional<frame>> completions_;
    std::uint32_t posted_;
    std::uint32_t unacknowledged_ = 0;
    std::uint64_t delivered_ = 0;
    std::uint64_t received_ = 0;
    std::uint64_t credit_limit_ = 0;  ///< The peer's count of messages and its posted buffers, as of its last ACK.
    std::function<void()> ready_;
    duration timeout_{};
    bool carrying_ = false;
    bool signalled_ = false;
    std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  };

  std::map<queue_pair, queue*> queues_;
  std::uint32_t last_number_ = 1000;
};

}  // namespace madbind::test
