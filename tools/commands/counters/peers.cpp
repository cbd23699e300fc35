#include "tools/commands/counters/peers.hpp"

#include <algorithm>
#include <filesystem>

#include <madbind/inspect/checks.hpp>

#include "tools/cli/node_names.hpp"
#include "tools/cli/record_text.hpp"
#include "transport/base/environment.hpp"

namespace madbind::tools {
namespace {

/// Where an OpenSM on this machine, or that of the enclosing run, keeps its cache.
std::vector<std::filesystem::path> cache_folders(const walk_arguments& given) {
  std::vector<std::filesystem::path> folders{base::environment(base::folder_variable),
                                             base::environment("OSM_CACHE_DIR")};
  std::erase(folders, "");
  if (!given.m_key_file.empty()) folders.insert(folders.begin(), std::filesystem::path{given.m_key_file}.parent_path());
  if (base::environment(base::fabric_variable).empty()) folders.emplace_back("/var/cache/opensm");
  return folders;
}

}  // namespace

peers::peers(const std::string& earlier, const walk_arguments& given) {
  if (!earlier.empty()) {
    earlier_ = inspect::load(earlier).value();
    std::ranges::for_each(earlier_.warnings, say);
    node_names{given.names}.rename(earlier_);
    return;
  }
  for (const std::filesystem::path& folder : cache_folders(given)) {
    try {
      remembered_ = neighbors_in(folder / "neighbors");
      return;
    } catch (const failure&) {
      continue;  // Nobody has asked for that file, and most machines have none.
    }
  }
}

void peers::fit_to(const inspect::snapshot& fabric) {
  const std::vector<inspect::node_index> nodes = counterparts_of(earlier_, fabric);
  for (const inspect::cable& link : cables_of(earlier_)) {
    last_seen_[{nodes[link.one.node], link.one.number}] = port_cells(earlier_, link.other);
    last_seen_[{nodes[link.other.node], link.other.number}] = port_cells(earlier_, link.one);
  }
  std::map<guid, inspect::node_index> by_port;
  for (inspect::node_index index = 0; index < fabric.nodes.size(); ++index) {
    for (const inspect::snapshot::port& end : fabric.nodes[index].ports) by_port.emplace(end.guid, index);
  }
  for (const auto& [near, far] : remembered_) {
    const auto own = by_port.find(near.first);
    const auto peer = by_port.find(far.first);
    if (own == by_port.end()) continue;
    // Of a node that has gone, OpenSM remembers only the port's GUID.
    last_seen_[{own->second, near.second}] = peer == by_port.end()
                                                 ? std::vector{shown(far.first), cell{}, shown(far.second)}
                                                 : port_cells(fabric, {peer->second, far.second});
  }
}

std::vector<cell> peers::cells_for(const inspect::snapshot& fabric, inspect::port_ref port) const {
  if (fabric.at(port).linked()) return port_cells(fabric, fabric.at(port).peer);
  const auto last = last_seen_.find(port);
  return last == last_seen_.end() ? std::vector<cell>(3) : last->second;
}

}  // namespace madbind::tools
