#include <fmt/core.h>

#include "tools/cli/walking.hpp"
#include "tools/commands/subcommands.hpp"

namespace madbind::tools {
namespace {

struct save_arguments : walk_arguments {
  std::string file;
};

int save_fabric(const save_arguments& given) {
  const inspect::snapshot found = walk_or_load(given, inspect::depth::everything);
  inspect::save(found, given.file).value();
  if (say_gaps(found)) return 0;
  say(fmt::format("{} is saved without these, and says so", given.file));
  return 1;
}

}  // namespace

void add_save(command& top) {
  command own = top.add("save", "Write the fabric to a file, with its LIDs, states, partitions and tables",
                        "madbind save today.fabric\nmadbind run --fabric today.fabric -- ibroute 2");
  auto& given = own.performs<save_arguments>(save_fabric);
  own.text("FILE", "", "It is replaced whole, or not at all", given.file).required();
  add_saved(own, given);
  add_sa_key(own, given);
  add_walk_options(own, given);
}

}  // namespace madbind::tools
