// Each is in the file of its name.
#pragma once

#include "tools/cli/command.hpp"

namespace madbind::tools {

void add_run(command& top);
void add_sim(command& top);
void add_fault(command& top);
void add_wait(command& top);
void add_status(command& top);
void add_ports(command& top);
void add_discover(command& top);
void add_counters(command& top);
void add_save(command& top);
void add_trace(command& top);
void add_audit(command& top);
void add_routes(command& top);
void add_partitions(command& top);
void add_compare(command& top);
void add_sa(command& top);
void add_events(command& top);
void add_echo(command& top);
void add_acm(command& top);
void add_resolve(command& top);
void add_bench(command& top);

inline void add_subcommands(command& top) {
  for (const auto add : {add_run,      add_sim,    add_fault, add_wait,  add_status,  add_ports,      add_discover,
                         add_counters, add_save,   add_trace, add_audit, add_routes,  add_partitions, add_compare,
                         add_sa,       add_events, add_echo,  add_acm,   add_resolve, add_bench}) {
    add(top);
  }
}

}  // namespace madbind::tools
