#include <fmt/core.h>

#include <filesystem>
#include <memory>
#include <random>

#include "tools/commands.hpp"
#include "tools/output.hpp"
#include "tools/processes.hpp"
#include "tools/subnet_manager.hpp"
#include "transport/sim/host/connection.hpp"
#include "transport/sim/host/server.hpp"
#include "transport/sim/topology/generate.hpp"
#include "transport/support/environment.hpp"
#include "transport/support/text.hpp"

namespace madbind::tools {
namespace {

namespace fs = std::filesystem;
using variables = std::map<std::string, std::string>;

constexpr std::string_view small_fabric = "fat-tree:36";

void check_usage(const run_arguments& given, bool joins) {
  if (given.command.empty())
    throw usage_error{"there is no command to run; it goes after --, as in: madbind run --sm -- osmtest -f c"};
  if (given.on_umad &&
      (!given.fabric.empty() || !given.node.empty() || given.sm || given.embedded || given.loss || given.seed)) {
    throw usage_error{
        "--transport umad uses the machine's own ports, so the options of a simulated fabric do not apply"};
  }
  if (given.embedded && given.sm) {
    throw usage_error{
        "--embedded puts the fabric inside one process, so --sm cannot add another; leave one of them out"};
  }
  if (joins && (given.embedded || given.loss || given.seed)) {
    throw usage_error{
        "--embedded, --loss and --seed need a fabric of this run's own; add --fabric, or give them to the "
        "run that started the fabric"};
  }
}

void prepend(variables& environment, const char* name, const std::string& entry) {
  const std::string before = environment.contains(name) ? environment[name] : support::environment(name);
  environment[name] = before.empty() ? entry : entry + ':' + before;
}

fs::path drop_in(std::string_view folder, std::string_view library, std::string_view package) {
  const fs::path command = fs::read_symlink("/proc/self/exe");
  const fs::path found = (command.parent_path() / MADBIND_DROP_INS_FROM_COMMAND / folder / library).lexically_normal();
  if (!fs::exists(found)) {
    say(fmt::format("{} is missing, so programs that use it will not run on madbind; build again with {} installed",
                    found.native(), package));
  } else if (found.native().find_first_of(":;") != std::string::npos) {
    throw std::runtime_error{"the dynamic loader cannot be given a path with : or ; in it; move " + found.native()};
  }
  return found;
}

variables environment_for(const std::string& fabric_name, const std::string& node) {
  variables environment{{support::fabric_variable, fabric_name}, {support::node_variable, node}};
  prepend(environment, "LD_LIBRARY_PATH", drop_in("osmvendor", "libosmvendor.so.5", "libopensm-dev").parent_path());
  return environment;
}

// The command reads the file for itself, perhaps from another folder.
std::string spec_to_embed(const std::string& spec) {
  if (sim::is_generator(spec)) return spec;
  if (!fs::is_regular_file(spec))
    throw usage_error{"--embedded reads the topology twice, so it must be a regular file"};
  return fs::canonical(spec);
}

std::unique_ptr<sim::server> start_fabric(const run_arguments& given, const std::string& name) {
  const limits bounds = support::effective_limits({}).value();
  const std::string spec = given.fabric.empty() ? std::string{small_fabric} : given.fabric;
  sim::topology layout = sim::load_topology(spec, bounds).value();
  for (const std::string& warning : layout.warnings) say("warning: " + warning);
  (void)layout.find(given.node).value();
  return sim::server::start(std::move(layout), {.name = name,
                                                .seed = given.seed.value_or(1),
                                                .most_clients = bounds.fabric_clients,
                                                .embed_spec = given.embedded ? spec_to_embed(spec) : ""})
      .value();
}

void check_node(const std::string& fabric_name, const std::string& node) {
  sim::protocol::request question{.verb = sim::protocol::verb::find_node};
  question.name.assign(node);
  (void)sim::connection::open(fabric_name).value().ask(question).value();
}

void report_loss(const sim::statistics& before, const sim::statistics& after, const run_arguments& given) {
  const std::uint64_t packets = after.packets - before.packets;
  const std::uint64_t lost = after.dropped(sim::drop_cause::loss);
  const double percent = packets == 0 ? 0 : 100 * static_cast<double>(lost) / static_cast<double>(packets);
  say(fmt::format("dropped {} of {} packets ({:.1f}%) with --loss {} --seed {}", lost, packets, percent,
                  given.loss.value_or(0), given.seed.value_or(1)));
}

int supervise(supervisor& processes, const launch& command, subnet_manager* sm) {
  const result<pid_t> child = processes.start(command);
  if (!child) {
    say(child.error().message());
    return child.error().code() == support::errno_code(ENOENT) ? 127 : 126;  // As a shell would.
  }
  for (;;) {
    processes.wait(sm == nullptr ? -1 : sm->output(), std::nullopt, *child);
    if (sm != nullptr) sm->read_output();
    if (const auto code = processes.exit_code(*child)) return *code;
  }
}

}  // namespace

int run(const run_arguments& given) {
  std::string name = given.fabric.empty() ? support::environment(support::fabric_variable) : "";
  const bool joins = !name.empty();
  check_usage(given, joins);
  if (given.on_umad) {
    variables environment = environment_for("", "");
    environment[support::transport_variable] = "umad";
    supervisor processes;
    return supervise(processes, {given.command, environment}, nullptr);
  }
  if (joins) check_node(name, given.node);
  // The random part keeps it apart from runs in other PID namespaces, and from what an earlier one left in a variable.
  if (!joins) name = fmt::format("run-{}-{:08x}", ::getpid(), std::random_device{}());
  // Before signals are taken over, so that Ctrl-C ends a wait for a pipe at once.
  const std::unique_ptr<sim::server> fabric = joins ? nullptr : start_fabric(given, name);
  variables environment = environment_for(name, "");

  supervisor processes;
  std::optional<subnet_manager> sm;
  try {
    if (given.sm) sm.emplace(processes, given, environment).wait_until_up(name);
  } catch (const interrupted& stop) {
    return 128 + stop.signal;
  }
  const sim::statistics before = fabric ? fabric->stats() : sim::statistics{};
  if (given.loss) fabric->set_loss(*given.loss).value();
  environment[support::node_variable] = given.node;
  const int code = supervise(processes, {given.command, environment}, sm ? &*sm : nullptr);
  if (given.loss) report_loss(before, fabric->stats(), given);
  return code;
}

}  // namespace madbind::tools
