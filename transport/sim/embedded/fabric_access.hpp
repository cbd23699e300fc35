#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <madbind/sim_report.hpp>
#include <madbind/transport.hpp>

#include "transport/base/environment.hpp"
#include "transport/sim/fabric/agent_table.hpp"
#include "transport/sim/fabric/fault.hpp"
#include "transport/sim/fabric/hooks.hpp"
#include "transport/sim/fabric/port_status.hpp"
#include "transport/sim/fabric/readiness.hpp"

namespace madbind::sim {

class model;

struct fabric_report {
  statistics stats;
  std::int32_t capture_failure;  ///< An errno, or 0.

  /// Fails if the capture is incomplete.
  [[nodiscard]] result<statistics> checked() const;
};

/// Reads the part, which opens no file, and adds it.
result<void> add_to(model& fabric, const std::vector<source_file>& part, std::size_t most_nodes);

class node_channel : public channel {
public:
  /// Takes the requests that others of its family claim too: see sim::opening.
  virtual void take_requests() = 0;
  /// Gives descriptor() a number of at least that, if it can.
  virtual void renumber(int /*lowest*/) {}

  std::string device = base::usual_device;  ///< The name that its port's reports give the adapter.

protected:
  [[nodiscard]] port_info named(port_info port) const {
    port.device = device;
    return port;
  }
  static madbind::capabilities capabilities_of(const opening& as) noexcept {
    const bool own = as.private_partition.has_value();
    return {.qp0 = !own, .qp1 = !own, .private_qp = own, .multicast = own};
  }
};

/// A running fabric, in this process or in another. Nodes are named as for inventory::find.
class fabric_access {
public:
  fabric_access() = default;
  fabric_access(const fabric_access&) = delete;
  fabric_access& operator=(const fabric_access&) = delete;
  virtual ~fabric_access() = default;

  /// The node's ports, the usual one first.
  virtual result<std::vector<port_status>> ports_at(std::string_view node) = 0;
  virtual result<std::vector<base::adapter>> adapters_of(std::string_view server) = 0;
  virtual result<std::unique_ptr<node_channel>> open(std::string_view node, std::uint8_t port, const opening& as,
                                                     std::function<void()> wake) = 0;

  virtual result<void> apply(const fault& wanted) = 0;
  virtual result<void> add(const std::vector<source_file>& part, std::size_t most_nodes) = 0;
  virtual result<void> set_hook(std::string_view node, packet_hook hook) = 0;
  virtual result<statistics> stats() = 0;
  virtual result<std::vector<violation>> violations() = 0;
  virtual result<sim::readiness> readiness(std::uint32_t round) = 0;
  virtual result<std::vector<client_info>> clients() = 0;
  virtual result<host_report> hosts() = 0;
  virtual result<inspect::snapshot> snapshot() = 0;

  /// Null for real time.
  [[nodiscard]] virtual std::shared_ptr<time_source> time() const { return nullptr; }
};

/// The ports of those adapters, as a transport.
result<std::shared_ptr<transport>> attach_at(std::shared_ptr<fabric_access> fabric,
                                             std::vector<base::adapter> adapters);

}  // namespace madbind::sim
