#include "transport/verbs/verbs.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <utility>

#include <madbind/detail/pkeys.hpp>

#include "transport/base/posix.hpp"
#include "transport/rdma/signal_set.hpp"
#include "transport/verbs/devices.hpp"
#include "transport/verbs/ud_queue.hpp"

namespace madbind::verbs {
namespace {

using namespace std::chrono_literals;

// Some drivers tell their users nothing when the device is removed, and wait for them to leave.
constexpr duration between_looks = 500ms;

/// Does for one queue pair what the kernel does for QP1: gives each agent its TIDs and its requests.
class verbs_channel final : public channel {
public:
  verbs_channel(const library& verbs, owned<ibv_context> device, std::unique_ptr<ud_queue> queue, port_info info,
                pkey partition, rdma::signal_set signals)
      : verbs_{verbs},
        device_{std::move(device)},
        queue_{std::move(queue)},
        info_{std::move(info)},
        partition_{partition},
        signals_{std::move(signals)} {
    info_.qp = queue_->number();
  }

  [[nodiscard]] madbind::capabilities capabilities() const override { return {.private_qp = true, .multicast = true}; }
  [[nodiscard]] port_info port() const override { return info_; }
  [[nodiscard]] int descriptor() const override { return signals_.descriptor(); }

  result<agent_id> register_agent(const agent_spec& spec) override {
    if (is_smp(spec.mgmt_class)) return error{errc::unsupported, "SMPs need QP0, which only the umad transport has"};
    if (std::ranges::any_of(agents_, [&spec](const agent& other) { return other.spec.conflicts_with(spec); })) {
      return error{errc::in_use, "another bind on this queue pair already receives one of those methods"};
    }
    return agents_.emplace_back(agent{agent_id{++last_id_}, spec}).id;
  }
  void unregister_agent(agent_id id) override {
    std::erase_if(agents_, [id](const agent& one) { return one.id == id; });
  }

  result<void> set_sm(bool /*is_sm*/) override {
    return error{errc::unsupported, "a subnet manager needs QP0, which only the umad transport has"};
  }

  result<void> attach_group(const gid& group, lid group_lid) override {
    if (const error_code code = queue_->attach(group, group_lid)) return error{code, code.message()};
    return {};
  }
  void detach_group(const gid& group, lid group_lid) override { queue_->detach(group, group_lid); }

  send_result send(std::span<const outgoing_packet> packets) override {
    send_result outcome;
    for (const outgoing_packet& next : packets) {
      if (next.bytes.size() != wire::mad_size) outcome.error = errc::invalid_message;
      if (std::ranges::count(agents_, next.agent, &agent::id) == 0) outcome.error = errc::unbound;
      wire::mad* buffer = outcome.error ? nullptr : queue_->begin_send(next.peer, outcome.error);
      if (buffer == nullptr) break;
      std::memcpy(buffer, next.bytes.data(), wire::mad_size);
      wire::mad_header& header = buffer->header;
      if (!wire::is_response(header)) header.tid = std::uint64_t{raw(next.agent)} << 32 | (header.tid & 0xffffffffU);
      ++outcome.accepted;
    }
    queue_->post_sends();
    return outcome;
  }

  bool receive(channel_sink& sink) override {
    const bool more = queue_->receive([this, &sink](const address& source, std::span<const std::byte> bytes,
                                                    bool to_group) { route(source, bytes, to_group, sink); });
    queue_->post_sends();
    const bool ticked = signals_.ticked();
    if (ticked) take_events();
    if (ticked && ::access(std::data(device_->device->dev_path), F_OK) != 0) gone_ = true;
    if (std::exchange(changed_, false) && !gone_) read_port_again(sink);
    if (queue_->broken() && !gone_)
      gone_ = queue_->restart(detail::pkey_index(info_.pkeys, partition_).value_or(0)).failed();
    if (gone_) sink.on_gone({errc::port_gone, "the device has gone, or has failed"});
    return more && !gone_;
  }

  bool arm() override {
    take_events();
    return queue_->arm() && !changed_ && !gone_;
  }

private:
  struct agent {
    agent_id id;
    agent_spec spec;
  };

