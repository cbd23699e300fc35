#include "transport/verbs/ud_queue.hpp"

#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <numeric>
#include <thread>
#include <utility>

#include "transport/base/posix.hpp"
#include "transport/ib/grh.hpp"
#include "transport/rdma/verbs_devices.hpp"

namespace madbind::verbs {
namespace {

using base::errno_code;
using base::errno_error;

constexpr std::uint32_t sends_per_signal = 32;

}  // namespace

result<std::unique_ptr<ud_queue>> ud_queue::open(const library& verbs, ibv_context& device, std::uint8_t port,
                                                 std::uint16_t pkey_index) {
  std::unique_ptr<ud_queue> made{new ud_queue{verbs, port}};
  if (const auto created = made->create(device); !created) return created.error();
  const error_code code = made->restart(pkey_index);
  if (code == errno_code(EPERM)) {
    return error{code, "the Q_Key of management traffic is privileged; run as root, or with CAP_NET_RAW"};
  }
  if (code) return error{code, "cannot start the queue pair: " + code.message()};
  return made;
}

result<void> ud_queue::create(ibv_context& device) {
  domain_ = {verbs_.alloc_pd(&device), verbs_.dealloc_pd};
  if (!domain_) return errno_error("cannot make a protection domain");
  region_ = {verbs_.reg_mr(domain_.get(), memory_.get(), sizeof(memory), IBV_ACCESS_LOCAL_WRITE), verbs_.dereg_mr};
  if (!region_) return errno_error("cannot register 224 KiB of buffers (is ulimit -l too low?)");
  events_ = {verbs_.create_comp_channel(&device), verbs_.destroy_comp_channel};
  if (!events_ || ::fcntl(events_->fd, F_SETFL, O_NONBLOCK) != 0)
    return errno_error("cannot make a completion channel");
  received_ = {verbs_.create_cq(&device, receive_depth, nullptr, events_.get(), 0), verbs_.destroy_cq};
  sent_ = {verbs_.create_cq(&device, send_depth, nullptr, events_.get(), 0), verbs_.destroy_cq};
  if (!received_ || !sent_) return errno_error("cannot make a completion queue");
  addresses_.emplace(verbs_, *domain_, port_);

  ibv_qp_init_attr wanted{};
  wanted.send_cq = sent_.get();
  wanted.recv_cq = received_.get();
  wanted.cap = {.max_send_wr = send_depth,
                .max_recv_wr = receive_depth,
                .max_send_sge = 1,
                .max_recv_sge = 1,
                .max_inline_data = 0};
  wanted.qp_type = IBV_QPT_UD;
  qp_ = {verbs_.create_qp(domain_.get(), &wanted), verbs_.destroy_qp};
  if (!qp_) return errno_error("cannot make a UD queue pair");
  return {};
}

ud_queue::~ud_queue() {
  if (!qp_) return;
  // A program's last reply or ACK must leave before its queue pair goes.
  const auto patience_ends = std::chrono::steady_clock::now() + std::chrono::milliseconds{100};
  for (reclaim_credits(); completed_ != posted_ && !broken_ && std::chrono::steady_clock::now() < patience_ends;
       reclaim_credits()) {
    std::this_thread::yield();
  }
  while (!groups_.empty()) detach(gid{groups_.back().first}, groups_.back().second);
}

error_code ud_queue::stop() {
  ibv_qp_attr setting{};
  setting.qp_state = IBV_QPS_RESET;
  if (const error_code code = errno_code(verbs_.modify_qp(qp_.get(), &setting, IBV_QP_STATE))) return code;
  for (ibv_cq* queue : {received_.get(), sent_.get()}) {
    while (ibv_poll_cq(queue, batch_size, completions_.data()) > 0) continue;
  }
  completions_held_ = 0;
  begun_ = posted_ = completed_ = 0;
  broken_ = false;
  return {};
}

error_code ud_queue::restart(std::uint16_t pkey_index) {
  if (const error_code code = stop()) return code;
  ibv_qp_attr setting{};
  const auto enter = [&](ibv_qp_state state, int fields) {
    setting.qp_state = state;
    return errno_code(verbs_.modify_qp(qp_.get(), &setting, IBV_QP_STATE | fields));
  };
  pkey_index_ = setting.pkey_index = pkey_index;
  setting.port_num = port_;
  setting.qkey = general_services_qkey;  // What an SA sends its reports with, and so what a reply from QP1 has too.
  error_code code = enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
  std::array<std::uint32_t, batch_size> buffers{};
  for (std::uint32_t first = 0; first < receive_depth && !code; first += batch_size) {
    std::iota(buffers.begin(), buffers.end(), first);
    code = post_receives(buffers);
  }
  if (!code) code = enter(IBV_QPS_RTR, 0);
  if (!code) code = enter(IBV_QPS_RTS, IBV_QP_SQ_PSN);
  broken_ = code.failed();
  return code;
}

void ud_queue::forget_addresses() noexcept {
  addresses_->outdate();
  own_gid_indexes_.clear();
}

error_code ud_queue::post_receives(std::span<const std::uint32_t> buffers) {
  if (buffers.empty()) return {};
  std::array<ibv_sge, batch_size> parts;  // Only those that are filled in are read.
  std::array<ibv_recv_wr, batch_size> requests;
  for (std::size_t index = 0; index < buffers.size(); ++index) {
    parts[index] = {reinterpret_cast<std::uintptr_t>(&memory_->receives[buffers[index]]),
                    sizeof(ibv_grh) + wire::mad_size, region_->lkey};
    requests[index] = {buffers[index], index + 1 < buffers.size() ? &requests[index + 1] : nullptr, &parts[index], 1};
  }
  ibv_recv_wr* refused = nullptr;
  return errno_code(ibv_post_recv(qp_.get(), requests.data(), &refused));
}

void ud_queue::reclaim_credits() noexcept {
  std::array<ibv_wc, 16> done{};
  for (int count = 1; count > 0;) {
    count = ibv_poll_cq(sent_.get(), done.size(), done.data());
    broken_ = broken_ || count < 0;
    for (const ibv_wc& next : std::span{done}.first(static_cast<std::size_t>(std::max(count, 0)))) {
      completed_ = next.wr_id + 1;  // Sends complete in order, so this stands for the unsignalled ones before it.
      broken_ = broken_ || next.status != IBV_WC_SUCCESS;
    }
  }
}

wire::mad* ud_queue::begin_send(const address& to, error_code& problem) {
  if (begun_ - completed_ == send_depth) reclaim_credits();
  wants_credit_ = begun_ - completed_ == send_depth;
  if (wants_credit_ || broken_) return nullptr;
  ibv_ah* route = addresses_->find(to);
  if (route == nullptr) {
    problem = errno_code(errno != 0 ? errno : EINVAL);
    return nullptr;
  }
  const std::size_t slot = begun_ % send_depth;
  send_parts_[slot] = {reinterpret_cast<std::uintptr_t>(&memory_->sends[slot]), wire::mad_size, region_->lkey};
  ibv_send_wr& request = send_requests_[slot];
  request.wr_id = begun_++;
  request.next = &send_requests_[begun_ % send_depth];
  request.sg_list = &send_parts_[slot];
  request.num_sge = 1;
  request.opcode = IBV_WR_SEND;
  request.send_flags = begun_ % sends_per_signal == 0 ? IBV_SEND_SIGNALED : 0;
  const bool to_group = is_multicast(to.lid) || (to.grh && is_multicast(to.grh->gid));
  request.wr.ud = {route, raw(to_group ? multicast_qp : to.qp), to.qkey};
  return &memory_->sends[slot];
}

void ud_queue::post_sends() {
  if (begun_ == posted_) return;
  ibv_send_wr& last = send_requests_[(begun_ - 1) % send_depth];
  last.next = nullptr;
  last.send_flags = IBV_SEND_SIGNALED;  // So that every credit comes back, and a failure is never overlooked.
  ibv_send_wr* refused = nullptr;
  if (ibv_post_send(qp_.get(), &send_requests_[posted_ % send_depth], &refused) != 0) broken_ = true;
  posted_ = begun_;
}

bool ud_queue::came_by_group(const ibv_wc& completion) const noexcept {
  const auto& header = wire::view<wire::grh>(std::span<const std::byte>{memory_->receives[completion.wr_id].grh});
  return (completion.wc_flags & IBV_WC_GRH) != 0 && header.version() == wire::grh::ip_version &&
         header.destination.prefix >> 56 == 0xff;
}

address ud_queue::source_of(ibv_wc& completion) {
  address source{.lid = lid{completion.slid},
                 .qp = queue_pair{completion.src_qp},
                 .pkey_index = pkey_index_,
                 .service_level = completion.sl,
                 .path_bits = completion.dlid_path_bits};
  if ((completion.wc_flags & IBV_WC_GRH) == 0) return source;
  auto& bytes = memory_->receives[completion.wr_id].grh;
  const auto& header = wire::view<wire::grh>(std::span<const std::byte>{bytes});
  global_route& grh = source.grh.emplace(global_route{
      {header.source.prefix, guid{header.source.guid.value()}}, header.flow_label(), header.traffic_class(), 0xff, 0});
  const bool is_ipv6 = header.version() == wire::grh::ip_version;
  if (came_by_group(completion)) return source;

  // Finding our own GID in the port's table takes system calls, so it is done once for each. RoCE over IPv4 puts its
  // header at the end of the 40 bytes instead, and the library reads all of that.
  std::array<std::byte, 16> own{};
  std::memcpy(own.data(), &header.destination, own.size());
  if (const auto known = own_gid_indexes_.find(own); is_ipv6 && known != own_gid_indexes_.end()) {
    grh.local_gid_index = known->second;
  } else if (ibv_ah_attr back{}; verbs_.init_ah_from_wc(qp_->context, port_, &completion,
                                                        reinterpret_cast<ibv_grh*>(bytes.data()), &back) == 0) {
    grh = {{be64toh(back.grh.dgid.global.subnet_prefix), guid{be64toh(back.grh.dgid.global.interface_id)}},
           back.grh.flow_label,
           back.grh.traffic_class,
           0xff,
           back.grh.sgid_index};
    if (is_ipv6) own_gid_indexes_.emplace(own, grh.local_gid_index);
  }
  return source;
}

bool ud_queue::receive(const packet_visitor& visit) {
  if (completed_ != posted_) reclaim_credits();
  const auto held = static_cast<int>(std::exchange(completions_held_, 0));
  const int polled = ibv_poll_cq(received_.get(), static_cast<int>(batch_size) - held, completions_.data() + held);
  broken_ = broken_ || polled < 0;
  const int total = held + std::max(polled, 0);
  std::array<std::uint32_t, batch_size> emptied{};
  std::size_t count = 0;
  for (ibv_wc& next : std::span{completions_}.first(static_cast<std::size_t>(total))) {
    emptied[count++] = static_cast<std::uint32_t>(next.wr_id);
    broken_ = broken_ || next.status != IBV_WC_SUCCESS;
    if (next.status == IBV_WC_SUCCESS) {
      const std::size_t size =
          std::clamp<std::size_t>(next.byte_len, sizeof(ibv_grh), sizeof(ibv_grh) + wire::mad_size) - sizeof(ibv_grh);
      visit(source_of(next), wire::bytes_of(memory_->receives[next.wr_id].mad).first(size), came_by_group(next));
    } else if (next.status != IBV_WC_WR_FLUSH_ERR) {
      visit({}, {}, false);  // Too long for a MAD, most likely. This has it counted.
    }
  }
  if (!broken_ && post_receives(std::span{emptied}.first(count))) broken_ = true;
  return count == batch_size;
}

bool ud_queue::arm() {
  ibv_cq* signalled = nullptr;
  for (void* unused = nullptr; verbs_.get_cq_event(events_.get(), &signalled, &unused) == 0;)
    verbs_.ack_cq_events(signalled, 1);
  ibv_req_notify_cq(received_.get(), 0);
  // Otherwise only for a failure: those count as solicited.
  ibv_req_notify_cq(sent_.get(), wants_credit_ ? 0 : 1);
  // What completed before those two calls raises no signal.
  if (completed_ != posted_) reclaim_credits();
  if (completions_held_ == 0)
    completions_held_ = static_cast<std::size_t>(std::max(ibv_poll_cq(received_.get(), 1, completions_.data()), 0));
  const bool credit_came = wants_credit_ && begun_ - completed_ < send_depth;
  if (credit_came) wants_credit_ = false;
  return completions_held_ == 0 && !credit_came && !broken_;
}

error_code ud_queue::attach(const gid& group, lid group_lid) {
  const ibv_gid name = to_verbs(group);
  const bool first = std::ranges::count(groups_, std::pair{group, group_lid}) == 0;
  const error_code code = errno_code(first ? verbs_.attach_mcast(qp_.get(), &name, raw(group_lid)) : 0);
  if (!code) groups_.emplace_back(group, group_lid);
  return code;
}

void ud_queue::detach(const gid& group, lid group_lid) noexcept {
  const std::pair wanted{group, group_lid};
  const auto found = std::ranges::find(groups_, wanted);
  if (found == groups_.end()) return;
  groups_.erase(found);
  const ibv_gid name = to_verbs(wanted.first);
  if (std::ranges::count(groups_, wanted) == 0) verbs_.detach_mcast(qp_.get(), &name, raw(group_lid));
}

}  // namespace madbind::verbs
