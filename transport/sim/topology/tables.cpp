#include "transport/sim/topology/tables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <utility>

#include "transport/base/text_file.hpp"
#include "transport/ib/audit/forwarding.hpp"
#include "transport/sim/topology/read.hpp"

namespace madbind::sim {
namespace {

using inspect::aspect;
using inspect::gap;

// A table has a line for each LID at each switch, so it is far larger than its topology.
constexpr std::size_t tables_per_topology = 8;

[[noreturn]] void refuse_tables(std::string cause) { throw failure{{errc::bad_topology, std::move(cause)}}; }

/// OpenSM leaves it empty when no group has a tree.
bool is_mcfdbs(std::string_view name) noexcept { return name.ends_with(".mcfdbs"); }

bool same_routes(std::span<const std::uint8_t> one, std::span<const std::uint8_t> other) {
  const auto exit = [](std::span<const std::uint8_t> routes, std::size_t to) {
    return to < routes.size() ? routes[to] : wire::no_route;
  };
  for (std::size_t to = 1; to < std::max(one.size(), other.size()); ++to) {
    if (exit(one, to) != exit(other, to)) return false;
  }
  return true;
}

std::vector<std::string> files_with_tables(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code problem;
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator{folder, problem}) {
    if (std::error_code ignored; !entry.is_regular_file(ignored)) continue;
    std::string start(bytes_that_tell_a_format, '\0');
    std::ifstream file{entry.path(), std::ios::binary};
    if (!file) refuse_tables(base::printable(entry.path().native()) + ": it cannot be opened");
    start.resize(static_cast<std::size_t>(file.read(start.data(), std::ssize(start)).gcount()));
    if (has_table_heading(base::plain_text(std::move(start))) || is_mcfdbs(entry.path().native()))
      files.push_back(entry.path());
  }
  if (problem) refuse_tables(fmt::format("{}: {}", base::printable(folder), problem.message()));
  if (files.empty()) refuse_tables(base::printable(folder) + ": no file in this folder has forwarding tables");
  std::ranges::sort(files);
  return files;
}

}  // namespace

table_collector::table_collector(topology& layout) : layout_{layout} {
  if (layout.has(aspect::routes)) refuse_tables("the fabric has forwarding tables of its own, so it takes no others");
  if (!inspect::any_port(layout, [](const topology::port& end) { return is_unicast(end.lid); }))
    refuse_tables(
        "the topology has no LIDs, so forwarding tables mean nothing in it; give one that was saved while the subnet "
        "was up");
  for (node_index index = 0; index < layout.nodes.size(); ++index) {
    for (const topology::port& end : layout.nodes[index].ports) {
      if (is_unicast(end.lid)) highest_lid_ = std::max(highest_lid_, end.lid);
    }
    if (!layout.nodes[index].is_switch()) continue;
    switches_[layout.nodes[index].guid] = index;
    switches_.emplace(layout.nodes[index].ports[0].guid, index);
  }
}

void table_collector::read(std::string text, const std::string& name) {
  text = as_plain_text(std::move(text), name);
  std::size_t tables = 0;
  const std::vector<std::uint32_t> skipped = read_table_dump(text, name, [&](dumped_table&& table) {
    ++tables;
    take(std::move(table));
  });
  if (tables == 0 && is_mcfdbs(name) && skipped.empty()) {
    has_all_groups_ = true;
  } else if (tables == 0) {
    base::reject({name, 1},
                 "no forwarding tables found; expected the output of ibroute or dump_fts, opensm-lfts.dump, or an "
                 ".fdbs or .mcfdbs file");
  } else if (!skipped.empty()) {
    layout_.warnings.push_back(base::located(
        {name, skipped.front()},
        fmt::format("skipped, as it is not part of a table{}",
                    skipped.size() == 1 ? "" : fmt::format("; likewise {} more lines", skipped.size() - 1))));
  }
}

void table_collector::take(dumped_table&& table) {
  const auto owner = switches_.find(table.of);
  if (owner == switches_.end()) return strangers_.push_back(std::move(table.place));
  const topology::node& node = layout_.nodes[owner->second];
  if (table.damage.empty() && table.routes.size() <= raw(highest_lid_)) table.damage = table.damage_if_short;
  if (table.damage.empty() && is_unicast(table.switch_lid) && !node.ports[0].owns(table.switch_lid)) {
    table.damage =
        fmt::format("{}: the switch has LID {} here and {} in the topology, so the files are not of one time",
                    table.place, raw(table.switch_lid), raw(node.ports[0].lid));
  }
  std::erase_if(table.groups, [](const auto& group) { return group.second.empty(); });
  for (auto& [group, exits] : table.groups) {
    std::ranges::sort(exits);
    exits.erase(std::ranges::unique(exits).begin(), exits.end());
    if (exits.back() > node.port_count())
      table.damage = fmt::format("{}: the switch has no port {}", table.place, exits.back());
  }
  has_all_groups_ = has_all_groups_ || table.is_from_whole_fabric;
  auto& kind = table.is_multicast ? multicast_ : unicast_;
  const auto earlier = kind.find(owner->second);
  if (earlier == kind.end() || !earlier->second.damage.empty()) {
    kind.insert_or_assign(owner->second, std::move(table));
  } else if (table.damage.empty() &&
             (!same_routes(earlier->second.routes, table.routes) || earlier->second.groups != table.groups)) {
    refuse_tables(fmt::format("{}: this table of {} differs from that at {}; give the files of one time", table.place,
                              base::quote(node.description), earlier->second.place));
  }
}

