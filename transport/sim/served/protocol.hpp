// What a served fabric and its clients say to each other. Both ends are one build of madbind, so layouts are the
// host's; but every field is a plain number, because the server takes nothing on trust.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

#include <madbind/address.hpp>
#include <madbind/port.hpp>
#include <madbind/transport.hpp>

#include "transport/base/time_scale.hpp"
#include "transport/sim/embedded/flat.hpp"
#include "transport/sim/fabric/agent_table.hpp"
#include "transport/sim/fabric/fault.hpp"

namespace madbind::sim::protocol {

/// Raise it with any change to this file, to ring.hpp or to embedded/flat.hpp.
inline constexpr std::uint32_t version = 5;

template <std::size_t Size>
struct text {
  std::array<char, Size> letters{};

  void assign(std::string_view from) noexcept {
    letters = {};
    std::copy_n(from.begin(), std::min(from.size(), Size), letters.begin());
  }
  [[nodiscard]] std::string_view view() const noexcept { return {letters.data(), ::strnlen(letters.data(), Size)}; }
};

struct flat_address {
  std::uint64_t gid_prefix;
  std::uint64_t gid_guid;
  std::uint32_t qp;
  std::uint32_t qkey;
  std::uint32_t flow_label;
  std::uint16_t lid;
  std::uint16_t pkey_index;
  std::uint8_t service_level;
  std::uint8_t path_bits;
  std::uint8_t has_grh;
  std::uint8_t traffic_class;
  std::uint8_t hop_limit;
  std::uint8_t local_gid_index;
};

struct flat_agent {
  std::array<std::uint64_t, 2> methods;
  std::uint32_t oui;
  std::uint8_t mgmt_class;
  std::uint8_t class_version;
};

struct flat_opening {
  std::uint64_t family;
  std::uint16_t partition;
  std::uint8_t is_private;
};

/// Its node is the request's `name`.
struct flat_fault {
  double probability;
  std::int64_t nanoseconds;
  std::uint64_t value;
  sim::capacities capacities;
  std::uint32_t skip;
  std::uint32_t count;
  std::int32_t mgmt_class;  ///< These three are negative for any.
  std::int32_t attribute;
  std::int32_t method;
  std::uint8_t kind;
  std::uint8_t port;
  std::uint8_t other_port;
  std::uint8_t which;
  text<16> rate;
  text<256> other_node;
};

struct flat_client {
  std::array<std::uint64_t, 4> classes;
  std::uint64_t port;
  std::uint64_t sent;
  std::uint64_t received;
  std::uint64_t dropped;
  std::int32_t process;
  std::uint32_t qp;
  std::uint8_t port_number;
  std::uint8_t is_sm;
  text<256> node;
};

enum class verb : std::uint32_t {
  locate = 1,  ///< `name` and `number` give the node's port of that rank, or the plan of an embedded fabric.
  open,        ///< `node`, `number` and `as` give the rings.
  register_agent,
  unregister_agent,
  set_sm,
  find_node,  ///< Only checks `name` and gives the clock, and does not count as attaching.
  take_requests,
  attach_group,
  detach_group,
  apply_fault,
  report,
  describe_client,  ///< The one of rank `number`.
  snapshot,         ///< Gives memory that holds it as a saved fabric, of `number` bytes.
  add,              ///< Comes with memory that holds a flat topology of `number` bytes. `node` is the limit of nodes.
  describe_violation,  ///< The one of rank `number`, whose first instance is the explanation.
  readiness,           ///< The obstacle is the explanation, and `number` tells of leftovers.
  detail,              ///< As locate, with the port's details.
};

/// On the socket, a message of one byte is a doorbell, and any other is one of these two.
struct request {
  std::uint32_t version = protocol::version;
  protocol::verb verb{};
  std::uint32_t node = 0;
  std::uint32_t number = 0;  ///< A rank, port, agent, multicast LID or flag.
  flat_agent agent{};
  flat_opening as{};
  gid group{};
  flat_fault fault{};
  text<256> name{};
};

struct reply {
  std::uint32_t version = protocol::version;
  std::int32_t error = 0;  ///< An errc. These three fields never move, so that any version can report a mismatch.
  text<1024> explanation{};
  std::uint32_t node = 0;
  std::uint32_t number = 0;  ///< The length of a list, or the agent.
  flat_port port{};
  flat_details details{};
  flat_client client{};
  flat_report report{};
  std::uint64_t violation_count = 0;
  std::uint8_t violation_kind = 0;
  base::time_scale clock{};
};

/// For a fabric that runs inside its one client. Shared memory, so that the report survives however that ends.
struct embedding {
  flat_report report;
  std::uint64_t seed;
  double loss;
  bool starts_up;
  bool checks_loops;
  text<4096> spec;
  text<4096> capture;
};

using sim::flatten;
using sim::restore;

flat_address flatten(const address& from) noexcept;
flat_agent flatten(const agent_spec& from);
flat_opening flatten(const opening& from) noexcept;
flat_client flatten(const client_info& from) noexcept;
request flatten(const fault& from) noexcept;

address restore(const flat_address& from) noexcept;
agent_spec restore(const flat_agent& from);
opening restore(const flat_opening& from) noexcept;
client_info restore(const flat_client& from);
/// Its text points into `from`.
fault restore(const request& from) noexcept;

}  // namespace madbind::sim::protocol
