#include "tools/cli/dot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>

#include "transport/base/text.hpp"

namespace madbind::tools {
namespace {

constexpr std::size_t longest_line = 18;

/// So that leaf2 comes before leaf10.
std::string sort_key(std::string_view description) {
  std::string key;
  while (!description.empty()) {
    const std::size_t digits = std::min(description.find_first_not_of("0123456789"), description.size());
    if (digits > 0) key += static_cast<char>(digits);
    key += description.substr(0, std::max<std::size_t>(digits, 1));
    description.remove_prefix(std::max<std::size_t>(digits, 1));
  }
  return key;
}

}  // namespace

// Graphviz reads backslashes and entities in a label.
std::string label_text(std::string_view text) {
  std::string out;
  std::size_t length = 0;
  const std::string safe = base::printable(base::trim(text));
  for (std::size_t at = 0; at < safe.size(); ++at) {
    const char letter = safe[at];
    if (letter == '"' || letter == '\\') out += '\\';
    out += letter == '&' ? std::string_view{"&amp;"} : std::string_view{&letter, 1};
    const std::size_t next_end = std::min(safe.find_first_of(" :/", at + 1), safe.size());
    if (++length + (next_end - at) > longest_line && std::string_view{" :/"}.find(letter) != std::string_view::npos) {
      out += "\\n";
      length = 0;
    }
  }
  return out;
}

std::string dot_id(const inspect::snapshot::node& node) { return fmt::format("n{:016x}", raw(node.guid)); }

// A spine may have a host or two, such as the SM's or its own aggregation node, and is no leaf for that.
std::vector<unsigned> tiers_of(const inspect::snapshot& fabric) {
  const std::vector<inspect::snapshot::node>& nodes = fabric.nodes;
  std::vector<std::size_t> hosts(nodes.size());
  for (const inspect::snapshot::node& node : nodes) {
    for (const inspect::snapshot::port& end : node.ports) {
      if (!node.is_switch() && end.linked() && nodes[end.peer.node].is_switch()) ++hosts[end.peer.node];
    }
  }
  const std::size_t enough = std::ranges::max(hosts) / 4;
  std::vector<unsigned> tiers(nodes.size());
  std::deque<inspect::node_index> next;
  for (inspect::node_index index = 0; index < nodes.size(); ++index) {
    const bool leaf = hosts[index] > enough || (next.empty() && index + 1 == nodes.size() && nodes[index].is_switch());
    if (leaf) next.push_back(index);
    if (leaf) tiers[index] = 1;
  }
  for (; !next.empty(); next.pop_front()) {
    for (const inspect::snapshot::port& end : nodes[next.front()].ports) {
      if (!end.linked() || !nodes[end.peer.node].is_switch() || tiers[end.peer.node] != 0) continue;
      tiers[end.peer.node] = tiers[next.front()] + 1;
      next.push_back(end.peer.node);
    }
  }
  return tiers;
}

std::string rows_of(const inspect::snapshot& fabric, std::span<const unsigned> tiers,
                    const std::function<std::string(inspect::node_index)>& statement) {
  std::map<unsigned, std::multimap<std::string, std::pair<std::string, std::string>>, std::greater<>> rows;
  for (inspect::node_index index = 0; index < fabric.nodes.size(); ++index) {
    const inspect::snapshot::node& node = fabric.nodes[index];
    if (std::string text = statement(index); !text.empty())
      rows[tiers[index]].emplace(sort_key(node.description), std::pair{dot_id(node), std::move(text)});
  }
  std::string out;
  for (const auto& [tier, row] : rows) {
    out += "  { rank=same;\n";
    std::string chain;
    for (const auto& [key, node] : row) {
      out += node.second;
      chain += (chain.empty() ? "    " : " -- ") + node.first;
    }
    // With two tiers no order has fewer crossings than another, so the names decide.
    if (tier > 0 && rows.begin()->first == 2 && row.size() > 1) out += chain + " [style=invis];\n";
    out += "  }\n";
  }
  return out;
}

}  // namespace madbind::tools
