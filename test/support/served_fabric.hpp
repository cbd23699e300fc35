#pragma once

#include <unistd.h>

#include <memory>
#include <string>

#include "transport/sim/served/server.hpp"

namespace madbind::test {

/// A fabric served from a thread of the test's own process.
struct served_fabric {
  served_fabric() { start(); }

  void start() {
    server = sim::server::start(sim::load_topology("fat-tree:4", {}).value(),
                                {.name = name, .most_clients = limits{}.fabric_clients})
                 .value();
  }

  static inline unsigned made = 0;
  std::string name = "test-" + std::to_string(::getpid()) + "-" + std::to_string(++made);
  std::unique_ptr<sim::server> server;
};

}  // namespace madbind::test
