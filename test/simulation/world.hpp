// One run of the whole stack in simulated time. A seed picks both the work and the faults.
#pragma once

#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/io_context.hpp>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include <madbind/madbind.hpp>

namespace madbind::simulation {

/// What the runs have exercised, so that a batch in which nothing happens does not pass.
struct tally {
  std::uint64_t whole = 0;
  std::uint64_t failed = 0;
  std::uint64_t cancelled = 0;
  std::uint64_t refused = 0;
  std::uint64_t link_messages = 0;
  std::uint64_t lookups = 0;
};

/// Throws std::logic_error for a promise that is broken.
void run_world(std::uint64_t seed, tally& seen);

inline constexpr mgmt_class work_class{0x3e};
inline constexpr std::uint32_t work_oui = 0x001405;

class dice {
public:
  explicit dice(std::uint64_t seed) : random_{seed} {}

  std::size_t below(std::size_t bound) { return random_() % bound; }
  bool chance(unsigned percent) { return below(100) < percent; }
  /// As likely to be microseconds as milliseconds or seconds.
  duration any_pause() { return duration{static_cast<duration::rep>(below(std::size_t{1} << (10 + below(22))))}; }

private:
  std::mt19937_64 random_;
};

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
