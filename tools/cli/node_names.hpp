// The node name map of infiniband-diags: on each line a node GUID, and a name in double quotes.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include <madbind/inspect/snapshot.hpp>

#include "tools/cli/command.hpp"

namespace madbind::tools {

class node_names {
public:
  /// With an empty path there are none. Throws if the file cannot be read, or has a line that makes no sense.
  explicit node_names(const std::string& path);

  [[nodiscard]] std::string name_of(guid node, std::string_view description) const;
  [[nodiscard]] bool has(guid node) const { return names_.contains(node); }
  /// Puts the names in place of the descriptions.
  void rename(inspect::snapshot& fabric) const;

private:
  std::map<guid, std::string> names_;
};

option add_node_name_map(command& to, std::string& path);

}  // namespace madbind::tools
