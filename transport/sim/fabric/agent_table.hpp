// What a kernel keeps for each port, and the fabric does here because processes share ports.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <madbind/address.hpp>
#include <madbind/error.hpp>
#include <madbind/sim_report.hpp>
#include <madbind/transport.hpp>

#include "transport/sim/fabric/hardware.hpp"

namespace madbind::sim {

/// How a client wants its port.
struct opening {
  /// A queue pair of its own in this partition, rather than a share of QP0 and QP1.
  std::optional<pkey> private_partition{};
  /// Clients of one family other than 0 may claim the same methods. They stand for a descriptor that has been forked.
  std::uint64_t family = 0;
};

/// Which of a client's latest requests had a GRH. Linux takes a reply only if it is like its request in that.
class grh_requests {
public:
  void note(const packet& request);
  [[nodiscard]] bool admits(const wire::mad& reply, bool has_grh) const;

private:
  using key = std::pair<std::uint64_t, std::uint8_t>;  ///< TID and class.

  boost::unordered_flat_set<key> recent_;
  boost::unordered_flat_set<key> older_;
};

/// One opening of a port. Its functions only take note: they must not call the fabric.
class client {
public:
  /// False if there is no room for it.
  virtual bool deliver(agent_id agent, const address& source, const wire::mad& mad) = 0;
  virtual void port_changed(bool reregister) = 0;
  /// Only a client in the fabric's own process tells.
  [[nodiscard]] virtual bool has_unread_packets() const noexcept { return false; }

  /// The fabric's record of the client.
  struct tenancy {
    port* end = nullptr;
    queue_pair qp{1};
    opening as{};
    std::int32_t process = 0;
    std::vector<agent_id> agents{};
    std::vector<std::pair<gid, lid>> groups{};
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
    std::uint64_t dropped = 0;
    grh_requests with_grh{};
    bool leaves_on_purpose = false;
    bool is_living_host = false;  ///< It stands for the host's kernel, and is no program.
  } seat;

protected:
  ~client() = default;
};

class agent_table {
public:
  struct agent {
    agent_id id;  ///< Also the upper half of its TIDs.
    client* owner;
    agent_spec spec;
  };

  result<void> attach(client& joining, port& end, const opening& as, std::int32_t process);
  void attach_host(client& joining, port& end);
  /// Its agents go too. Returns whether it held the IsSM bit.
  bool detach(client& leaving);
  [[nodiscard]] std::span<client* const> clients_at(const port& end) const;
  /// In the order in which they came.
  [[nodiscard]] std::vector<client_info> describe_clients() const;

  result<agent_id> add(client& owner, const agent_spec& spec);
  void remove(client& owner, agent_id id);
  [[nodiscard]] const agent* find(agent_id id) const noexcept;
  /// Its agents get the requests that others of its family claim too.
  void prefer(const client& owner);

  /// The agent that a MAD arriving at that queue pair is for: a response by its TID, a request by who claims it.
  [[nodiscard]] const agent* recipient(const port& end, queue_pair qp, const wire::mad& mad) const noexcept;

  /// Returns whether the port's IsSM bit must change.
  result<bool> set_sm(client& asking, bool is_sm);

  static result<void> attach_group(client& member, const gid& group, lid group_lid);
  static void detach_group(client& member, const gid& group, lid group_lid);

private:
  struct tenants {
    std::vector<client*> clients;
    std::vector<agent_id> responders;
    client* sm = nullptr;
  };

  boost::unordered_flat_map<const port*, tenants> ports_;
  boost::unordered_flat_map<agent_id, agent> agents_;
  mutable const agent* last_found_ = nullptr;  ///< A request and its answer need the same one.
  std::vector<client*> clients_;
  /// Never reused, so that a reply to a client that has gone cannot reach its successor.
  std::uint32_t last_id_ = 0;
  std::uint32_t queue_pairs_made_ = 0;
};

}  // namespace madbind::sim
