// A fabric's nodes and cables.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <madbind/error.hpp>
#include <madbind/inspect/snapshot.hpp>
#include <madbind/limits.hpp>
#include <madbind/types.hpp>
#include <madbind/wire/smp.hpp>

#include "transport/base/link_rate.hpp"
#include "transport/sim/topology/capacities.hpp"

namespace madbind::sim {

using base::active_rate_in;
using base::name_of;
using base::parse_rate;
using base::width_bits;
using inspect::no_node;
using inspect::node_index;
using inspect::port_ref;

inline constexpr unsigned most_ports = 255;

/// A part is to join a fabric, so it may have cables to nodes that it does not define, or list one at one end only.
enum class extent : std::uint8_t { whole, part };

struct topology {
  struct port {
    madbind::guid guid{};  ///< Zero on a switch's external ports.
    port_ref peer{};
    madbind::lid lid{};  ///< As saved; it may be zero, invalid or another port's too.
    std::uint8_t lmc = 0;
    link_rate rate{};
    bool rate_is_guess : 1 = false;  ///< The file gave none.
    bool guid_is_guess : 1 = false;
    /// The rate is the port's own ability, whatever it is cabled to. So it is once a cable has been changed.
    bool has_own_rate : 1 = false;
    std::uint8_t data_lanes = 0;  ///< If it differs from its node in that.

    [[nodiscard]] bool linked() const noexcept { return peer.node != no_node; }
  };

  struct node {
    node_type type = node_type::channel_adapter;
    bool enhanced_port0 = false;
    std::uint16_t device_id = 0;
    std::uint32_t vendor_id = 0;
    madbind::guid guid{};
    madbind::guid system_guid{};
    std::string name{};
    std::string description{};
    std::vector<port> ports{};  ///< By number. Only a switch uses element 0.
    sim::capacities capacities = usual_capacities;
    bool guid_is_guess = false;
    bool is_only_named = false;  ///< In a part: the end of a cable, of which nothing but the name is known.

    [[nodiscard]] bool is_switch() const noexcept { return type == node_type::switch_node; }
    [[nodiscard]] unsigned port_count() const noexcept { return static_cast<unsigned>(ports.size() - 1); }
    /// The port whose GUID and LID stand for that one.
    [[nodiscard]] const port& end_port(std::uint8_t number) const { return ports[is_switch() ? 0 : number]; }
  };

  [[nodiscard]] const port& at(port_ref place) const { return nodes[place.node].ports[place.number]; }

  /// The node with that name, GUID or description, and the port to prefer there: the one whose GUID it was, else
  /// the first that is linked. Empty text is the vantage point, else the first channel adapter with a cable.
  [[nodiscard]] result<port_ref> find(std::string_view text) const;

  std::vector<node> nodes;
  port_ref vantage{};
  node_index default_node = no_node;  ///< Settled at loading, so that new cables do not move the programs there.
  /// What was skipped or settled while reading, each with its file and line.
  std::vector<std::string> warnings;
  /// The state to start in, if the file was a saved fabric. It has the same nodes, in the same order.
  std::shared_ptr<const inspect::snapshot> saved;
};

/// `spec` is a generator such as "fat-tree:648", the path of a file, or several lines of such a file.
result<topology> load_topology(std::string_view spec, const limits& bounds, extent as = extent::whole);
bool is_topology_text(std::string_view spec);

/// The GUID in a name such as "S-0002c90300000010".
std::optional<guid> guid_in_name(std::string_view name) noexcept;

}  // namespace madbind::sim
