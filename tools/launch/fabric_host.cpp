#include "tools/launch/fabric_host.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <sstream>

#include "tools/cli/common_options.hpp"
#include "tools/cli/output.hpp"
#include "transport/base/environment.hpp"
#include "transport/sim/served/connection.hpp"
#include "transport/sim/topology/generate.hpp"
#include "vendor/simulator/living_hosts.hpp"

namespace madbind::tools {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view small_fabric = "fat-tree:36";

std::string without(const std::string& list, const std::string& entry) {
  std::istringstream entries{list};
  std::string kept;
  for (std::string next; std::getline(entries, next, ':');) {
    if (next != entry) kept += next + ':';
  }
  return kept.substr(0, kept.size() - 1);
}

std::string joined(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() ? first + second : first + ':' + second;
}

fs::path drop_in_folder(std::string_view name) {
  return (fs::read_symlink("/proc/self/exe").parent_path() / MADBIND_DROP_INS_FROM_COMMAND / name).lexically_normal();
}

fs::path drop_in(std::string_view folder, std::string_view library, std::string_view package) {
  fs::path found = drop_in_folder(folder) / library;
  if (!fs::exists(found)) {
    say(fmt::format("{} is missing, so programs that use it will not run on madbind; build again with {} installed",
                    found.native(), package));
  } else if (found.native().find_first_of(":;") != std::string::npos) {
    throw std::runtime_error{"the dynamic loader cannot be given a path with : or ; in it; move " + found.native()};
  }
  return found;
}

std::string osmvendor_folder() { return drop_in("osmvendor", "libosmvendor.so.5", "libopensm-dev").parent_path(); }

fs::path witness() { return drop_in_folder("osmvendor") / "libosmvendor_witness.so"; }

/// `list` with the library at its end, or without it. The loader would cut a path at a space, but can search for a
/// name.
std::string preloading(const std::string& list, const fs::path& library, bool wanted = true) {
  const std::string entry = library.native().find(' ') == std::string::npos ? library : library.filename();
  return joined(without(list, entry), wanted && fs::exists(library) ? entry : "");
}

// A program that is built with AddressSanitizer would refuse to start behind any preloaded library.
std::string sanitizer_options() {
  const std::string any_order = "verify_asan_link_order=0";
  return joined(any_order, without(base::environment("ASAN_OPTIONS"), any_order));
}

// The command reads the file for itself, perhaps from another folder.
std::string spec_to_embed(const std::string& spec) {
  if (sim::is_topology_text(spec) && spec.size() > sizeof(sim::protocol::embedding::spec))
    throw usage_error{"with --embedded, a topology of that length must be in a file"};
  if (sim::is_topology_text(spec) || sim::is_generator(spec)) return spec;
  if (!fs::is_regular_file(spec))
    throw usage_error{"--embedded reads the topology twice, so it must be a regular file"};
  return fs::canonical(spec);
}

std::string tables_to_embed(const std::vector<std::string>& tables) {
  std::string lines;
  for (const std::string& path : tables) {
    if (!fs::is_regular_file(path) && !fs::is_directory(path))
      throw usage_error{"--embedded reads the tables twice, so they must be regular files"};
    lines += fs::canonical(path).native() + '\n';
  }
  if (lines.size() > sizeof(sim::protocol::embedding::tables))
    throw usage_error{"with --embedded, so many tables must be given as a folder"};
  return lines;
}

// It would take opensm many minutes to find that out.
void warn_of_too_many_ports(const sim::topology& layout) {
  if (layout.nodes.size() * sim::most_ports <= sim::last_unicast_lid) return;
  std::size_t end_ports = 0;
  std::vector<bool> seen(layout.nodes.size());
  std::vector<sim::port_ref> waiting;
  for (const sim::topology::port& end : layout.nodes[sim::default_node_of(layout)].ports) waiting.push_back(end.peer);
  while (!waiting.empty()) {
    const sim::node_index index = waiting.back().node;
    waiting.pop_back();
    if (index == sim::no_node || seen[index]) continue;
    ++end_ports;
    if (!layout.nodes[index].is_switch()) continue;
    seen[index] = true;
    for (const sim::topology::port& end : layout.nodes[index].ports) waiting.push_back(end.peer);
  }
  if (end_ports > sim::last_unicast_lid) {
    say(fmt::format("warning: {} ports need a LID and a subnet has {}, so opensm will not bring it up", end_ports,
                    sim::last_unicast_lid));
  }
}

base::time_scale clock_for(const fabric_arguments& given) {
  if (given.time_scale.value_or(1) == 1) return {};
  if (base::time_scale::of_this_process().factor != 1)
    throw usage_error{
        "the clocks of the enclosing run are fast already, and so will this fabric's be; leave --time-scale out"};
  return {given.time_scale.value_or(1), time_point{std::chrono::steady_clock::now()}.time_since_epoch().count()};
}

void speed_up(variables& environment, const base::time_scale& clock) {
  const fs::path library = drop_in_folder("clock") / "libmadbind_clock.so";
  if (!fs::exists(library)) throw std::runtime_error{library.native() + " is missing, so clocks cannot run fast"};
  environment[base::time_scale::variable] = fmt::format("{} {}", clock.factor, clock.start);
  environment["LD_PRELOAD"] = preloading(environment["LD_PRELOAD"], library);
  environment["LD_LIBRARY_PATH"] =
      joined(without(environment["LD_LIBRARY_PATH"], library.parent_path()), library.parent_path());
}

}  // namespace

