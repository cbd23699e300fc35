#include "tools/commands/subcommands.hpp"

int main(int argc, char** argv) {
  return madbind::tools::run_command_line(argc, argv, madbind::tools::add_subcommands);
}
