// Each is in the file of its name.
#pragma once

#include "tools/cli/command.hpp"

namespace madbind::tools {

void add_run(command& top);
void add_sim(command& top);
void add_fault(command& top);
void add_status(command& top);
void add_ports(command& top);
void add_discover(command& top);
void add_counters(command& top);
void add_sa(command& top);
void add_events(command& top);
void add_echo(command& top);
void add_acm(command& top);
void add_resolve(command& top);
void add_bench(command& top);

}  // namespace madbind::tools