  void route(const address& source, std::span<const std::byte> bytes, bool to_group, channel_sink& sink) {
    if (bytes.size() != wire::mad_size) return sink.on_packet({}, source, bytes);
    const auto& mad = wire::view<wire::mad>(bytes);
    if (wire::is_response(mad.header))
      return sink.on_packet(agent_id{static_cast<std::uint32_t>(mad.header.tid >> 32)}, source, bytes);
    const auto owner = std::ranges::find_if(agents_, [&mad](const agent& one) { return one.spec.claims(mad); });
    sink.on_packet(owner == agents_.end() ? agent_id{} : owner->id, source, bytes);
    const bool wants_answer = mad.header.method == method::get || mad.header.method == method::set;
    if (owner != agents_.end() || !wants_answer || to_group) return;
    if (error_code ignored; wire::mad* refusal = queue_->begin_send(source, ignored)) {
      *refusal = mad;
      refusal->header.method = method::get_response;
      refusal->header.status = raw(mad_status::unsupported_attribute);
    }
  }

  void take_events() {
    for (ibv_async_event event{}; !gone_;) {
      if (verbs_.get_async_event(device_.get(), &event) != 0) {
        gone_ = errno != EAGAIN && errno != EINTR;
        return;
      }
      switch (event.event_type) {
        case IBV_EVENT_DEVICE_FATAL:
        case IBV_EVENT_CQ_ERR: gone_ = true; break;
        case IBV_EVENT_QP_FATAL: queue_->mark_broken(); break;
        case IBV_EVENT_CLIENT_REREGISTER:
          reregister_ = reregister_ || event.element.port_num == info_.number;
          [[fallthrough]];
        default: changed_ = true;
      }
      verbs_.ack_async_event(&event);
    }
  }

  void read_port_again(channel_sink& sink) {
    std::optional<port_info> now = read_port(verbs_, *device_, info_.number);
    if (!now) return;
    now->qp = info_.qp;
    // The queue pair has the partition's index, and the SM may have moved it.
    if (detail::pkey_index(now->pkeys, partition_) != detail::pkey_index(info_.pkeys, partition_))
      queue_->mark_broken();
    queue_->forget_addresses();
    info_ = std::move(*now);
    sink.on_port_changed(info_, std::exchange(reregister_, false));
  }

  const library& verbs_;
  owned<ibv_context> device_;
  std::unique_ptr<ud_queue> queue_;
  port_info info_;
  pkey partition_;
  rdma::signal_set signals_;
  std::vector<agent> agents_;
  /// Random, because a peer may still linger on the TIDs of an earlier process that had this queue pair's number.
  std::uint32_t last_id_ = std::random_device{}() / 2;
  bool changed_ = false;
  bool reregister_ = false;
  bool gone_ = false;
};

class verbs_transport final : public transport {
public:
  verbs_transport(const library& verbs, pkey partition) noexcept : verbs_{verbs}, partition_{partition} {}

  [[nodiscard]] std::string_view name() const override { return "verbs"; }
  result<std::vector<port_info>> ports() override { return list_ports(verbs_); }

  result<std::unique_ptr<channel>> open(const port_info& which, std::function<void()> /*wake*/) override {
    auto device = open_device(verbs_, which.device);
    if (!device) return device.error();
    const std::optional<port_info> info = read_port(verbs_, **device, which.number);
    if (!info) return base::errno_error("cannot query the port");
    const auto index = detail::pkey_index(info->pkeys, partition_);
    if (!index)
      return error{errc::unsupported,
                   fmt::format("the port is not a member of the partition {:#06x}", raw(partition_))};
    auto queue = ud_queue::open(verbs_, **device, which.number, *index);
    if (!queue) return queue.error();
    auto signals = rdma::signal_set::make(between_looks);
    if (!signals) return signals.error();
    const int events = (*device)->async_fd;
    if (::fcntl(events, F_SETFL, O_NONBLOCK) != 0 || !signals->add(events) || !signals->add((*queue)->descriptor())) {
      return base::errno_error("cannot wait for the device");
    }
    return std::make_unique<verbs_channel>(verbs_, std::move(*device), std::move(*queue), *info, partition_,
                                           std::move(*signals));
  }

  result<std::shared_ptr<transport>> private_queue_pairs(pkey partition) override { return make_transport(partition); }

private:
  const library& verbs_;
  pkey partition_;
};

}  // namespace

result<std::shared_ptr<transport>> make_transport(pkey partition) {
  const auto verbs = library::load();
  if (!verbs) return verbs.error();
  return std::make_shared<verbs_transport>(**verbs, partition);
}

}  // namespace madbind::verbs
