#include "tools/commands.hpp"

int main(int argc, char** argv) { return madbind::tools::run_command_line(argc, argv); }
