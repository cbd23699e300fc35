#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <madbind/address.hpp>
#include <madbind/wire/mad.hpp>

#include "transport/rdma/verbs_library.hpp"
#include "transport/verbs/address_cache.hpp"

namespace madbind::verbs {

/// One UD queue pair with its buffers, which are registered once. It knows nothing of what a MAD says.
class ud_queue {
public:
  using packet_visitor = std::function<void(const address& source, std::span<const std::byte> bytes, bool to_group)>;

  static result<std::unique_ptr<ud_queue>> open(const library& verbs, ibv_context& device, std::uint8_t port,
                                                std::uint16_t pkey_index);
  ud_queue(const ud_queue&) = delete;
  ud_queue& operator=(const ud_queue&) = delete;
  ~ud_queue();

  [[nodiscard]] queue_pair number() const noexcept { return queue_pair{qp_->qp_num}; }
  [[nodiscard]] int descriptor() const noexcept { return events_->fd; }

  /// The buffer of a new send, for the caller to fill. Null with no error if there is no credit.
  wire::mad* begin_send(const address& to, error_code& problem);
  /// Posts the sends that have been begun, in one call.
  void post_sends();

  /// Visits a bounded batch, and returns whether more may be waiting.
  bool receive(const packet_visitor& visit);

  /// Asks for a signal on the next completion that matters. False if one has come already.
  bool arm();

  /// After a failed completion the queue pair takes no more work until it is restarted.
  [[nodiscard]] bool broken() const noexcept { return broken_; }
  void mark_broken() noexcept { broken_ = true; }
  /// Keeps its number and groups, and gets every buffer and credit back. What was in flight is lost, as on a wire.
  error_code restart(std::uint16_t pkey_index);
  /// It neither sends nor receives until it is restarted.
  error_code stop();
  void forget_addresses() noexcept;

  error_code attach(const gid& group, lid group_lid);
  void detach(const gid& group, lid group_lid) noexcept;

private:
  static constexpr std::uint32_t receive_depth = 512;
  static constexpr std::uint32_t send_depth = 256;
  static constexpr std::uint32_t batch_size = 64;
  static_assert(address_cache::capacity > send_depth);

  struct alignas(64) receive_buffer {
    std::array<std::byte, sizeof(ibv_grh)> grh;
    wire::mad mad;
  };
  struct alignas(4096) memory {
    std::array<receive_buffer, receive_depth> receives;
    std::array<wire::mad, send_depth> sends;
  };

  ud_queue(const library& verbs, std::uint8_t port) : verbs_{verbs}, port_{port} {}

  result<void> create(ibv_context& device);
  error_code post_receives(std::span<const std::uint32_t> buffers);
  void reclaim_credits() noexcept;
  address source_of(ibv_wc& completion);
  [[nodiscard]] bool came_by_group(const ibv_wc& completion) const noexcept;

  const library& verbs_;
  std::uint8_t port_;
  std::uint16_t pkey_index_ = 0;
  std::unique_ptr<memory> memory_ = std::make_unique<memory>();
  owned<ibv_pd> domain_{nullptr, nullptr};
  owned<ibv_mr> region_{nullptr, nullptr};
  owned<ibv_comp_channel> events_{nullptr, nullptr};
  owned<ibv_cq> received_{nullptr, nullptr};
  owned<ibv_cq> sent_{nullptr, nullptr};
  std::optional<address_cache> addresses_;
  owned<ibv_qp> qp_{nullptr, nullptr};

  std::array<ibv_send_wr, send_depth> send_requests_{};
  std::array<ibv_sge, send_depth> send_parts_{};
  /// Counts of sends. Their differences are the batch being built, and the credits in use.
  std::uint64_t begun_ = 0;
  std::uint64_t posted_ = 0;
  std::uint64_t completed_ = 0;
  bool wants_credit_ = false;

  std::array<ibv_wc, batch_size> completions_{};
  std::size_t completions_held_ = 0;  ///< Polled by arm(), and not yet visited.
  std::map<std::array<std::byte, 16>, std::uint8_t> own_gid_indexes_;
  std::vector<std::pair<gid, lid>> groups_;  ///< Once for each attach.
  bool broken_ = false;
};

}  // namespace madbind::verbs
