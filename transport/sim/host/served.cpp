#include "transport/sim/host/served.hpp"

#include <fmt/core.h>

#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "transport/sim/host/connection.hpp"
#include "transport/sim/host/embedded.hpp"
#include "transport/sim/host/ring.hpp"
#include "transport/sim/host/socket.hpp"
#include "transport/support/text.hpp"

namespace madbind::sim {
namespace {

using protocol::verb;

class served_channel final : public channel {
public:
  served_channel(connection link, support::mapping<protocol::ring_pair> rings, port_info opened_as,
                 std::function<void()> wake)
      : link_{std::move(link)}, rings_{std::move(rings)}, opened_as_{std::move(opened_as)}, wake_{std::move(wake)} {}

  [[nodiscard]] madbind::capabilities capabilities() const override { return {.qp0 = true, .qp1 = true}; }
  [[nodiscard]] port_info port() const override { return opened_as_; }
  [[nodiscard]] int descriptor() const override { return link_.socket(); }

  result<agent_id> register_agent(const agent_spec& spec) override {
    const auto answer = ask({.verb = verb::register_agent, .agent = protocol::flatten(spec)});
    if (!answer) return answer.error();
    return agent_id{answer->number};
  }

  // A failure means that the fabric has gone, and the agent with it.
  void unregister_agent(agent_id agent) override { (void)ask({.verb = verb::unregister_agent, .number = raw(agent)}); }

  result<void> set_sm(bool is_sm) override {
    const auto answer = ask({.verb = verb::set_sm, .number = is_sm ? 1U : 0U});
    if (!answer) return answer.error();
    return {};
  }

  send_result send(std::span<const outgoing_packet> packets) override {
    send_result outcome;
    for (const outgoing_packet& next : packets) {
      if (next.bytes.size() != wire::mad_size) {
        outcome.error = errc::invalid_message;
        break;
      }
      protocol::slot* slot = out_.claim();
      if (slot == nullptr) break;
      slot->kind = protocol::slot_kind::packet;
      slot->agent = raw(next.agent);
      slot->peer = protocol::flatten(next.peer);
      std::memcpy(slot->payload.data(), next.bytes.data(), wire::mad_size);
      ++outcome.accepted;
    }
    blocked_ = !outcome.error && outcome.accepted < packets.size();
    if (out_.publish()) ring_doorbell(link_.socket());
    return outcome;
  }

  bool receive(channel_sink& sink) override {
    const std::uint32_t count = std::min(in_.available(), protocol::ring::capacity);
    for (std::uint32_t taken = 0; taken < count; ++taken) report(in_.take(), sink);
    if (count != 0 && in_.release()) ring_doorbell(link_.socket());
    if (count == 0 && hung_up_) {
      sink.on_gone(
          {errc::port_gone, fmt::format("the simulated fabric {} has ended", support::quote(link_.fabric_name()))});
    }
    return count == protocol::ring::capacity;
  }

  bool arm() override {
    std::array<std::byte, 1> doorbell{};
    hung_up_ = hung_up_ || receive_message(link_.socket(), doorbell) == 0;
    return !hung_up_ && in_.sleep() && (!blocked_ || out_.sleep());
  }

private:
  static void report(const protocol::slot& slot, channel_sink& sink) {
    if (slot.kind == protocol::slot_kind::packet) {
      return sink.on_packet(agent_id{slot.agent}, protocol::restore(slot.peer), slot.payload);
    }
    protocol::flat_port now{};
    std::memcpy(&now, slot.payload.data(), sizeof(now));
    sink.on_port_changed(protocol::restore(now), slot.kind == protocol::slot_kind::port_changed_reregister);
  }

  result<protocol::reply> ask(const protocol::request& question) {
    auto answer = link_.ask(question);
    wake_();  // It may have swallowed a doorbell.
    return answer;
  }

  connection link_;
  support::mapping<protocol::ring_pair> rings_;
  protocol::ring_writer out_{rings_->to_fabric};
  protocol::ring_reader in_{rings_->to_client};
  port_info opened_as_;
  std::function<void()> wake_;
  bool blocked_ = false;
  bool hung_up_ = false;
};

protocol::request locate(std::string_view node, std::uint32_t rank) noexcept {
  protocol::request question{.verb = verb::locate, .number = rank};
  question.name.assign(node);
  return question;
}

class served_transport final : public transport {
public:
  served_transport(std::string_view fabric_name, std::string_view node) : fabric_name_{fabric_name}, node_{node} {}

  [[nodiscard]] std::string_view name() const override { return "sim"; }

  result<std::vector<port_info>> ports() override {
    auto link = connection::open(fabric_name_);
    if (!link) return link.error();
    std::vector<port_info> found;
    for (std::uint32_t rank = 0, count = 1; rank < count; ++rank) {
      const auto answer = link->ask(locate(node_, rank));
      if (!answer) return answer.error();
      count = answer->number;
      found.push_back(protocol::restore(answer->port));
    }
    return found;
  }

  // The node is looked up anew each time: a fabric of the same name may have replaced the one before.
  result<std::unique_ptr<channel>> open(const port_info& which, std::function<void()> wake) override {
    auto link = connection::open(fabric_name_);
    if (!link) return link.error();
    support::unique_fd memory;
    auto answer = link->ask(locate(node_, 0));
    if (answer) answer = link->ask({.verb = verb::open, .node = answer->node, .number = which.number}, &memory);
    if (!answer) return answer.error();
    auto rings = support::map_shared<protocol::ring_pair>(memory.get());
    if (!rings) return support::errno_error("cannot map the simulated port's queues");
    return std::make_unique<served_channel>(std::move(*link), std::move(rings), protocol::restore(answer->port),
                                            std::move(wake));
  }

private:
  std::string fabric_name_;
  std::string node_;
};

result<std::shared_ptr<embedded_fabric>> embed(std::string_view fabric_name, int plan_memory, const limits& bounds) {
  struct registry {
    std::mutex mutex;
    std::map<std::string, std::shared_ptr<embedded_fabric>, std::less<>> fabrics;
  };
  // Never destroyed: a program may exit while its other threads still send.
  static registry& process = *new registry;
  const std::scoped_lock lock{process.mutex};
  if (const auto known = process.fabrics.find(fabric_name); known != process.fabrics.end()) return known->second;

  const std::shared_ptr<protocol::embedding> plan = support::map_shared<protocol::embedding>(plan_memory);
  if (!plan) return support::errno_error("cannot map the plan of the embedded fabric");
  auto layout = load_topology(plan->spec.view(), bounds);
  if (!layout) return layout.error();
  auto fabric = std::make_shared<embedded_fabric>(std::move(*layout), plan->seed, nullptr,
                                                  std::shared_ptr<statistics>{plan, &plan->stats});
  if (const auto set = embedded_fabric::access { *fabric } -> set_loss(plan->loss); !set) return set.error();
  return process.fabrics.emplace(fabric_name, std::move(fabric)).first->second;
}

}  // namespace

result<std::shared_ptr<transport>> attach_served(std::string_view fabric_name, std::string_view node,
                                                 const limits& bounds) {
  auto link = connection::open(fabric_name);
  if (!link) return link.error();
  support::unique_fd plan;
  if (const auto answer = link->ask(locate(node, 0), &plan); !answer) return answer.error();
  if (!plan) return std::make_shared<served_transport>(fabric_name, node);
  auto fabric = embed(fabric_name, plan.get(), bounds);
  if (!fabric) return fabric.error();
  return attach_embedded(std::move(*fabric), node);
}

}  // namespace madbind::sim
