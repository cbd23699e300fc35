#include "transport/verbs/verbs.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <utility>

#include <madbind/detail/pkeys.hpp>

#include "transport/base/posix.hpp"
#include "transport/rdma/port_watcher.hpp"
#include "transport/rdma/signal_set.hpp"
#include "transport/rdma/verbs_devices.hpp"
#include "transport/verbs/ud_queue.hpp"

namespace madbind::verbs {
namespace {

std::unique_ptr<rdma::monitor> make_monitor(const library& verbs, port_info& port) {
  return rdma::watch_by_verbs(
      port, [&verbs](ibv_context& device, const port_info& before) { return read_port(verbs, device, before.number); });
}

/// Does for one queue pair what the kernel does for QP1: gives each agent its TIDs and its requests.
class verbs_channel final : public channel {
public:
  verbs_channel(const library& verbs, owned<ibv_context> device, std::unique_ptr<ud_queue> queue, port_info info,
                pkey partition, base::unique_fd signals, std::function<void()> wake)
      : verbs_{verbs},
        device_{std::move(device)},
        queue_{std::move(queue)},
        info_{std::move(info)},
        partition_{partition},
        signals_{std::move(signals)},
        watcher_{[&verbs](port_info& port) { return make_monitor(verbs, port); }, std::move(wake)} {
    info_.qp = queue_->number();
  }

  result<void> start_watching() { return watcher_.start(info_); }

  [[nodiscard]] madbind::capabilities capabilities() const override { return {.private_qp = true, .multicast = true}; }
  [[nodiscard]] port_info port() const override { return info_; }
  [[nodiscard]] int descriptor() const override { return signals_.get(); }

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
      if (!pkey_index_) outcome.error = errc::port_down;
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
    if (watcher_.has_news()) follow_port(watcher_.take_news(info_), sink);
    if (queue_->broken() && !gone_) gone_ = (pkey_index_ ? queue_->restart(*pkey_index_) : queue_->stop()).failed();
    if (gone_) sink.on_gone({errc::port_gone, "the device has gone, or has failed"});
    return more && !gone_;
  }

  bool arm() override {
    take_events();
    return queue_->arm() && !watcher_.has_news() && !gone_;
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
      gone_ = event.event_type == IBV_EVENT_DEVICE_FATAL || event.event_type == IBV_EVENT_CQ_ERR;
      if (event.event_type == IBV_EVENT_QP_FATAL) queue_->mark_broken();
      verbs_.ack_async_event(&event);
    }
  }

  // While its partition is missing, the queue pair stands still and the port counts as down, as an IPoIB child does.
  void follow_port(rdma::port_news news, channel_sink& sink) {
    gone_ = gone_ || news.gone;
    if (!news.now || gone_) return;
    info_ = std::move(*news.now);
    info_.qp = queue_->number();
    const auto index = detail::pkey_index(info_.pkeys, partition_);
    if (std::exchange(pkey_index_, index) != index) queue_->mark_broken();
    if (!index) info_.state = port_state::down;
    queue_->forget_addresses();
    sink.on_port_changed(info_, news.reregister);
  }

  const library& verbs_;
  owned<ibv_context> device_;
  std::unique_ptr<ud_queue> queue_;
  port_info info_;
  pkey partition_;
  std::optional<std::uint16_t> pkey_index_ = detail::pkey_index(info_.pkeys, partition_);
  base::unique_fd signals_;
  rdma::port_watcher watcher_;
  std::vector<agent> agents_;
  /// Random, because a peer may still linger on the TIDs of an earlier process that had this queue pair's number.
  std::uint32_t last_id_ = std::random_device{}() / 2;
  bool gone_ = false;
};

class verbs_transport final : public transport {
public:
  verbs_transport(const library& verbs, pkey partition) noexcept : verbs_{verbs}, partition_{partition} {}

  [[nodiscard]] std::string_view name() const override { return "verbs"; }
  result<std::vector<port_info>> ports() override { return list_ports(verbs_); }

  result<std::unique_ptr<channel>> open(const port_info& which, std::function<void()> wake) override {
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
    const int events = (*device)->async_fd;
    if (::fcntl(events, F_SETFL, O_NONBLOCK) != 0) return base::errno_error("cannot wait for the device");
    auto signals = rdma::signal_set({events, (*queue)->descriptor()});
    if (!signals) return signals.error();
    auto made = std::make_unique<verbs_channel>(verbs_, std::move(*device), std::move(*queue), *info, partition_,
                                                std::move(*signals), std::move(wake));
    if (const auto started = made->start_watching(); !started) return started.error();
    return made;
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
