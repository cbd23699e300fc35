#include <fmt/core.h>

#include "tools/cli/output.hpp"
#include "tools/commands/subcommands.hpp"
#include "tools/launch/fabric_host.hpp"

namespace madbind::tools {
namespace {

struct sim_arguments {
  std::string name;
  fabric_arguments fabric;
};

int sim(const sim_arguments& given) {
  const janitor backstop;
  fabric_host fabric{given.fabric, given.name, ""};
  supervisor processes{backstop};
  std::optional<subnet_manager> sm;
  try {
    if (given.fabric.sm.wanted) {
      sm.emplace(processes, backstop, given.fabric.sm, environment_on_fabric(given.name, given.fabric.keep_osmvendor),
                 !given.fabric.keep_osmvendor)
          .wait_until_up(given.name);
    }
    fabric.start_losing();
    say(fmt::format("the fabric is running; put a program on it with: madbind run --attach {} -- COMMAND",
                    base::shell_word(given.name)));
    say_ready();
    for (;;) {
      processes.wait(sm ? sm->output() : -1, sm ? std::optional{subnet_manager::look_every} : std::nullopt);
      if (sm) sm->look_after();
    }
  } catch (const interrupted&) {
    fabric.finish();
    return 0;
  }
}

}  // namespace

void add_sim(command& top) {
  command own =
      top.add("sim", "Keep a simulated fabric running, until a signal ends it",
              "madbind sim --name lab --fabric fat-tree:648 --sm &\nmadbind run --attach lab -- madbind sa nodes");
  auto& given = own.performs<sim_arguments>(sim);
  own.text("--name", "NAME", "What --attach knows it by", given.name).required();
  add_fabric_options(own, given.fabric);
}

}  // namespace madbind::tools
