// What can be learnt from a snapshot. None of these sends a MAD.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <madbind/inspect/snapshot.hpp>

namespace madbind::inspect {

struct route {
  /// One switch. `out_port` is 255 if it has no route.
  struct hop {
    node_index node = no_node;
    std::uint8_t in_port = 0;
    std::uint8_t out_port = 0;
    bool may_adapt = false;  ///< It may have adaptive routing, and then `out_port` is one exit of several.
  };

  std::vector<hop> hops{};
  port_ref end{};               ///< The destination, or else the port at which the route fails.
  std::string problem{};        ///< Where and why it fails. Empty if it arrives.
  port_ref start{};             ///< Of an end port with several cables, the first whose route fails.
  bool is_partitioned = false;  ///< It arrives, but its two ends share no partition of which one is a full member.
};

/// The way of a packet from an end port to a unicast LID, by the forwarding tables alone.
[[nodiscard]] MADBIND_API route trace(const snapshot& fabric, port_ref from, lid to);

/// Whether a request gets to an end port, and its reply comes back.
struct contact {
  port_ref to{};
  pkey partition = default_pkey;  ///< An entry of the sender's table that every port on both ways admits.
  std::string problem{};          ///< Why there is no contact. What the snapshot does not show is taken to be sound.
};

/// One for each end port, in the order of the nodes.
[[nodiscard]] MADBIND_API std::vector<contact> contacts_of(const snapshot& fabric, port_ref from);

enum class finding_kind : std::uint8_t {
  unreachable,
  routing_loop,
  credit_loop,
  duplicate_lid,
  duplicate_guid,
  inactive_link,
  slow_link,
  unread,         ///< Something could not be looked at.
  misconfigured,  ///< A port's MTU, lanes, P_Keys or SM address stop traffic.
  no_master,
  several_masters,
  no_sa,
};

/// The enumerator's name. Empty for a value that is none.
[[nodiscard]] MADBIND_API std::string_view to_string(finding_kind kind) noexcept;
[[nodiscard]] MADBIND_API std::optional<finding_kind> parse_finding_kind(std::string_view name) noexcept;

/// One cause, however many routes it breaks.
struct finding {
  finding_kind kind{};
  std::string text{};
  std::vector<port_ref> ports{};      ///< In a loop, each exit in its order.
  std::vector<std::uint8_t> lanes{};  ///< In a credit loop, the virtual lane at each of those.
  std::vector<lid> lids{};            ///< The destinations or groups that it concerns.
  std::uint64_t routes = 0;           ///< How many pairs of a source port and a destination LID it breaks.
  std::uint64_t host_pairs = 0;       ///< How many ordered pairs of hosts it cuts off.
  bool is_ignored = false;            ///< Its kind is one that the site accepts.
};

struct audit_options {
  std::set<finding_kind> ignored{};
};

/// Checks each link, the SM, the route from each end port to each LID, partitions, the multicast trees, and whether
/// the traffic between hosts can deadlock. No finding means that all is sound but what not_checked() lists.
[[nodiscard]] MADBIND_API std::vector<finding> audit(const snapshot& fabric, const audit_options& options = {});
[[nodiscard]] MADBIND_API std::vector<aspect> not_checked(const snapshot& fabric);

struct cable {
  port_ref one{};
  port_ref other{};
  std::optional<link_rate> rate{};  ///< The slower, if the ends disagree.
};

/// Each once, from its end that comes first.
[[nodiscard]] MADBIND_API std::vector<cable> cables_of(const snapshot& fabric);

struct slow_link {
  port_ref one{};
  port_ref other{};
  link_rate rate{};
  link_rate due_rate{};  ///< The best that both ends have enabled or, if that is not known, what its like run at.
};

/// Those that audit() finds.
[[nodiscard]] MADBIND_API std::vector<slow_link> slow_links_of(const snapshot& fabric);

struct difference {
  enum class change : std::uint8_t {
    missing,
    moved,
    degraded,  ///< Slower than expected or, where no rate is expected, than both ends can run.
    inactive,  ///< Not Active, though it was expected to be, or other links are.
    added,
    replaced,      ///< A node with another GUID is in its place, and no name tells that it is the same host.
    unidentified,  ///< The node in its place has a factory name, and no GUID is expected.
  };

  change kind{};
  std::optional<cable> expected{};
  std::optional<cable> found{};
};

[[nodiscard]] MADBIND_API std::string_view to_string(difference::change kind) noexcept;

/// How the cables differ. A node is known by its GUID or a port's, or else by a name that only one node has.
/// An expected cable that leads into a gap of `found` is missing, and one that is not expected there goes unseen.
[[nodiscard]] MADBIND_API std::vector<difference> compare(const snapshot& expected, const snapshot& found);
/// By node of `expected`, the node of `found` that compare() takes it for, or no_node.
[[nodiscard]] MADBIND_API std::vector<node_index> counterparts_of(const snapshot& expected, const snapshot& found);

}  // namespace madbind::inspect
