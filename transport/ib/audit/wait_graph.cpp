#include "transport/ib/audit/wait_graph.hpp"

#include <algorithm>
#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <boost/graph/strong_components.hpp>
#include <boost/range/iterator_range.hpp>
#include <map>
#include <utility>

namespace madbind::inspect {
namespace {

using channel = std::uint32_t;
using graph = boost::compressed_sparse_row_graph<boost::directedS, boost::no_property, boost::no_property,
                                                 boost::no_property, channel>;

std::vector<channel> shortest_cycle(const graph& waits, const std::vector<channel>& components, channel start) {
  std::map<channel, channel> came_from;
  std::vector<channel> reached{start};
  for (std::size_t next = 0; !came_from.contains(start); ++next) {
    const channel here = reached[next];
    for (const channel awaited : boost::make_iterator_range(adjacent_vertices(here, waits))) {
      if (components[awaited] == components[start] && came_from.emplace(awaited, here).second)
        reached.push_back(awaited);
    }
  }
  std::vector<channel> cycle{came_from[start]};
  while (cycle.back() != start) cycle.push_back(came_from[cycle.back()]);
  std::ranges::reverse(cycle);
  return cycle;
}

}  // namespace

std::vector<std::vector<channel>> wait_graph::cycles() const {
  std::vector<std::pair<channel, channel>> edges;
  edges.reserve(waits_.size());
  channel count = 0;
  for (const std::uint64_t both : waits_) {
    const auto [waiting, awaited] = edges.emplace_back(static_cast<channel>(both >> 32), static_cast<channel>(both));
    count = std::max({count, waiting + 1, awaited + 1});
  }
  if (edges.empty()) return {};
  std::ranges::sort(edges);
  const graph waits{boost::edges_are_sorted, edges.begin(), edges.end(), count};
  std::vector<channel> components(count);
  const auto by_channel = boost::make_iterator_property_map(components.begin(), get(boost::vertex_index, waits));
  std::vector<bool> reported(boost::strong_components(waits, by_channel));
  std::vector<std::vector<channel>> found;
  for (const auto& [waiting, awaited] : edges) {
    if (components[waiting] != components[awaited] || reported[components[waiting]]) continue;
    reported[components[waiting]] = true;
    found.push_back(shortest_cycle(waits, components, waiting));
  }
  return found;
}

}  // namespace madbind::inspect
