// What a kernel keeps for each port, and the fabric does here because processes share ports.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <span>
#include <vector>

#include <madbind/address.hpp>
#include <madbind/error.hpp>
#include <madbind/transport.hpp>

#include "transport/sim/fabric/hardware.hpp"

namespace madbind::sim {

/// One opening of a port. Its functions only take note: they must not call the fabric.
class client {
public:
  /// False if there is no room for it.
  virtual bool deliver(agent_id agent, const address& source, const wire::mad& mad) = 0;
  virtual void port_changed(bool reregister) = 0;

protected:
  ~client() = default;
};

class agent_table {
public:
  struct agent {
    agent_id id;  ///< Also the upper half of its TIDs.
    client* owner;
    port* end;
    agent_spec spec;
  };

  void attach(client& joining, port& end);
  /// Its agents go too. Returns whether it held the IsSM bit.
  bool detach(client& leaving, const port& end);
  [[nodiscard]] std::span<client* const> clients_at(const port& end) const;

  result<agent_id> add(client& owner, port& end, const agent_spec& spec);
  void remove(const client& owner, agent_id id);
  [[nodiscard]] const agent* find(agent_id id) const noexcept;

  /// The agent that a MAD arriving at `end` is for: a response by its TID, a request by who claims it.
  [[nodiscard]] const agent* recipient(const port& end, const wire::mad& mad) const noexcept;

  /// Returns whether the port's IsSM bit must change.
  result<bool> set_sm(client& asking, const port& end, bool is_sm);

private:
  struct tenants {
    std::vector<client*> clients;
    std::vector<agent_id> responders;
    client* sm = nullptr;
  };

  boost::unordered_flat_map<const port*, tenants> ports_;
  boost::unordered_flat_map<agent_id, agent> agents_;
  boost::unordered_flat_map<const client*, std::vector<agent_id>> by_owner_;
  /// Never reused, so that a reply to a client that has gone cannot reach its successor.
  std::uint32_t last_id_ = 0;
};

}  // namespace madbind::sim
