#include <fmt/core.h>

#include <cstdlib>
#include <random>

#include "tools/cli/common_options.hpp"
#include "tools/cli/output.hpp"
#include "tools/commands/subcommands.hpp"
#include "tools/launch/fabric_host.hpp"
#include "tools/launch/sysfs_keeper.hpp"
#include "transport/base/environment.hpp"

namespace madbind::tools {
namespace {

struct run_arguments {
  fabric_arguments fabric;
  std::string attach;
  std::string node;
  std::string host;
  std::string sysfs;
  std::string device;
  bool on_umad = false;
  std::vector<std::string> command;
};

void check_usage(const run_arguments& given, bool joins) {
  const fabric_arguments& fabric = given.fabric;
  const bool shapes_fabric = fabric.embedded || fabric.loss || fabric.seed || !fabric.capture.empty() ||
                             fabric.starts_up || fabric.time_scale || fabric.checks_loops ||
                             fabric.hosts != sim::host_stack::none;
  if (given.command.empty()) {
    throw usage_error{"there is no command to run; it goes after --, as in: madbind run --sm -- osmtest -f c"};
  }
  if (!fabric.spec.empty() && !given.attach.empty()) {
    throw usage_error{"--fabric starts a new fabric, and --attach joins one that is running; leave one of them out"};
  }
  if (given.on_umad && (shapes_fabric || fabric.sm.wanted || fabric.keep_osmvendor ||
                        !(fabric.spec + given.attach + given.node + given.host + given.sysfs + given.device).empty())) {
    throw usage_error{
        "--transport umad uses the machine's own ports, so the options of a simulated fabric do not apply"};
  }
  if (fabric.embedded && fabric.sm.wanted) {
    throw usage_error{
        "--embedded puts the fabric inside one process, so --sm cannot add another; leave one of them out"};
  }
  if (fabric.embedded && fabric.hosts != sim::host_stack::none) {
    throw usage_error{
        "--hosts needs a fabric in a process of its own, or one from sim::fabric::open; leave --embedded out"};
  }
  if (fabric.embedded && !given.sysfs.empty()) {
    throw usage_error{
        "--embedded puts the fabric inside one process, so no other can keep --sysfs up to date; leave one of them "
        "out"};
  }
  if (joins && shapes_fabric) {
    throw usage_error{
        "--embedded, --up, --hosts, --time-scale, --check-loops, --loss, --seed and --capture need a fabric of this "
        "run's own; "
        "add --fabric, or give them to the command that started the fabric. `madbind fault loss` changes one that is "
        "running"};
  }
}

/// For a program that has only one.
base::adapter adapter_for(const run_arguments& given, bool joins) {
  const std::string usual_device = joins ? base::simulated_device() : base::usual_device;
  return {given.node.empty() && given.host.empty() ? base::environment(base::ibsim_node_variable) : given.node,
          given.device.empty() ? usual_device : given.device};
}

int supervise(supervisor& processes, const launch& command, subnet_manager* sm) {
  const result<pid_t> child = processes.start(command);
  if (!child) {
    say(child.error().message());
    return child.error().code() == base::errno_code(ENOENT) ? 127 : 126;  // As a shell would.
  }
  for (;;) {
    processes.wait(sm == nullptr ? -1 : sm->output(),
                   sm == nullptr ? std::nullopt : std::optional{subnet_manager::look_every}, *child);
    if (sm != nullptr) sm->look_after();
    if (const auto code = processes.exit_code(*child)) return *code;
  }
}

int run(const run_arguments& given) {
  std::string name = given.attach;
  if (name.empty() && given.fabric.spec.empty()) name = base::environment(base::fabric_variable);
  const bool joins = !name.empty();
  check_usage(given, joins);
  ::setenv("PATH", search_path().c_str(), 1);  // There is no other thread yet.
  const janitor backstop;
  if (given.on_umad) {
    supervisor processes{backstop};
    return supervise(processes, {given.command, environment_on_umad()}, nullptr);
  }
  // The random part keeps it apart from runs in other PID namespaces, and from what an earlier one left in a variable.
  if (!joins) name = fmt::format("run-{}-{:08x}", ::getpid(), std::random_device{}());
  const base::adapter adapter = adapter_for(given, joins);
  // Before signals are taken over, so that Ctrl-C ends a wait for a pipe at once.
  std::optional<fabric_host> fabric;
  if (!joins) fabric.emplace(given.fabric, name, adapter.node);
  variables environment = environment_on_fabric(name, given.fabric.keep_osmvendor, adapter.node);
  environment[base::device_variable] = adapter.device;
  const std::vector<base::adapter> shown =
      given.host.empty() ? std::vector{adapter} : adapters_of_server(name, given.host);

  supervisor processes{backstop};
  std::optional<subnet_manager> sm;
  try {
    if (given.fabric.sm.wanted) {
      sm.emplace(processes, backstop, given.fabric.sm, environment, !given.fabric.keep_osmvendor).wait_until_up(name);
    }
  } catch (const interrupted& stop) {
    return 128 + stop.signal;
  }
  if (fabric) fabric->start_losing();
  environment[base::node_variable] = given.node;
  if (!given.host.empty()) environment[base::adapters_variable] = base::text_of(shown);
  if (backstop.folder()) environment[base::folder_variable] = *backstop.folder();
  std::optional<sysfs_keeper> keeper;
  if (!given.fabric.embedded) keeper.emplace(name, shown, backstop.folder(), given.sysfs);
  const int code = supervise(processes, {given.command, environment}, sm ? &*sm : nullptr);
  if (fabric) fabric->finish();
  return code;
}

}  // namespace

void add_run(command& top) {
  command own =
      top.add("run", "Run an unmodified program, and its children, on madbind: madbind run [OPTIONS] -- COMMAND...",
              "madbind run --fabric fat-tree:648 --sm -- madbind sa nodes");
  auto& given = own.performs<run_arguments>(run);
  given.command = top.after_dashes();
  add_fabric_options(own, given.fabric);
  add_attach(own, given.attach);
  const option node = own.text(
      "--node", "NODE",
      "Attach at this name, description or GUID. Default: SIM_HOST, else the node on which the file was saved, "
      "else the first CA with a cable",
      given.node);
  const option device =
      own.checked("--device-name", "NAME", "What the node's adapter is called. Default: sim0",
                  "up to 19 letters, digits, _ and -, such as mlx5_0",
                  [&given](const std::string& text) { return base::is_device_name(given.device = text); });
  own.text("--host", "NAME", "Attach at every adapter whose description is NAME DEVICE, each under that device name",
           given.host)
      .excludes(node)
      .excludes(device);
  own.text("--sysfs", "DIR",
           "Keep the adapter's class/infiniband and class/infiniband_mad up to date under DIR, for static programs",
           given.sysfs);
  own.flag("--embedded", "Put the fabric inside the command's own process: fastest, for one program",
           given.fabric.embedded);
  own.checked("--transport", "NAME",
              "umad: no fabric; only libosmvendor is replaced, and it uses the machine's own ports", "umad or sim",
              [&given](const std::string& text) {
                given.on_umad = text == "umad";
                return given.on_umad || text == "sim";
              });
}

}  // namespace madbind::tools
