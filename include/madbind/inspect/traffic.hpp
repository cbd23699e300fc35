// What a snapshot means for the traffic between hosts: where it goes, who can talk, and what a change does to both.
// A host is an end port of an adapter or a router, but not of an aggregation node. Nothing here sends a MAD.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <madbind/inspect/snapshot.hpp>

namespace madbind::inspect {

/// Nodes by the names that operators use. An adapter described as "SERVER DEVICE" belongs to that server.
/// The snapshot must outlive it.
class MADBIND_API name_index {
public:
  explicit name_index(const snapshot& fabric);

  /// `list` has servers, descriptions, GUIDs and ranges such as gpu[01-16], between commas or on lines.
  [[nodiscard]] result<std::vector<port_ref>> hosts_in(std::string_view list) const;
  /// End ports as such a list, which counts those that do not fit in about `width` letters. It is safe for a terminal.
  [[nodiscard]] std::string list_of(std::span<const port_ref> ports, std::size_t width = 48) const;
  /// The description, and the GUID too if another node has the same. It is safe for a terminal.
  [[nodiscard]] std::string name_of(node_index node) const;

private:
  const snapshot& fabric_;
  std::unordered_map<std::string, std::vector<port_ref>> hosts_;
  std::unordered_map<std::string_view, std::size_t> namesakes_;
};

/// One direction of an active link.
struct link_load {
  port_ref exit{};
  bool joins_switches = false;
  std::uint64_t pairs = 0;   ///< The ordered pairs of hosts that use it.
  std::uint64_t routes = 0;  ///< The same, but a pair has a route for each LID of its destination, and each plane.
  /// The routes that it would have if each were spread over its shortest paths, in proportion to their rates.
  double even_share = 0;
};

struct route_loads {
  /// A leaf that has fewer links to other switches than most leaves of its model.
  struct thin_leaf {
    node_index node = no_node;
    unsigned uplinks = 0;
    unsigned usual_uplinks = 0;
  };

  /// An adapter on a leaf to which the other servers have cabled another of theirs.
  struct stray_adapter {
    port_ref port{};
    std::string rail{};  ///< What the others are called, such as mlx5_3.
  };

  std::uint64_t hosts = 0;
  /// Those between switches come first, from the one with most routes for its rate. Empty if there are no tables.
  std::vector<link_load> links{};
  std::uint64_t busiest_link_pairs = 0;  ///< The most on a link between switches.
  std::uint64_t idle_links = 0;          ///< The directions between switches that have no pair.
  std::uint64_t pairs_without_route = 0;
  std::uint64_t failed_routes = 0;  ///< Those of the other pairs, to some of their LIDs or by some of their planes.
  std::map<unsigned, std::uint64_t> routes_by_hops{};  ///< Two hosts of one leaf are two hops apart.
  std::vector<thin_leaf> thin_leaves{};
  std::vector<stray_adapter> stray_adapters{};
};

/// How the static routes between those hosts load the links, whatever their partitions. An empty `hosts` means all.
[[nodiscard]] MADBIND_API route_loads loads_of(const snapshot& fabric, std::span<const port_ref> hosts = {});

/// Two ports can talk if they are members of one partition, and at least one of them is a full member.
struct partitioning {
  struct partition {
    pkey key{};          ///< Without the bit of a full member.
    std::string name{};  ///< From a partition file.
    std::vector<port_ref> full{};
    std::vector<port_ref> limited{};
    std::vector<port_ref> kept_out{};  ///< They have the P_Key, but their switch's port does not let it through.
  };

  /// The hosts that have the same P_Keys.
  struct group {
    std::vector<pkey> keys{};
    std::vector<port_ref> hosts{};
    std::vector<std::uint32_t>
        talks_to{};  ///< Indexes of groups. Its own is there if its hosts can talk to each other.
  };

  /// Ports whose place in a partition is not what the file says.
  struct mismatch {
    pkey key{};
    std::vector<port_ref> ports{};
    bool is_leak = false;      ///< They have more than they should. Otherwise they have less.
    bool is_harmless = false;  ///< It changes nothing in who can talk, or a switch's table has no room.
    std::string text{};
  };

  std::vector<partition> partitions{};  ///< By P_Key.
  std::vector<group> groups{};
  std::vector<port_ref> unread{};  ///< The hosts whose P_Key tables are not known.
  std::vector<mismatch> mismatches{};
  std::vector<guid> absent{};           ///< The GUIDs in the file that no port has. OpenSM passes over them.
  std::vector<std::string> warnings{};  ///< What OpenSM takes from the file, but hardly as it was meant.
};

/// `expected` is the path of OpenSM's partitions.conf, or empty. It is an error if OpenSM would reject that file, or if
/// the snapshot has no P_Key tables.
[[nodiscard]] MADBIND_API result<partitioning> partitions_of(const snapshot& fabric, const std::string& expected = {});

/// A pair is an ordered pair of hosts that are in both snapshots.
struct comparison {
  struct change {
    /// From the worst.
    enum class subject : std::uint8_t {
      contact_gained,
      contact_lost,
      new_finding,
      hosts_gone,
      load_worse,
      switches_gone,
      cables,
      nodes_added,
      partitions,
      lids,
      routes,
      load_better,
      finding_gone,
    };

    subject kind{};
    std::string text{};
    std::uint64_t count = 0;  ///< Of the pairs, nodes, cables or findings that the text is about.

    [[nodiscard]] bool fails() const noexcept { return kind <= subject::new_finding; }
  };

  std::vector<change> changes{};   ///< The worst first.
  std::uint64_t hosts = 0;         ///< In both.
  std::uint64_t gained_pairs = 0;  ///< They can talk, and could not.
  std::uint64_t lost_pairs = 0;
  std::uint64_t moved_pairs = 0;  ///< They have a route in both, but not the same.
  route_loads before{};           ///< Without the hosts that are gone.
  route_loads after{};
  std::vector<std::string> unchanged{};  ///< What has been compared and is the same, in words.
  std::vector<aspect> not_checked{};     ///< In one or both.
};

/// The enumerator's name.
[[nodiscard]] MADBIND_API std::string_view to_string(comparison::change::subject kind) noexcept;

/// Nodes are matched as compare() does it. It is an error if the two have none in common.
[[nodiscard]] MADBIND_API result<comparison> changes_between(const snapshot& before, const snapshot& after);

}  // namespace madbind::inspect