void add_fabric_options(command& to, fabric_arguments& into) {
  const option fabric = to.text(
      "--fabric", "SPEC",
      "A topology file, or a generator such as fat-tree:648. Default: the enclosing run's fabric, if any, else a "
      "small fat tree",
      into.spec);
  add_tables(to, into.tables).needs(fabric);
  const option sm =
      to.flag("--sm", "First start opensm at the default node, and wait until the subnet is up", into.sm.wanted);
  to.text("--sm-log", "FILE", "Keep opensm's log", into.sm.log).needs(sm);
  to.texts("--sm-arg", "ARG", "Pass options to opensm; may be repeated", into.sm.options).needs(sm);
  to.flag("--up", "Start with LIDs and routes, and no SM", into.starts_up).excludes(sm);
  to.checked("--hosts", "STACK", "ipoib: each host joins its groups and asks the SA, as Linux does. Default: none",
             "ipoib or none", [&into](const std::string& text) {
               into.hosts = text == "ipoib" ? sim::host_stack::ipoib : sim::host_stack::none;
               return text == "ipoib" || text == "none";
             });
  to.number<std::uint32_t>("--time-scale", "N", "Run the clocks of the fabric and its programs N times as fast",
                           into.time_scale, 1, base::time_scale::highest_factor);
  to.flag("--check-loops", "Count it as a violation if a route loops after any write to a table", into.checks_loops);
  to.probability("--loss", "Drop each packet with this probability; with --sm, once the subnet is up", into.loss);
  to.number<std::uint64_t>("--seed", "N", "Decides which packets a fault hits", into.seed);
  to.text("--capture", "FILE", "Write every packet to a pcap file", into.capture);
  to.flag("--keep-osmvendor", "Replace only libibumad, so that a program's own libosmvendor runs", into.keep_osmvendor);
}

fabric_host::fabric_host(const fabric_arguments& given, const std::string& name, const std::string& node)
    : given_{given} {
  const limits bounds = base::effective_limits({}).value();
  const std::string spec = given.spec.empty() ? std::string{small_fabric} : given.spec;
  sim::topology layout = sim::load_fabric(spec, given.tables, bounds).value();
  for (const std::string& warning : sim::warnings_for(layout)) say("warning: " + warning);
  if (layout.depth == inspect::depth::links && !given.sm.wanted && !given.starts_up)
    say("warning: the file has no forwarding tables, so only directed routes work; give --tables, --up or --sm");
  if (given.sm.wanted) warn_of_too_many_ports(layout);
  if (std::error_code missing; fs::equivalent(spec, given.capture, missing)) {
    throw usage_error{"--capture would overwrite the topology; give it another file"};
  }
  server_ = sim::server::start(std::move(layout),
                               {.name = name,
                                .seed = given.seed.value_or(1),
                                .most_clients = bounds.fabric_clients,
                                .embed_spec = given.embedded ? spec_to_embed(spec) : "",
                                .embed_tables = given.embedded ? tables_to_embed(given.tables) : "",
                                .capture = given.capture.empty() ? "" : fs::absolute(given.capture).native(),
                                .starts_up = given.starts_up,
                                .checks_loops = given.checks_loops,
                                .clock = clock_for(given),
                                .needed_node = node})
                .value();
  sim::bring_hosts_to_life(server_->fabric(), given.hosts).value();
}

void fabric_host::start_losing() {
  if (!given_.loss) return;
  packets_before_loss_ = server_->stats().packets;
  server_->set_loss(*given_.loss).value();
}

void fabric_host::finish() {
  const result<sim::statistics> counts = server_->finish();
  if (!counts) say_failure(counts.error().message());
  if (counts && given_.loss) {
    const std::uint64_t packets = counts->packets - packets_before_loss_;
    const std::uint64_t lost = counts->dropped(sim::drop_cause::loss);
    const double percent = packets == 0 ? 0 : 100 * static_cast<double>(lost) / static_cast<double>(packets);
    say(fmt::format("dropped {} of {} packets ({:.1f}%) with --loss {} --seed {}", lost, packets, percent, *given_.loss,
                    given_.seed.value_or(1)));
  }
}

variables environment_on_fabric(const std::string& name, bool keep_osmvendor, const std::string& node) {
  const base::time_scale clock = sim::connection::open(name).value().ask(sim::protocol::find_node{node}).value();
  const fs::path ibumad = drop_in("ibumad", "libibumad.so.3", "libibumad-dev");
  // An enclosing run may have put the drop-in libosmvendor there.
  std::string path =
      joined(ibumad.parent_path(), without(base::environment("LD_LIBRARY_PATH"), drop_in_folder("osmvendor")));
  if (!keep_osmvendor) path = joined(osmvendor_folder(), path);
  // Preloading gets past a program's RPATH.
  const std::string preload =
      preloading(preloading(base::environment("LD_PRELOAD"), ibumad), witness(), !keep_osmvendor);
  variables environment{{base::fabric_variable, name},        {base::node_variable, ""}, {base::transport_variable, ""},
                        {base::folder_variable, ""},          {"LD_LIBRARY_PATH", path}, {"LD_PRELOAD", preload},
                        {"ASAN_OPTIONS", sanitizer_options()}};
  environment[base::adapters_variable] = "";
  if (clock.factor != 1) speed_up(environment, clock);
  return environment;
}

std::vector<base::adapter> adapters_of_server(const std::string& fabric_name, const std::string& server) {
  return sim::connection::open(fabric_name).value().ask(sim::protocol::list_adapters{server}).value();
}

variables environment_on_umad() {
  return {{base::transport_variable, "umad"},
          {"LD_LIBRARY_PATH", joined(osmvendor_folder(), base::environment("LD_LIBRARY_PATH"))},
          {"LD_PRELOAD", preloading(base::environment("LD_PRELOAD"), witness())},
          {"ASAN_OPTIONS", sanitizer_options()}};
}

}  // namespace madbind::tools
