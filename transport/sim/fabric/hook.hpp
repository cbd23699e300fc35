#pragma once

#include <functional>
#include <optional>

#include <madbind/address.hpp>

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
};

/// It may call the model, but must not throw.
using packet_hook = std::function<void(interception&)>;

}  // namespace madbind::sim
