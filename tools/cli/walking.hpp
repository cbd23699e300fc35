// What the subcommands that walk a fabric have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <madbind/inspect/snapshot.hpp>

#include "tools/cli/common_options.hpp"
#include "tools/cli/output.hpp"

namespace madbind::tools {

struct walk_arguments {
  port_arguments port{.vendor = {.needs = {.qp0 = true}}, .requests = {}};
  std::optional<std::size_t> window;
  std::optional<std::uint64_t> m_key;
  std::string m_key_file;
  std::uint64_t sm_key = 0;
  std::string sm_key_file;
  std::string names;  ///< The path of a node name map.
  std::string saved;  ///< The path of a file to look at, in place of the fabric.
  std::vector<std::string> tables;
};

void add_walk_options(command& to, walk_arguments& into);
void add_saved(command& to, walk_arguments& into);
/// For a walk that asks the SA who is in the multicast groups.
void add_sa_key(command& to, walk_arguments& into);

/// A walk shows its progress, and the nodes get their mapped names.
inspect::snapshot walk_fabric(const vendor& ports, const walk_arguments& given, inspect::depth how_deep,
                              const std::set<inspect::aspect>& skipped = {});
inspect::snapshot walk_or_load(const walk_arguments& given, inspect::depth how_deep,
                               const std::set<inspect::aspect>& skipped = {});

/// What a walk can skip if it is for unicast routes and partitions alone.
std::set<inspect::aspect> all_but_unicast();
/// A line on stderr, if there are any.
void say_not_checked(std::span<const inspect::aspect> sides);
std::vector<std::string> names_of(std::span<const inspect::aspect> sides);

/// A line on stderr for each. Returns whether there are none.
bool say_gaps(const inspect::snapshot& fabric);

/// Nothing for one that was invented for a file.
cell guid_cell(const inspect::snapshot::node& node);
/// A node's GUID and description, and the port's number.
std::vector<cell> port_cells(const inspect::snapshot& fabric, inspect::port_ref port);

}  // namespace madbind::tools
