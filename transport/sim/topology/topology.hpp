// What a simulated fabric is built from.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <madbind/error.hpp>
#include <madbind/inspect/snapshot.hpp>
#include <madbind/limits.hpp>
#include <madbind/types.hpp>
#include <madbind/wire/smp.hpp>

#include "transport/ib/link_rate.hpp"
#include "transport/ib/routes.hpp"
#include "transport/sim/topology/capacities.hpp"

namespace madbind::sim {

using ib::last_unicast_lid;
using ib::parse_rate;
using ib::width_bits;
using inspect::no_node;
using inspect::node_index;
using inspect::port_ref;

inline constexpr unsigned most_ports = 255;

/// A part is to join a fabric, so it may have cables to nodes that it does not define, or list one at one end only.
enum class extent : std::uint8_t { whole, part };

struct port_notes {
  link_rate ability{};         ///< What the hardware gets, which may be a guess, or more than the link ran at.
  bool rate_is_guess = false;  ///< The file gave none.
  bool guid_is_guess = false;
  bool has_slow_cable = false;  ///< It runs far slower than its like, so it could do more than the file says.
  std::uint8_t data_lanes = 0;  ///< If it differs from its node in that.
};

/// What the simulator needs to know of a node, and a snapshot does not say.
struct node_notes {
  std::string name{};
  std::vector<port_notes> ports{};
  sim::capacities capacities = usual_capacities;
  bool is_only_named = false;  ///< In a part: the end of a cable, of which nothing but the name is known.
};

/// A snapshot with its side table. The fabric starts in the state that the snapshot has.
struct topology : inspect::snapshot {
  std::vector<node_notes> notes;   ///< By node.
  bool types_are_guessed = false;  ///< A table of cables does not say which nodes are switches.

  [[nodiscard]] port_notes& notes_at(port_ref place) { return notes[place.node].ports[place.number]; }
};

/// One file of a topology. A generator has a name alone.
struct source_file {
  std::string name;
  std::string text;
};

/// `spec` is a generator such as "fat-tree:648", the path of a file, or several lines of such a file. `sources`, if
/// given, gets all that was read, in order.
result<topology> load_topology(std::string_view spec, const limits& bounds, extent as = extent::whole,
                               std::vector<source_file>* sources = nullptr);
/// The same with forwarding tables from those files and folders.
result<topology> load_fabric(std::string_view spec, const std::vector<std::string>& tables, const limits& bounds);
/// The same from those sources, with no file opened.
result<topology> reload_topology(std::span<const source_file> sources, const limits& bounds, extent as);
bool is_topology_text(std::string_view spec);

/// The hardware that a saved fabric needs.
topology topology_of(inspect::snapshot saved);
/// Gives each link the ability that its ports state or, in a dump that does not tell, that its like have.
void fit_abilities(topology& layout);
/// The reader's, and those about what the simulator cannot copy.
std::vector<std::string> warnings_for(const topology& layout);

/// Where programs are unless they choose: at the vantage point, else at the first host with a cable.
node_index default_node_of(const inspect::snapshot& fabric);

/// As ibnetdiscover names a node.
std::string name_by_guid(node_type type, guid id);
/// The GUID in a name such as "S-0002c90300000010".
std::optional<guid> guid_in_name(std::string_view name) noexcept;

}  // namespace madbind::sim
