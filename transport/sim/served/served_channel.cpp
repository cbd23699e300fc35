#include <fmt/core.h>

#include <cstring>
#include <utility>

#include "transport/base/environment.hpp"
#include "transport/base/text.hpp"
#include "transport/base/thread.hpp"
#include "transport/sim/served/connection.hpp"
#include "transport/sim/served/ring.hpp"
#include "transport/sim/served/socket.hpp"
#include "transport/sim/served/spinner.hpp"

namespace madbind::sim {
namespace {

class served_channel final : public node_channel {
public:
  served_channel(connection link, base::mapping<protocol::ring_pair> rings, const opening& as, port_info opened_as,
                 std::function<void()> wake)
      : link_{std::move(link)},
        rings_{std::move(rings)},
        as_{as},
        opened_as_{std::move(opened_as)},
        wake_{std::move(wake)} {
    opened_as_.fabric_id = base::id_of_fabric(link_.fabric_name());
  }

  [[nodiscard]] madbind::capabilities capabilities() const override { return capabilities_of(as_); }
  [[nodiscard]] port_info port() const override { return named(opened_as_); }
  [[nodiscard]] int descriptor() const override { return link_.socket(); }

  result<agent_id> register_agent(const agent_spec& spec) override { return ask(protocol::register_agent{spec}); }

  // A failure means that the fabric has gone, and the agent with it.
  void unregister_agent(agent_id agent) override { (void)ask(protocol::unregister_agent{agent}); }

  void take_requests() override { (void)ask(protocol::take_requests{}); }
  void renumber(int lowest) override { link_.renumber(lowest); }
  result<void> set_sm(bool is_sm) override { return ask(protocol::set_sm{is_sm}); }
  result<void> attach_group(const gid& group, lid group_lid) override {
    return ask(protocol::attach_group{group, group_lid});
  }
  void detach_group(const gid& group, lid group_lid) override { (void)ask(protocol::detach_group{group, group_lid}); }
  void unlock_while_sending(std::mutex& guard) override { guard_ = &guard; }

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
      if (!wire::is_response(wire::view<wire::mad_header>(next.bytes))) ++unanswered_;
    }
    has_sent_ = outcome.accepted != 0;
    blocked_ = !outcome.error && outcome.accepted < packets.size();
    if (!out_.publish()) return outcome;
    const base::scoped_unlock meanwhile{guard_};
    ring_doorbell(link_.socket());
    return outcome;
  }

  bool receive(channel_sink& sink) override {
    const std::uint32_t count = std::min(in_.available(), protocol::ring::capacity);
    for (std::uint32_t taken = 0; taken < count; ++taken) report(in_.take(count - taken - 1), sink);
    unanswered_ -= std::min(unanswered_, count);
    if (count != 0 && in_.release()) ring_doorbell(link_.socket());
    if (count == 0 && hung_up_) {
      sink.on_gone(
          {errc::port_gone, fmt::format("the simulated fabric {} has ended", base::quote(link_.fabric_name()))});
    }
    return count == protocol::ring::capacity;
  }

  bool arm() override {
    if (unanswered_ != 0 && spinner_.wait_for([this] { return in_.available() != 0; })) return false;
    unanswered_ = 0;
    // A turn that a send has begun need not look at the socket: if that is readable, another turn follows.
    if (std::array<std::byte, 1> doorbell{}; !std::exchange(has_sent_, false) || !in_.still_asleep())
      hung_up_ = hung_up_ || receive_message(link_.socket(), doorbell) == 0;
    return !hung_up_ && in_.sleep() && (!blocked_ || out_.sleep());
  }

private:
  void report(const protocol::slot& slot, channel_sink& sink) const {
    if (slot.kind == protocol::slot_kind::packet) {
      return sink.on_packet(agent_id{slot.agent}, protocol::restore(slot.peer),
                            std::span{slot.payload}.first(wire::mad_size));
    }
    port_info changed;
    protocol::decoder{{reinterpret_cast<const char*>(slot.payload.data()), slot.payload.size()}}.take(changed);
    changed.device = device;
    changed.fabric_id = opened_as_.fabric_id;
    sink.on_port_changed(changed, slot.kind == protocol::slot_kind::port_changed_reregister);
  }

  /// A call may have swallowed a doorbell.
  template <class Call>
  result<typename Call::reply> ask(const Call& question) {
    auto answer = link_.ask(question);
    wake_();
    return answer;
  }

  connection link_;
  base::mapping<protocol::ring_pair> rings_;
  protocol::ring_writer out_{rings_->to_fabric};
  protocol::ring_reader in_{rings_->to_client};
  opening as_;
  port_info opened_as_;
  std::function<void()> wake_;
  std::mutex* guard_ = nullptr;
  /// As long as a fabric that is running takes to answer. Longer keeps the program's other threads from the core.
  spinner spinner_{std::chrono::microseconds{5}, 255};
  std::uint32_t unanswered_ = 0;  ///< An estimate, by which to tell whether spinning may pay.
  bool has_sent_ = false;
  bool blocked_ = false;
  bool hung_up_ = false;
};

}  // namespace

result<std::unique_ptr<node_channel>> open_served_channel(connection link, const protocol::open& which,
                                                          std::function<void()> wake) {
  base::unique_fd memory;
  result<port_info> answer = link.ask(which, &memory);
  if (!answer) return answer.error();
  auto rings = base::map_shared<protocol::ring_pair>(memory.get());
  if (!rings) return base::errno_error("cannot map the simulated port's queues");
  return std::make_unique<served_channel>(std::move(link), std::move(rings), which.as, std::move(*answer),
                                          std::move(wake));
}

}  // namespace madbind::sim
