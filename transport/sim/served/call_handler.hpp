#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "transport/sim/fabric/model.hpp"
#include "transport/sim/served/protocol.hpp"
#include "transport/sim/served/session.hpp"

namespace madbind::sim {

/// Answers the calls of a served fabric's clients.
class call_handler {
public:
  call_handler(model& fabric, base::time_scale clock, std::function<fabric_report()> report)
      : fabric_{fabric}, clock_{clock}, report_{std::move(report)} {}

  /// From now on the fabric is not served: the first process to come gets this plan, and no other gets anything.
  void hand_out(base::unique_fd plan) noexcept { plan_ = std::move(plan); }

  /// Returns the encoded reply. `attached` goes with it.
  result<std::string> serve(session& from, const protocol::call& question, base::unique_fd& attached);

private:
  struct answers;

  model& fabric_;
  base::time_scale clock_;
  std::function<fabric_report()> report_;
  base::unique_fd plan_;
  std::optional<pid_t> embedder_;
};

}  // namespace madbind::sim
