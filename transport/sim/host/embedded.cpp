#include "transport/sim/host/embedded.hpp"

#include <boost/container/small_vector.hpp>
#include <iterator>

namespace madbind::sim {
namespace {

// For a client whose executor is not running. Replies have more room, since their number is its own doing.
constexpr std::size_t most_waiting_requests = 16384;
constexpr std::size_t most_waiting_packets = 65536;
constexpr std::size_t most_waiting_changes = 64;

class embedded_channel final : public channel, client {
public:
  embedded_channel(std::shared_ptr<embedded_fabric> fabric, sim::port& end, std::function<void()> wake)
      : fabric_{std::move(fabric)}, end_{end}, wake_{std::make_shared<std::function<void()>>(std::move(wake))} {
    const embedded_fabric::access model{*fabric_};
    model->attach(*this, end_);
    opened_as_ = model::describe(end_);
  }
  embedded_channel(const embedded_channel&) = delete;
  embedded_channel& operator=(const embedded_channel&) = delete;
  ~embedded_channel() override {
    embedded_fabric::access { *fabric_ } -> detach(*this, end_);
  }

  [[nodiscard]] madbind::capabilities capabilities() const override { return {.qp0 = true, .qp1 = true}; }
  [[nodiscard]] port_info port() const override { return opened_as_; }

  result<agent_id> register_agent(const agent_spec& spec) override {
    return embedded_fabric::access { *fabric_ } -> register_agent(*this, end_, spec);
  }
  void unregister_agent(agent_id agent) override {
    embedded_fabric::access { *fabric_ } -> unregister_agent(*this, agent);
  }
  result<void> set_sm(bool is_sm) override {
    return embedded_fabric::access { *fabric_ } -> set_sm(*this, end_, is_sm);
  }

  send_result send(std::span<const outgoing_packet> packets) override {
    const embedded_fabric::access model{*fabric_};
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
      const embedded_fabric::access locked{*fabric_};
      std::swap(waiting_, taken_);
    }
    for (const change& next : taken_.changes) sink.on_port_changed(next.now, next.reregister);
    for (const delivery& next : taken_.packets) sink.on_packet(next.agent, next.source, wire::bytes_of(next.mad));
    taken_.changes.clear();
    taken_.packets.clear();
    return false;
  }

  bool arm() override {
    const embedded_fabric::access locked{*fabric_};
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
    waiting_.packets.push_back({agent, source, mad});
    signal();
    return true;
  }

  void port_changed(bool reregister) override {
    if (waiting_.changes.size() == most_waiting_changes) {
      reregister = reregister || waiting_.changes.back().reregister;
      waiting_.changes.pop_back();
    }
    waiting_.changes.push_back({model::describe(end_), reregister});
    signal();
  }

  void signal() {
    if (std::exchange(armed_, false)) fabric_->wake_soon(wake_);
  }

  std::shared_ptr<embedded_fabric> fabric_;
  sim::port& end_;
  embedded_fabric::wake_function wake_;
  port_info opened_as_;
  mailbox taken_;
  mailbox waiting_;  ///< This and `armed_` are under the fabric's lock.
  bool armed_ = false;
};

class embedded_transport final : public transport {
public:
  embedded_transport(std::shared_ptr<embedded_fabric> fabric, port_ref home)
      : fabric_{std::move(fabric)}, home_{home} {}

  [[nodiscard]] std::string_view name() const override { return "sim"; }
  [[nodiscard]] std::shared_ptr<time_source> time() override { return fabric_->time(); }

  result<std::vector<port_info>> ports() override {
    return embedded_fabric::access { *fabric_ } -> ports_at(home_);
  }

  result<std::unique_ptr<channel>> open(const port_info& which, std::function<void()> wake) override {
    port* end = embedded_fabric::access { *fabric_ } -> end_port({home_.node, which.number});
    if (end == nullptr) return error{errc::no_such_port, "the simulated node has no such port"};
    return std::make_unique<embedded_channel>(fabric_, *end, std::move(wake));
  }

private:
  std::shared_ptr<embedded_fabric> fabric_;
  port_ref home_;
};

}  // namespace

embedded_fabric::access::~access() {
  if (fabric_.mirror_) *fabric_.mirror_ = fabric_.model_.stats();
  if (fabric_.to_wake_.empty()) return;
  const boost::container::small_vector<wake_function, 4> waking(std::make_move_iterator(fabric_.to_wake_.begin()),
                                                                std::make_move_iterator(fabric_.to_wake_.end()));
  fabric_.to_wake_.clear();
  lock_.unlock();
  for (const wake_function& wake : waking) (*wake)();
}

result<std::shared_ptr<transport>> attach_embedded(std::shared_ptr<embedded_fabric> fabric, std::string_view node) {
  const result<port_ref> home = embedded_fabric::access { *fabric } -> layout().find(node);
  if (!home) return home.error();
  return std::make_shared<embedded_transport>(std::move(fabric), *home);
}

}  // namespace madbind::sim
