// The values that a simulated fabric takes, and what it can tell about itself.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <madbind/detail/config.hpp>
#include <madbind/types.hpp>

namespace madbind::sim {

/// Which packets a fault applies to. The default is all of them, each once for its whole path.
struct scope {
  /// With a node and a port, the link at that port: each time that a packet crosses it, in either direction. With a
  /// node alone, the packets that it sends, and those that are for it.
  std::string_view node{};
  std::uint8_t port = 0;
  /// Either class of SMP stands for both.
  std::optional<madbind::mgmt_class> mgmt_class{};
  std::optional<madbind::attribute> attribute{};
  std::optional<madbind::method> method{};
  std::uint32_t skip = 0;   ///< The fault begins after this many packets that match,
  std::uint32_t count = 0;  ///< and ends when it has hit this many, unless that is 0.

  friend bool operator==(const scope&, const scope&) = default;
};

/// Which requests a service time is for. What is left unset fits any.
struct request_kind {
  /// Either class of SMP, or PerfMgt. With an `attribute` and no class, it is SMPs.
  std::optional<madbind::mgmt_class> mgmt_class{};
  std::optional<madbind::method> method{};
  std::optional<madbind::attribute> attribute{};

  friend bool operator==(const request_kind&, const request_kind&) = default;
};

enum class drop_cause : std::uint8_t {
  loss,        ///< A fault that was asked for, as are `corruption` and `silent_node`.
  corruption,  ///< A CRC caught it.
  silent_node,
  link_down,
  port_not_active,
  no_route,
  routing_loop,
  wrong_destination,  ///< The tables led it to a port that does not have its LID or GID.
  bad_directed_route,
  wrong_partition,
  wrong_qkey,
  wrong_mkey,
  malformed,
  unclaimed,       ///< No queue pair, agent or member of the group was there to take it.
  client_overrun,  ///< Its client had stopped reading.
  congestion,      ///< Too many delayed packets were on their way.
  smp_overrun,     ///< A device's queue of SMPs, or an adapter's buffer of replies, was full.
  no_lane,         ///< An SL-to-VL table put it on a virtual lane that is not in operation.
  wrong_grh,       ///< Of a reply and its request, only one had a GRH.
  hook,
};

/// The enumerator's name. Empty for a value that is none.
[[nodiscard]] MADBIND_API std::string_view to_string(drop_cause cause) noexcept;

struct statistics {
  std::uint64_t packets = 0;  ///< Sent, by clients and by the nodes' own agents.
  std::uint64_t smps = 0;
  std::array<std::uint64_t, 32> drops{};  ///< By cause.

  [[nodiscard]] std::uint64_t dropped(drop_cause cause) const { return drops.at(raw(cause)); }
};

/// Something that a subnet manager, or any other program, should not do to a fabric.
enum class violation_kind : std::uint8_t {
  illegal_state_change,  ///< Such as from Init to Active. The port refuses it.
  early_activation,      ///< A port is made Active before its neighbor is Armed.
  duplicate_lid,
  table_overflow,       ///< A table is written past its capacity.
  unsupported_setting,  ///< An MTU, a number of lanes, a width, a speed or a LID that the port cannot have.
  unrepressed_trap,
  directed_route_dlid,  ///< An SMP that starts by its directed route is not sent to the permissive LID.
  counter_value,        ///< A Set gives a counter a value. Hardware can only clear it.
  routing_loop,         ///< See fabric::check_loops.
  extended_speed_set,   ///< A Set would change LinkSpeedExtEnabled, and lacks bit 31 of the modifier.
};

/// The enumerator's name. Empty for a value that is none.
[[nodiscard]] MADBIND_API std::string_view to_string(violation_kind kind) noexcept;

struct violation {
  violation_kind kind{};
  std::uint64_t count = 0;
  std::string first{};  ///< Where it first happened, and what.
};

/// What a device can do. Zero leaves a value as it is.
struct capacities {
  std::uint16_t data_lanes = 0;       ///< 1, 2, 4, 8 or 15. At first 8.
  std::uint16_t mtu = 0;              ///< 256, 512, 1024, 2048 or 4096 bytes. At first 4096.
  std::uint16_t pkeys = 0;            ///< At each port, up to 128. At first 64.
  std::uint16_t linear_table = 0;     ///< A switch's entries, up to 49152, which it has at first.
  std::uint16_t multicast_table = 0;  ///< The same, up to 16383.
};

/// One opening of a port.
struct client_info {
  std::int32_t process = 0;
  std::string node{};  ///< Its description.
  guid port{};
  std::uint8_t port_number = 0;
  queue_pair qp{1};
  bool is_sm = false;
  std::vector<mgmt_class> classes{};  ///< Those that it has bound.
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
  std::uint64_t dropped = 0;  ///< For lack of room, because it does not read.
};

/// What the hosts of a fabric do by themselves.
enum class host_stack : std::uint8_t {
  none,
  ipoib,  ///< They *live*: each behaves towards the SA as Linux does with IPoIB.
};

/// How the living hosts are doing. Each cabled port of an adapter counts as a host.
struct host_report {
  struct membership {
    guid port{};
    lid group{};

    friend auto operator<=>(const membership&, const membership&) = default;
  };

  struct failed_join {
    guid port{};
    std::string cause{};
  };

  std::uint64_t living = 0;
  std::uint64_t joined = 0;          ///< Those that are in all the groups of each of their partitions that has IPoIB.
  std::uint64_t queries = 0;         ///< Of any kind, joins too. One counts when it ends, however many tries it took.
  std::uint64_t failed_queries = 0;  ///< Those that were refused, or had no answer to any try.
  std::uint64_t paths = 0;           ///< The part of those two that is for jobs.
  std::uint64_t failed_paths = 0;
  std::uint64_t pending_paths = 0;
  /// From when a host last had to join, until all with an Active port had joined. None until that has happened.
  std::optional<duration> last_recovery{};
  std::string last_failure{};               ///< Of any query. Empty if none has failed.
  std::vector<membership> memberships{};    ///< Sorted.
  std::vector<failed_join> failed_joins{};  ///< The hosts that have not joined, and have tried in vain. Sorted by GUID.
};

/// The counters of PerfMgt's PortCounters, in its order.
enum class port_counter : std::uint8_t {
  symbol_errors,
  link_error_recoveries,
  link_downed,
  rcv_errors,
  rcv_remote_physical_errors,
  rcv_switch_relay_errors,
  xmit_discards,
  xmit_constraint_errors,
  rcv_constraint_errors,
  local_link_integrity_errors,
  excessive_buffer_overruns,
  vl15_dropped,
  xmit_data,  ///< In units of four bytes, as is `rcv_data`.
  rcv_data,
  xmit_packets,
  rcv_packets,
  xmit_wait,
};

/// The enumerator's name. Empty for a value that is none.
[[nodiscard]] MADBIND_API std::string_view to_string(port_counter counter) noexcept;

}  // namespace madbind::sim
