#pragma once

#include <functional>
#include <memory>
#include <utility>

#include <madbind/transport.hpp>

namespace madbind::test {

/// A transport that shows what passes through another, whose messages must be single MADs.
class wiretap final : public transport {
public:
  struct listeners {
    std::function<void(const outgoing_packet&)> sent;
    std::function<void(wire::mad&)> received;  ///< It may change the MAD.
  };

  wiretap(std::shared_ptr<transport> tapped, listeners told) : tapped_{std::move(tapped)}, told_{std::move(told)} {}

  [[nodiscard]] std::string_view name() const override { return tapped_->name(); }
  result<std::vector<port_info>> ports() override { return tapped_->ports(); }
  [[nodiscard]] std::shared_ptr<time_source> time() override { return tapped_->time(); }
  result<std::unique_ptr<channel>> open(const port_info& port, std::function<void()> wake) override {
    return std::make_unique<tapped_channel>(tapped_->open(port, std::move(wake)).value(), told_);
  }

private:
  class tapped_channel final : public channel, channel_sink {
  public:
    tapped_channel(std::unique_ptr<channel> real, listeners told) : real_{std::move(real)}, told_{std::move(told)} {}

    [[nodiscard]] madbind::capabilities capabilities() const override { return real_->capabilities(); }
    [[nodiscard]] port_info port() const override { return real_->port(); }
    result<agent_id> register_agent(const agent_spec& spec) override { return real_->register_agent(spec); }
    void unregister_agent(agent_id agent) override { real_->unregister_agent(agent); }
    result<void> set_sm(bool is_sm) override { return real_->set_sm(is_sm); }
    bool arm() override { return real_->arm(); }

    send_result send(std::span<const outgoing_packet> packets) override {
      const send_result outcome = real_->send(packets);
      for (const outgoing_packet& next : packets.first(outcome.accepted)) told_.sent(next);
      return outcome;
    }
    bool receive(channel_sink& sink) override {
      sink_ = &sink;
      return real_->receive(*this);
    }

  private:
    void on_packet(agent_id agent, const address& source, std::span<const std::byte> bytes) override {
      wire::mad copy = wire::view<wire::mad>(bytes);
      told_.received(copy);
      sink_->on_packet(agent, source, wire::bytes_of(copy));
    }
    void on_expired(agent_id agent, const wire::mad_header& sent) override { sink_->on_expired(agent, sent); }
    void on_port_changed(const port_info& now, bool reregister) override { sink_->on_port_changed(now, reregister); }
    void on_gone(const error& cause) override { sink_->on_gone(cause); }

    std::unique_ptr<channel> real_;
    listeners told_;
    channel_sink* sink_ = nullptr;
  };

  std::shared_ptr<transport> tapped_;
  listeners told_;
};

}  // namespace madbind::test
