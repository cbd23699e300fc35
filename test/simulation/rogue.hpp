#pragma once

#include <boost/asio/io_context.hpp>
#include <memory>

#include "common.hpp"

namespace madbind::simulation {

/// A peer below the library, which answers whatever it hears with packets that are nearly right.
class rogue final : channel_sink {
public:
  rogue(const std::shared_ptr<transport>& node, boost::asio::io_context& context, dice& random);
  rogue(const rogue&) = delete;
  rogue& operator=(const rogue&) = delete;
  ~rogue() = default;

  void provoke(lid victim);
  [[nodiscard]] lid own_lid() const { return channel_->port().lid; }

private:
  void listen();
  void send_variations(const address& to, const wire::mad& like);
  void on_packet(agent_id agent, const address& source, std::span<const std::byte> bytes) override;
  void on_expired(agent_id /*agent*/, const wire::mad_header& /*sent*/) override {}
  void on_port_changed(const port_info& /*now*/, bool /*reregister*/) override {}
  void on_gone(const error& /*cause*/) override {}

  dice& random_;
  std::unique_ptr<channel> channel_;
  agent_id agent_{};
  std::vector<std::pair<address, wire::mad>> heard_;
  unsigned packets_left_ = 300;
};

}  // namespace madbind::simulation
