#include "tools/cli/node_names.hpp"

#include <madbind/text.hpp>

#include "transport/base/text_file.hpp"

namespace madbind::tools {

node_names::node_names(const std::string& path) {
  if (path.empty()) return;
  base::read_lines_of(path, [this](base::line_cursor line) {
    if (!line.has_token()) return;
    const std::string_view first = line.up_to(" \t\"");
    const std::optional<guid> node = parse_guid(first);
    if (!node) base::reject(line.where(), "expected a node's GUID, but found " + base::quote(first));
    const bool is_quoted = line.rest().starts_with('"');
    if (is_quoted && line.rest().find('"', 1) == base::absent)
      base::reject(line.where(), "the name has no closing quote");
    const std::string_view name = is_quoted ? line.quoted("the name") : line.up_to("#");
    if (name.empty()) base::reject(line.where(), "expected a name after the GUID");
    names_.emplace(*node, name);  // As in the diags, the first counts.
  });
}

std::string node_names::name_of(guid node, std::string_view description) const {
  const auto found = names_.find(node);
  return found == names_.end() ? std::string{description} : found->second;
}

void node_names::rename(inspect::snapshot& fabric) const {
  for (inspect::snapshot::node& node : fabric.nodes) node.description = name_of(node.guid, node.description);
}

option add_node_name_map(command& to, std::string& path) {
  return to.text("--node-name-map", "FILE", "Show nodes by the names in this file, as infiniband-diags do", path);
}

}  // namespace madbind::tools
