#pragma once

#include <string>

namespace CLI {
class App;
}

namespace madbind::tools {

/// A subsection of a man page for each subcommand of `top`, at any depth.
std::string roff_for_subcommands(const CLI::App& top);

}  // namespace madbind::tools
