// Run by the build, as `madbind_man_page FRAME PAGE`: fills the subcommands into the frame of the man page.
#include <fstream>
#include <string>

#include "tools/commands/subcommands.hpp"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  std::ifstream frame{argv[1]};
  std::ofstream page{argv[2]};
  for (std::string line; std::getline(frame, line);) {
    page << (line == "@SUBCOMMANDS@" ? madbind::tools::subcommands_in_roff(madbind::tools::add_subcommands)
                                     : line + '\n');
  }
  return frame.eof() && page.flush() ? 0 : 1;
}
