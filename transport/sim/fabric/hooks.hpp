// A test's own code, which sees the packets at a node.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <madbind/address.hpp>
#include <madbind/error.hpp>

#include "transport/sim/fabric/hardware.hpp"

namespace madbind::sim {

/// A packet at a node that has a hook, and what the hook decides. See sim::sighting.
struct interception {
  const port& at;
  address peer;
  bool is_leaving;
  wire::mad& mad;
  bool drop = false;
  duration delay{};
  std::optional<wire::mad> answer{};
  std::optional<std::string> failure{};  ///< What the hook has thrown.
};

/// It may call the model, but must not throw.
using packet_hook = std::function<void(interception&)>;

class hook_table {
public:
  /// For that node, or with null for all that have none of their own. An empty hook takes it away.
  void set(const node* only, packet_hook hook);
  void call(interception& seen);

  [[nodiscard]] bool empty() const noexcept { return hooks_.empty(); }
  [[nodiscard]] bool is_calling() const noexcept { return is_calling_; }
  /// Fails from the first time that a hook has.
  [[nodiscard]] const result<void>& soundness() const noexcept { return soundness_; }

private:
  result<void> soundness_;
  /// Shared, so that a hook can replace itself.
  boost::unordered_flat_map<const node*, std::shared_ptr<const packet_hook>> hooks_;
  bool is_calling_ = false;
};

}  // namespace madbind::sim
