#include <chrono>

#include "tools/cli/common_options.hpp"
#include "tools/commands/subcommands.hpp"

namespace madbind::tools {
namespace {

struct wait_arguments {
  std::string attach;
  std::chrono::milliseconds timeout = std::chrono::minutes{2};
  duration idle{};
};

}  // namespace

void add_wait(command& top) {
  command own = top.add("wait",
                        "Wait until a simulated fabric's links are active, its routes lead everywhere, one SM is "
                        "master, and its living hosts have joined",
                        "madbind run --sm -- sh -c 'madbind fault unlink spine1; madbind wait; madbind audit'");
  auto& given = own.performs<wait_arguments>([](const wait_arguments& chosen) {
    if (chosen.idle > chosen.timeout)
      throw usage_error{"--idle counts from now, so --timeout must be at least as long"};
    running_fabric(chosen.attach).wait(chosen.timeout, chosen.idle).value();
    return 0;
  });
  own.number<std::uint32_t>("--timeout", "MS", "Then fail, with the first reason; 0 looks once. Default: 120000",
                            given.timeout);
  add_time(own, "--idle",
           "Also wait until no SMP has been sent for this long, as after a SIGHUP to the SM. In ms, or with a unit",
           given.idle);
  add_attach(own, given.attach);
}

}  // namespace madbind::tools
