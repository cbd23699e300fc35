// What the pictures of a fabric for Graphviz have in common.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <madbind/inspect/snapshot.hpp>

namespace madbind::tools {

/// Inside quotes. A long text is broken where a word ends.
std::string label_text(std::string_view text);
std::string dot_id(const inspect::snapshot::node& node);

/// By node. Hosts are 0, and leaves 1.
std::vector<unsigned> tiers_of(const inspect::snapshot& fabric);

/// A row for each tier. `statement` declares a node, or is empty for one that is left out.
std::string rows_of(const inspect::snapshot& fabric, std::span<const unsigned> tiers,
                    const std::function<std::string(inspect::node_index)>& statement);

}  // namespace madbind::tools
