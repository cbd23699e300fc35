#include "tools/commands/subcommands.hpp"

int main(int argc, char** argv) {
  using namespace madbind::tools;
  return run_command_line(argc, argv, [](command& top) {
    for (const auto add : {add_run, add_sim, add_fault, add_status, add_ports, add_discover, add_counters, add_sa,
                           add_events, add_echo, add_acm, add_resolve, add_bench})
      add(top);
  });
}
