// What a served fabric and its clients say to each other: a struct for each call, with the type of its reply.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <madbind/port.hpp>
#include <madbind/transport.hpp>

#include "transport/base/text.hpp"
#include "transport/base/time_scale.hpp"
#include "transport/sim/embedded/fabric_access.hpp"

namespace madbind::sim::protocol {

/// Raise it with any change to a call, to a type in one, or to ring.hpp.
inline constexpr std::uint32_t version = 9;

/// Only checks the name, and does not count as attaching.
struct find_node {
  using reply = base::time_scale;
  std::string_view node;
};
/// If the fabric is to be embedded, the reply comes with the memory of an `embedding`.
struct reach {
  using reply = void;
};
struct list_ports {
  using reply = std::vector<port_status>;
  std::string_view node;
};
struct list_adapters {
  using reply = std::vector<base::adapter>;
  std::string_view server;
};
struct apply {
  using reply = void;
  fault wanted;
};
/// The server opens no file for a client.
struct add {
  using reply = void;
  std::vector<source_file> part;
  std::uint64_t most_nodes;
};
struct report {
  using reply = fabric_report;
};
struct list_clients {
  using reply = std::vector<client_info>;
};
struct list_violations {
  using reply = std::vector<violation>;
};
struct report_hosts {
  using reply = host_report;
};
struct assess {
  using reply = readiness;
  std::uint32_t round;
};
/// As a saved fabric.
struct take_snapshot {
  using reply = std::string;
};
/// The reply comes with the memory of a `ring_pair`. It is needed before any call about agents, groups or IsSM.
struct open {
  using reply = port_info;
  std::string_view node;
  std::uint8_t port;
  opening as{};
};
struct register_agent {
  using reply = agent_id;
  agent_spec spec;
};
struct unregister_agent {
  using reply = void;
  agent_id agent;
};
struct set_sm {
  using reply = void;
  bool is_sm;
};
struct take_requests {
  using reply = void;
};
struct attach_group {
  using reply = void;
  gid group;
  lid group_lid;
};
struct detach_group {
  using reply = void;
  gid group;
  lid group_lid;
};

using call = std::variant<find_node, reach, list_ports, apply, add, report, list_clients, list_violations, assess,
                          take_snapshot, open, register_agent, unregister_agent, set_sm, take_requests, attach_group,
                          detach_group, list_adapters, report_hosts>;

/// For a fabric that runs inside its one client. Shared memory, so that the report survives however that ends.
struct embedding {
  fabric_report report;
  std::uint64_t seed;
  double loss;
  bool starts_up;
  bool checks_loops;
  base::fixed_text<4096> spec;
  base::fixed_text<65536> tables;  ///< A path on each line.
  base::fixed_text<4096> capture;
};

}  // namespace madbind::sim::protocol
