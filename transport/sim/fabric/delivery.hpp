#pragma once

#include <optional>

#include "transport/sim/fabric/context.hpp"

namespace madbind::sim {

class transit;

/// What becomes of a packet at the node that it was for: an agent answers it, a client gets it, or it is dropped.
class delivery {
public:
  delivery(context& shared, transit& carrier) noexcept : shared_{shared}, transit_{carrier} {}

  void arrive(port& entry, packet& traveller, bool is_past_hook = false);
  /// For a packet that is past the adapter's buffer of replies.
  void accept(port& entry, packet& traveller);
  /// For a request that has had its time in the agent's queue.
  void serve(port& entry, packet& traveller);
  /// For a raw host. A reply takes the place of the request.
  agent_verdict ask_agent(port& end, lid source, wire::mad& mad);

private:
  [[gnu::noinline]] bool passes_hook(port& entry, packet& traveller);
  void serve_in_turn(port& entry, packet& traveller);
  void arrive_at_qp0(port& entry, packet& traveller);
  /// Nothing if no answer is due.
  [[gnu::noinline]] std::optional<mad_status> serve_in_firmware(port& entry, wire::mad& mad);
  /// Nothing if no answer is due.
  std::optional<mad_status> serve_in_agent(port& entry, packet& traveller);
  [[gnu::noinline]] void arrive_at_host(port& end, packet& traveller);
  [[gnu::noinline]] void arrive_at_group(port& end, packet& traveller);
  [[gnu::noinline]] void cross_router(port& entry, packet& traveller);
  std::optional<address> admit(port& end, packet& traveller, std::optional<pkey> qp_partition);
  bool hand_over(const port& end, queue_pair qp, const address& source, const wire::mad& mad);
  void answer(port& end, packet& request, mad_status status);

  context& shared_;
  transit& transit_;
};

}  // namespace madbind::sim
