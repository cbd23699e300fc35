#include <unistd.h>

#include "transport/sim/embedded/embedded_fabric.hpp"

namespace madbind::sim {
namespace {

// For a client whose executor is not running. Replies have more room, since their number is its own doing.
constexpr std::size_t most_waiting_requests = 16384;
constexpr std::size_t most_waiting_packets = 65536;
constexpr std::size_t most_waiting_changes = 64;

class embedded_channel final : public node_channel, client {
public:
  embedded_channel(std::shared_ptr<embedded_fabric> fabric, std::function<void()> wake)
      : fabric_{std::move(fabric)}, wake_{std::make_shared<std::function<void()>>(std::move(wake))} {}
  embedded_channel(const embedded_channel&) = delete;
  embedded_channel& operator=(const embedded_channel&) = delete;
  ~embedded_channel() override {
    if (seat.end != nullptr) fabric_->lock()->detach(*this);
  }

  result<void> open(std::string_view node, std::uint8_t number, const opening& as) {
    const auto model = fabric_->lock();
    result<void> attached = model->attach(*this, node, number, as, ::getpid());
    if (attached) opened_as_ = port_now();
    return attached;
  }

  void open_for_host(sim::port& end) {
    fabric_->lock()->agents().attach_host(*this, end);
    opened_as_ = port_now();
  }

  [[nodiscard]] madbind::capabilities capabilities() const override { return capabilities_of(seat.as); }
  [[nodiscard]] port_info port() const override { return named(opened_as_); }

  result<agent_id> register_agent(const agent_spec& spec) override {
    return fabric_->lock()->agents().add(*this, spec);
  }
  void unregister_agent(agent_id agent) override { fabric_->lock()->agents().remove(*this, agent); }
  void take_requests() override { fabric_->lock()->agents().prefer(*this); }
  result<void> set_sm(bool is_sm) override { return fabric_->lock()->set_sm(*this, is_sm); }

  result<void> attach_group(const gid& group, lid group_lid) override {
    const auto model = fabric_->lock();
    return agent_table::attach_group(*this, group, group_lid);
  }
  void detach_group(const gid& group, lid group_lid) override {
    const auto model = fabric_->lock();
    agent_table::detach_group(*this, group, group_lid);
  }

  send_result send(std::span<const outgoing_packet> packets) override {
    const auto model = fabric_->lock();
    armed_ = false;  // The vendor is awake, and looks at what has come before it sleeps again.
    send_result outcome;
    for (const outgoing_packet& next : packets) {
      if (next.bytes.size() != wire::mad_size) return {outcome.accepted, errc::invalid_message};
      if (!model->send(*this, next.agent, next.peer, wire::view<wire::mad>(next.bytes))) {
        return {outcome.accepted, errc::unbound};
      }
      ++outcome.accepted;
    }
    return outcome;
  }

  bool receive(channel_sink& sink) override {
    {
      const auto model = fabric_->lock();
      std::swap(waiting_, taken_);
    }
    for (const change& next : taken_.changes) sink.on_port_changed(named(next.now), next.reregister);
    for (const delivery& next : taken_.packets) sink.on_packet(next.agent, next.source, wire::bytes_of(next.mad));
    taken_.changes.clear();
    taken_.packets.clear();
    if (seat.is_living_host) taken_ = {};  // There are thousands, and each hears little.
    return false;
  }

  bool arm() override {
    const auto model = fabric_->lock();
    armed_ = waiting_.packets.empty() && waiting_.changes.empty();
    return armed_;
  }

private:
  struct delivery {
    agent_id agent;
    address source;
    wire::mad mad;
  };
  struct change {
    port_info now;
    bool reregister;
  };
  struct mailbox {
    std::vector<delivery> packets;
    std::vector<change> changes;
  };

  bool deliver(agent_id agent, const address& source, const wire::mad& mad) override {
    if (waiting_.packets.size() >= (wire::is_response(mad.header) ? most_waiting_packets : most_waiting_requests)) {
      return false;
    }
    waiting_.packets.emplace_back(agent, source, mad);
    signal();
    return true;
  }

  [[nodiscard]] bool has_unread_packets() const noexcept override { return !waiting_.packets.empty(); }

  void port_changed(bool reregister) override {
    if (waiting_.changes.size() == most_waiting_changes) {
      reregister = reregister || waiting_.changes.back().reregister;
      waiting_.changes.pop_back();
    }
    waiting_.changes.push_back({port_now(), reregister});
    signal();
  }

  [[nodiscard]] port_info port_now() const {
    port_info now = info_of(*seat.end, seat.qp);
    now.fabric_id = fabric_->id();
    return now;
  }

  void signal() {
    if (!std::exchange(armed_, false)) return;
    if (seat.is_living_host) return (*wake_)();
    fabric_->wake_soon(wake_);
  }

  std::shared_ptr<embedded_fabric> fabric_;
  embedded_fabric::wake_function wake_;
  port_info opened_as_;
  mailbox taken_;
  mailbox waiting_;  ///< As `armed_`, it is under the fabric's lock.
  bool armed_ = false;
};

}  // namespace

result<std::unique_ptr<node_channel>> embedded_fabric::open(std::string_view node, std::uint8_t port, const opening& as,
                                                            std::function<void()> wake) {
  auto made = std::make_unique<embedded_channel>(shared_from_this(), std::move(wake));
  if (const result<void> opened = made->open(node, port, as); !opened) return opened.error();
  return made;
}

std::unique_ptr<channel> embedded_fabric::open_for_host(port& end, std::function<void()> wake) {
  // The fabric owns its hosts, so they must not own it.
  const std::shared_ptr<embedded_fabric> unowned{std::shared_ptr<void>{}, this};
  auto made = std::make_unique<embedded_channel>(unowned, std::move(wake));
  made->open_for_host(end);
  return made;
}

}  // namespace madbind::sim
