#include "transport/verbs/rc_queue.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <random>
#include <thread>
#include <utility>

#include <madbind/link_rate.hpp>

#include "transport/base/posix.hpp"
#include "transport/rdma/verbs_devices.hpp"

namespace madbind::verbs {
namespace {

// Soft-RoCE takes this for no limit, and there the link's own patience ends it.
constexpr std::uint8_t most_retries = 7;
constexpr std::uint32_t psn_mask = 0xffffff;
constexpr std::size_t cache_line = 64;

std::size_t stride_of(const ib::queue_plan& plan) noexcept {
  return (plan.frame_size + cache_line - 1) / cache_line * cache_line;
}

/// A device waits 4.096 microseconds times two to the power of this.
std::uint8_t timeout_exponent(duration timeout) noexcept {
  const auto units = static_cast<std::uint64_t>((timeout.count() - 1) / 4096);
  return static_cast<std::uint8_t>(std::clamp(static_cast<int>(std::bit_width(units)), 1, 31));
}

}  // namespace

rc_queue::rc_queue(const library& verbs, ib::queue_plan plan) : verbs_{verbs}, plan_{std::move(plan)} {
  result<void> made = open_port();
  if (made) made = create();
  if (!made) {
    fail(made.error());
    return;
  }
  prepare();
  arm();
}

void rc_queue::prepare() {
  ibv_qp_attr setting{};
  setting.pkey_index = plan_.route.pkey_index;
  setting.port_num = plan_.port.number;
  setting.qp_access_flags = 0;
  enter(IBV_QPS_INIT, setting, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  for (std::uint32_t index = 0; index < plan_.receives; ++index) post_receive(index);
}

rc_queue::~rc_queue() {
  if (inherited()) base::keep_for_ever(std::move(held_));
}

result<void> rc_queue::open_port() {
  auto opened = open_device(verbs_, plan_.port.device);
  if (!opened) return opened.error();
  held_->device = std::move(*opened);
  const std::optional<ibv_port_attr> port = query_port(verbs_, *held_->device, plan_.port.number);
  const int gid_index = plan_.route.grh ? plan_.route.grh->local_gid_index : 0;
  ibv_gid source{};
  if (!port || verbs_.query_gid(held_->device.get(), plan_.port.number, gid_index, &source) != 0)
    return base::errno_error("cannot query the port");
  // Random, so that what is left of an earlier connection with these numbers is not taken for this one's.
  own_.first_psn = std::random_device{}() & psn_mask;
  own_.mtu = static_cast<std::uint16_t>(bytes_in(static_cast<mtu>(port->active_mtu)));
  own_.lid = lid{static_cast<std::uint16_t>(port->lid | (plan_.route.path_bits & ((1U << port->lmc) - 1)))};
  own_.gid = {be64toh(source.global.subnet_prefix), guid{be64toh(source.global.interface_id)}};
  return {};
}

result<void> rc_queue::create() {
  resources& own = *held_;
  const std::uint32_t buffers = plan_.receives + plan_.sends;
  own.domain = {verbs_.alloc_pd(own.device.get()), verbs_.dealloc_pd};
  if (!own.domain) return base::errno_error("cannot make a protection domain");
  own.signals = {verbs_.create_comp_channel(own.device.get()), verbs_.destroy_comp_channel};
  if (!own.signals || ::fcntl(own.signals->fd, F_SETFL, O_NONBLOCK) != 0 ||
      ::fcntl(own.device->async_fd, F_SETFL, O_NONBLOCK) != 0)
    return base::errno_error("cannot make a completion channel");
  own.completions = {verbs_.create_cq(own.device.get(), static_cast<int>(buffers), nullptr, own.signals.get(), 0),
                     verbs_.destroy_cq};
  if (!own.completions) return base::errno_error("cannot make a completion queue");

  ibv_qp_init_attr wanted{};
  wanted.send_cq = wanted.recv_cq = own.completions.get();
  wanted.cap = {.max_send_wr = plan_.sends,
                .max_recv_wr = plan_.receives,
                .max_send_sge = 1,
                .max_recv_sge = 1,
                .max_inline_data = 0};
  wanted.qp_type = IBV_QPT_RC;
  wanted.sq_sig_all = 1;
  own.qp = {verbs_.create_qp(own.domain.get(), &wanted), verbs_.destroy_qp};
  if (!own.qp) return base::errno_error("cannot make an RC queue pair");
  own_.qp = queue_pair{own.qp->qp_num};

  own.memory.resize(buffers * stride_of(plan_));
  const std::string refusal =
      fmt::format("cannot register {} KiB of buffers (is ulimit -l too low?)", own.memory.size() / 1024);
  own.region = {verbs_.reg_mr(own.domain.get(), own.memory.data(), own.memory.size(), IBV_ACCESS_LOCAL_WRITE),
                verbs_.dereg_mr};
  if (!own.region) return base::errno_error(refusal);
  return {};
}

void rc_queue::check(int number, std::string_view doing) {
  if (number != 0) fail(base::errno_error(doing, number));
}

void rc_queue::enter(ibv_qp_state state, ibv_qp_attr setting, int fields) {
  setting.qp_state = state;
  check(verbs_.modify_qp(held_->qp.get(), &setting, IBV_QP_STATE | fields), "cannot connect the queue pair");
}

void rc_queue::connect(const ib::queue_identity& peer, duration timeout) {
  ibv_qp_attr setting{};
  setting.ah_attr = to_verbs(plan_.route, plan_.port.number);
  setting.path_mtu = static_cast<ibv_mtu>(std::countr_zero(std::min(own_.mtu, peer.mtu)) - 7);
  setting.dest_qp_num = raw(peer.qp);
  setting.rq_psn = peer.first_psn;
  setting.min_rnr_timer = 1;
  enter(
      IBV_QPS_RTR, setting,
      IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  setting.sq_psn = own_.first_psn;
  setting.timeout = timeout_exponent(timeout);
  setting.retry_cnt = most_retries;
  setting.rnr_retry = 0;  // A receiver that is not ready has broken its word.
  enter(IBV_QPS_RTS, setting,
        IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

std::span<std::byte> rc_queue::buffer(std::uint64_t index) noexcept {
  return std::span{held_->memory}.subspan(index * stride_of(plan_), plan_.frame_size);
}

std::span<std::byte> rc_queue::next_buffer() { return buffer(plan_.receives + (sends_begun_ % plan_.sends)); }

void rc_queue::send(std::size_t size) {
  ibv_sge part{reinterpret_cast<std::uintptr_t>(next_buffer().data()), static_cast<std::uint32_t>(size),
               held_->region->lkey};
  ++sends_begun_;
  if (failure() || inherited()) return;
  ibv_send_wr request{};
  request.wr_id = plan_.receives;
  request.sg_list = &part;
  request.num_sge = 1;
  request.opcode = IBV_WR_SEND;
  ibv_send_wr* refused = nullptr;
  check(ibv_post_send(held_->qp.get(), &request, &refused), "the device refuses a send");
}

void rc_queue::post_receive(std::uint64_t index) {
  if (failure()) return;
  ibv_sge part{reinterpret_cast<std::uintptr_t>(buffer(index).data()), static_cast<std::uint32_t>(plan_.frame_size),
               held_->region->lkey};
  ibv_recv_wr request{index, nullptr, &part, 1};
  ibv_recv_wr* refused = nullptr;
  check(ibv_post_recv(held_->qp.get(), &request, &refused), "the device refuses a receive buffer");
}

void rc_queue::post_again() { post_receive(last_received_); }

bool rc_queue::fetch() {
  ibv_wc next{};
  const int count = inherited() ? 0 : ibv_poll_cq(held_->completions.get(), 1, &next);
  if (count < 0) fail({errc::link_broken, "the completion queue has failed"});
  if (count <= 0) return false;
  if (next.status == IBV_WC_SUCCESS) {
    fetched_.push_back(next);
    if (next.wr_id == plan_.receives) ++sends_completed_;
  } else {
    fail({errc::link_broken, fmt::format("the queue pair has failed: {}", verbs_.wc_status_str(next.status))});
  }
  return true;
}

std::optional<rc_queue::completion> rc_queue::poll() {
  if (next_fetched_ == fetched_.size()) {
    fetched_.clear();
    next_fetched_ = 0;
    while (fetched_.empty()) {
      if (!fetch()) return std::nullopt;
    }
  }
  const ibv_wc& next = fetched_[next_fetched_++];
  if (next.wr_id == plan_.receives) return completion{};
  last_received_ = next.wr_id;
  return completion{buffer(next.wr_id).first(std::min<std::size_t>(next.byte_len, plan_.frame_size))};
}

void rc_queue::stop(duration moment) {
  if (inherited()) return;
  const time_point ends = std::chrono::steady_clock::now() + moment;
  while (sends_completed_ != sends_begun_ && !failure() && std::chrono::steady_clock::now() < ends) {
    if (!fetch()) std::this_thread::yield();
  }
  enter(IBV_QPS_ERR, {}, 0);
  fail({errc::unbound, "the queue pair has been stopped"});
}

void rc_queue::take_signal() {
  ibv_cq* signalled = nullptr;
  void* unused = nullptr;
  if (verbs_.get_cq_event(held_->signals.get(), &signalled, &unused) != 0) {
    if (errno != EAGAIN && errno != EINTR) fail({errc::port_gone, "the device has gone"});
    return;
  }
  verbs_.ack_cq_events(signalled, 1);
}

void rc_queue::arm() { check(ibv_req_notify_cq(held_->completions.get(), 0), "cannot wait for completions"); }

void rc_queue::take_events() {
  ibv_async_event event{};
  while (verbs_.get_async_event(held_->device.get(), &event) == 0) {
    const ibv_event_type type = event.event_type;
    verbs_.ack_async_event(&event);
    if (type == IBV_EVENT_DEVICE_FATAL) return fail({errc::port_gone, "the device has gone, or has failed"});
    if (type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_QP_FATAL)
      return fail({errc::link_broken, "the queue pair has failed"});
  }
  if (errno != EAGAIN && errno != EINTR) fail({errc::port_gone, "the device has gone"});
}

}  // namespace madbind::verbs
