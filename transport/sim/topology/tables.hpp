// Gives a topology the forwarding tables that were dumped beside it.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "transport/sim/topology/table_dumps.hpp"
#include "transport/sim/topology/topology.hpp"

namespace madbind::sim {

/// Each function throws `failure`. A switch whose table is missing or damaged is a gap, and no failure.
class table_collector {
public:
  explicit table_collector(topology& layout);

  /// `text` is a file's bytes.
  void read(std::string text, const std::string& name);
  void finish();

private:
  void take(dumped_table&& table);
  void assume_links_active();
  void install_routes();
  void install_groups();
  void infer_lmc();

  topology& layout_;
  std::map<guid, node_index> switches_;  ///< By node GUID and by port GUID.
  std::map<node_index, dumped_table> unicast_;
  std::map<node_index, dumped_table> multicast_;
  std::vector<std::string> strangers_;  ///< Where the tables of switches that are not in the topology are.
  lid highest_lid_{};
  bool has_all_groups_ = false;
};

/// From those files, and from each file in those folders that has tables.
void add_tables(topology& layout, const std::vector<std::string>& paths, const limits& bounds);

}  // namespace madbind::sim
