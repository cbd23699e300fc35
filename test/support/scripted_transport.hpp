// A transport that misbehaves on request.
#pragma once

#include <cerrno>
#include <set>

#include "two_hosts.hpp"

namespace madbind::test {

/// Answers every request by itself.
struct scripted final : transport {
  struct link final : channel {
    link(scripted& script, port_info opened) : script_{script}, opened_{std::move(opened)} {}

    [[nodiscard]] madbind::capabilities capabilities() const override { return {.qp1 = true}; }
    [[nodiscard]] port_info port() const override { return opened_; }
    result<agent_id> register_agent(const agent_spec& /*spec*/) override { return agent_id{++agents_}; }
    void unregister_agent(agent_id /*agent*/) override {}
    result<void> set_sm(bool /*is_sm*/) override { return {}; }
    bool arm() override { return replies_.empty() && !script_.gone; }

    send_result send(std::span<const outgoing_packet> packets) override {
      send_result outcome;
      for (const outgoing_packet& next : packets) {
        if (script_.blocked) break;
        if (script_.fail_every != 0 && ++script_.offered % script_.fail_every == 0) {
          return {outcome.accepted, {EINVAL, boost::system::system_category()}};
        }
        if (next.reply_timeout > 0s) replies_.emplace_back(next, make_reply(message{next.bytes}));
        script_.senders.insert(opened_.guid);
        ++outcome.accepted;
      }
      return outcome;
    }
    bool receive(channel_sink& sink) override {
      if (script_.gone) sink.on_gone({errc::port_gone, "every read fails"});
      for (const auto& [request, reply] : std::exchange(replies_, {}))
        sink.on_packet(request.agent, request.peer, reply.bytes());
      return false;
    }

  private:
    scripted& script_;
    port_info opened_;
    std::uint32_t agents_ = 0;
    std::vector<std::pair<outgoing_packet, message>> replies_;
  };

  [[nodiscard]] std::string_view name() const override { return "scripted"; }
  std::shared_ptr<time_source> time() override { return clock; }
  result<std::vector<port_info>> ports() override { return listed; }
  result<std::unique_ptr<channel>> open(const port_info& port, std::function<void()> wake_vendor) override {
    wake = std::move(wake_vendor);
    return std::make_unique<link>(*this, port);
  }

  std::vector<port_info> listed{{.device = "own0", .number = 1, .guid = guid{1}, .state = port_state::active}};
  std::shared_ptr<time_source> clock;
  std::function<void()> wake;
  std::set<guid> senders;
  unsigned fail_every = 0;
  unsigned offered = 0;
  bool blocked = false;
  bool gone = false;
};

struct on_script : two_hosts {
  on_script() { script->clock = fabric.attach().value()->time(); }

  vendor open(vendor_options options = {}) {
    options.custom_transport = script;
    options.log = [this](log_level, std::string_view) { ++lines_logged; };
    return vendor::open(io.get_executor(), options).value();
  }

  std::shared_ptr<scripted> script = std::make_shared<scripted>();
  unsigned lines_logged = 0;
};

}  // namespace madbind::test
