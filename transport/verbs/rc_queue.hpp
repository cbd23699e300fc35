#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "transport/base/process.hpp"
#include "transport/ib/connected_queue.hpp"
#include "transport/rdma/verbs_library.hpp"

namespace madbind::verbs {

/// One RC queue pair with its buffers, which are registered once. The peer can send to it, and can neither read nor
/// write memory. Whoever derives from it waits for its two descriptors.
class rc_queue : public ib::connected_queue {
public:
  /// See failure() for whether it could be made.
  rc_queue(const library& verbs, ib::queue_plan plan);
  ~rc_queue() override;

  [[nodiscard]] ib::queue_identity identity() const override { return own_; }
  void connect(const ib::queue_identity& peer, duration timeout) override;
  std::span<std::byte> next_buffer() override;
  void send(std::size_t size) override;
  std::optional<completion> poll() override;
  void post_again() override;
  void stop(duration moment) override;

protected:
  [[nodiscard]] int completion_descriptor() const noexcept { return held_->signals->fd; }
  [[nodiscard]] int event_descriptor() const noexcept { return held_->device->async_fd; }
  /// Each is for when its descriptor is readable. Poll after either.
  void take_signal();
  void take_events();
  /// Asks for one more signal. What has completed before raises none, so poll after this too.
  void arm();
  /// In a forked child the queue pair is the parent's, and is left alone.
  [[nodiscard]] bool inherited() const noexcept { return process_.inherited(); }

private:
  struct resources {
    std::vector<std::byte> memory;
    owned<ibv_context> device{nullptr, nullptr};
    owned<ibv_pd> domain{nullptr, nullptr};
    owned<ibv_mr> region{nullptr, nullptr};
    owned<ibv_comp_channel> signals{nullptr, nullptr};
    owned<ibv_cq> completions{nullptr, nullptr};
    owned<ibv_qp> qp{nullptr, nullptr};
  };

  result<void> open_port();
  result<void> create();
  void prepare();
  void enter(ibv_qp_state state, ibv_qp_attr setting, int fields);
  void check(int number, std::string_view doing);
  /// The receive buffers come first.
  std::span<std::byte> buffer(std::uint64_t index) noexcept;
  void post_receive(std::uint64_t index);
  bool fetch();

  const library& verbs_;
  ib::queue_plan plan_;
  ib::queue_identity own_;
  std::unique_ptr<resources> held_ = std::make_unique<resources>();
  base::process_mark process_;

  std::vector<ibv_wc> fetched_;  ///< From the device, in order. Those from `next_fetched_` on have not been given out.
  std::size_t next_fetched_ = 0;
  std::uint64_t last_received_ = 0;
  std::uint64_t sends_begun_ = 0;
  std::uint64_t sends_completed_ = 0;
};

}  // namespace madbind::verbs