void table_collector::finish() {
  if (!strangers_.empty()) {
    const std::string cause = fmt::format("{}: the topology has no switch with this GUID", strangers_.front());
    if (unicast_.empty() && multicast_.empty()) refuse_tables(cause + ", nor with that of any other table");
    layout_.warnings.push_back(fmt::format("{}, so its table is left out; {} in all", cause, strangers_.size()));
  }
  if (layout_.depth == inspect::depth::cables) assume_links_active();
  layout_.depth = std::max(layout_.depth, inspect::depth::routes);
  layout_.lacks.erase(aspect::routes);
  install_routes();
  install_groups();
  if (!layout_.has(aspect::port_settings)) infer_lmc();
}

// An SM routes only over links that it has made Active.
void table_collector::assume_links_active() {
  for (topology::node& node : layout_.nodes) {
    for (std::size_t number = node.is_switch() ? 0 : 1; number < node.ports.size(); ++number)
      node.ports[number].state = number == 0 || node.ports[number].linked() ? port_state::active : port_state::down;
  }
  using enum aspect;
  layout_.lacks.insert({link_states, port_settings, partitions, subnet_manager, sa, multicast_members, paths});
}

void table_collector::install_routes() {
  for (node_index index = 0; index < layout_.nodes.size(); ++index) {
    if (!layout_.nodes[index].is_switch()) continue;
    const auto table = unicast_.find(index);
    const std::string problem = table == unicast_.end() ? "no table was given for it" : table->second.damage;
    if (!problem.empty()) layout_.gaps.push_back({{index, 0}, gap::subject::routes, problem});
    if (table != unicast_.end()) layout_.nodes[index].routes = std::move(table->second.routes);
  }
}

// With a part of a tree, the rest would seem to be missing.
void table_collector::install_groups() {
  const auto switches = static_cast<std::size_t>(std::ranges::count_if(layout_.nodes, &topology::node::is_switch));
  bool is_whole = has_all_groups_ || multicast_.size() == switches;
  for (auto& [index, table] : multicast_) {
    if (!table.damage.empty()) layout_.gaps.push_back({{index, 0}, gap::subject::tables, table.damage});
    is_whole = is_whole && table.damage.empty();
  }
  if (!is_whole) {
    layout_.lacks.insert(aspect::multicast_routes);
    return;
  }
  for (auto& [index, table] : multicast_) layout_.nodes[index].groups = std::move(table.groups);
}

// Some files give only a port's first LID. It has as many as its own switch sends to it, if all hosts agree.
void table_collector::infer_lmc() {
  const inspect::forwarding tables{layout_};
  const std::vector<port_ref> owners = inspect::owners_of_lids(layout_);
  const auto has_block = [&](port_ref host, unsigned lmc) {
    const topology::port& end = layout_.at(host);
    if (!layout_.nodes[end.peer.node].is_switch() || !tables.has_routes(end.peer.node))
      return raw(end.lid) % (1U << lmc) == 0;
    const std::vector<std::uint8_t>& routes = layout_.nodes[end.peer.node].routes;
    for (std::size_t to = raw(end.lid) + 1U; to < raw(end.lid) + (1U << lmc); ++to) {
      if (to >= routes.size() || routes[to] != end.peer.number || owners[to].node != no_node) return false;
    }
    return raw(end.lid) % (1U << lmc) == 0;
  };
  std::uint8_t lmc = 0;
  const auto is_read = [&](port_ref host) {
    return layout_.at(host).lmc == 0 && layout_.nodes[layout_.at(host).peer.node].is_switch() &&
           tables.has_routes(layout_.at(host).peer.node);
  };
  if (std::ranges::none_of(tables.hosts(), is_read)) return;
  while (lmc < 7 && std::ranges::all_of(tables.hosts(), [&](port_ref host) { return has_block(host, lmc + 1U); }))
    ++lmc;
  for (const port_ref end : inspect::end_ports_of(layout_)) {
    if (end.number == 0 || !is_unicast(layout_.at(end).lid) || !has_block(end, lmc)) continue;
    for (const port_ref plane : inspect::planes_of(layout_, end))
      layout_.nodes[plane.node].ports[plane.number].lmc = std::max(layout_.at(plane).lmc, lmc);
  }
}

void add_tables(topology& layout, const std::vector<std::string>& paths, const limits& bounds) {
  const std::size_t most_bytes = std::min(bounds.topology_bytes, SIZE_MAX / tables_per_topology) * tables_per_topology;
  table_collector collector{layout};
  for (const std::string& path : paths) {
    std::error_code ignored;
    for (const std::string& file :
         std::filesystem::is_directory(path, ignored) ? files_with_tables(path) : std::vector{path}) {
      result<std::string> text = base::read_file(file, most_bytes);
      if (!text) {
        refuse_tables(
            fmt::format("{}: {}", base::printable(file),
                        text.error().code().value() == EFBIG
                            ? fmt::format("it has more than {} times the limit topology_bytes", tables_per_topology)
                            : text.error().message()));
      }
      collector.read(std::move(*text), file);
    }
  }
  collector.finish();
}

}  // namespace madbind::sim
