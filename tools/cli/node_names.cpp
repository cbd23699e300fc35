#include "tools/cli/node_names.hpp"

#include <madbind/text.hpp>

#include "transport/base/text_file.hpp"

namespace madbind::tools {

node_names::node_names(const std::string& path) {
  if (path.empty()) return;
  const auto take = [this](std::string_view line) {
    line = base::trim(line);
    if (line.empty() || line.starts_with('#')) return;
    const std::string_view first = line.substr(0, line.find_first_of(" \t\""));
    const std::optional<guid> node = parse_guid(first);
    if (!node) base::reject_line("expected a node's GUID, but found " + base::quote(first));
    const std::string_view rest = base::trim(line.substr(first.size()));
    const bool quoted = rest.starts_with('"');
    const std::size_t end = quoted ? rest.find('"', 1) : rest.find('#');
    if (quoted && end == std::string_view::npos) base::reject_line("the name has no closing quote");
    const std::string_view name = quoted ? rest.substr(1, end - 1) : base::trim(rest.substr(0, end));
    if (name.empty()) base::reject_line("expected a name after the GUID");
    names_.emplace(*node, name);  // As in the diags, the first counts.
  };
  base::read_lines_of(path, take).value();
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
