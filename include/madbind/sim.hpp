// A simulated fabric inside the calling process.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include <madbind/detail/config.hpp>
#include <madbind/error.hpp>
#include <madbind/limits.hpp>
#include <madbind/transport.hpp>
#include <madbind/types.hpp>

namespace boost::asio {
class io_context;
}

namespace madbind::sim {

struct fabric_options {
  /// Time moves only in run(), run_for() and blocking calls, and jumps from one deadline to the next. Everything on
  /// such a fabric must use one thread.
  bool simulated_time = false;
  /// Decides which packets are lost.
  std::uint64_t seed = 1;
  madbind::limits limits{};
  detail::room<8> room{};
};

/// Its ports start as after power-on: only directed-route SMPs pass until a subnet manager has done its work.
/// Copies refer to the same fabric, which lasts as long as anything is attached.
class MADBIND_API fabric {
public:
  /// `spec` is a topology file, or a generator such as "fat-tree:648".
  [[nodiscard]] static result<fabric> open(std::string_view spec, const fabric_options& options = {});

  /// The ports of a node, for vendor_options::custom_transport. `node` is its name, description or GUID; the
  /// default is the topology's vantage point, else its first channel adapter.
  [[nodiscard]] result<std::shared_ptr<transport>> attach(std::string_view node = {}) const;

  /// From now on each packet is lost with this probability, once for its whole path.
  result<void> set_loss(double probability) const;

  /// Runs `context` until none of its work is left.
  void run(boost::asio::io_context& context) const;
  /// Runs `context` while `span` passes on the fabric's clock.
  void run_for(boost::asio::io_context& context, duration span) const;

  [[nodiscard]] time_point now() const;

private:
  struct state;

  explicit fabric(std::shared_ptr<state> shared) noexcept;

  std::shared_ptr<state> state_;
};

}  // namespace madbind::sim
