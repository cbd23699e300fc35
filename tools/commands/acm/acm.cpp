#include <unistd.h>

#include <array>

#include "tools/cli/common_options.hpp"
#include "tools/cli/event_loop.hpp"
#include "tools/cli/output.hpp"
#include "tools/commands/acm/protocol.hpp"
#include "tools/commands/acm/server.hpp"
#include "tools/commands/subcommands.hpp"

namespace madbind::tools {
namespace {

struct acm_arguments {
  port_arguments port;
  std::string socket{acm::usual_socket};
  std::vector<std::string> names;
  pkey partition = default_pkey;
  std::string address_file;
  std::string hosts_file;
  std::string route_file;
  bool routes_from_group = false;
};

host own_address(const std::string& text) {
  for (const host::kind as : {host::kind::ipv4, host::kind::ipv6, host::kind::name}) {
    if (const auto address = host::parse(text, as)) return *address;
  }
  throw usage_error{"--name takes an IP address, or a name of 1 to 64 bytes, not " + base::quote(text)};
}

std::vector<resolution::endpoint_options> endpoints_for(const acm_arguments& given, const vendor& ports) {
  std::vector<resolution::endpoint_options> listed;
  if (!given.address_file.empty())
    listed = resolution::read_address_file(given.address_file, ports, say_warnings).value();
  std::vector<std::string> names = given.names;
  if (std::array<char, 256> machine{}; names.empty() && listed.empty()) {
    ::gethostname(machine.data(), host::longest + 1);
    names.emplace_back(machine.data());
  }
  std::vector<resolution::endpoint_options> all;
  all.reserve(names.size() + listed.size());
  for (const std::string& name : names) all.push_back({.partition = given.partition, .addresses = {own_address(name)}});
  all.insert(all.end(), listed.begin(), listed.end());
  return all;
}

resolution::options options_for(const acm_arguments& given) {
  resolution::options options{.sa_requests = given.port.requests, .log = say_warnings};
  if (!given.hosts_file.empty()) options.providers.push_back(resolution::hosts_file_provider(given.hosts_file).value());
  if (!given.route_file.empty()) options.providers.push_back(resolution::route_file_provider(given.route_file).value());
  options.providers.push_back(
      resolution::multicast_provider({.routes_from_group = given.routes_from_group, .requests = given.port.requests}));
  options.providers.push_back(resolution::sa_provider());
  return options;
}

int run_daemon(const acm_arguments& given) {
  for (const std::string& name : given.names) own_address(name);  // Wrong usage is told before a missing port.
  resolution::options options = options_for(given);
  event_loop loop;
  const local_ports ports{given.port, loop.executor()};
  options.endpoints = endpoints_for(given, ports);
  acm::server clients{loop.executor(),
                      given.socket};  // First, so that a second daemon leaves the first one's group alone.
  resolver names = resolver::open(ports, options).value();
  names.async_wait([&loop](const result<void>& ended) { loop.fail(ended.error()); });
  names.async_ready([](const result<void>& ready) {
    if (ready) say_ready();
  });
  clients.start(names);
  loop.run();
  return 0;
}

}  // namespace

void add_acm(command& top) {
  command own =
      top.add("acm", "Resolve addresses for ibacm's clients, and answer for this host's; prints ready once it can",
              "madbind acm --socket /tmp/acm.sock --name node7 --name 10.0.0.7");
  auto& given = own.performs<acm_arguments>(run_daemon);
  own.text("--socket", "PATH", "Where clients connect. Default: " + given.socket, given.socket);
  own.texts("--name", "NAME", "A name or IP address of this host; may be repeated. Default: the machine's name",
            given.names);
  own.number<std::uint16_t>("--partition", "P_KEY", "That of --name. Default: 0xffff", given.partition, 1);
  own.text("--addresses", "FILE", "More names, in the format of ibacm_addr.cfg", given.address_file);
  own.text("--hosts", "FILE", "Other hosts' GIDs, in the format of ibacm_hosts.data", given.hosts_file);
  own.text("--routes", "FILE", "Paths, in the format of ibacm_route.data", given.route_file);
  own.flag("--routes-from-group", "Take the path to a name or IP address from the multicast group, not from the SA",
           given.routes_from_group);
  add_port_options(own, given.port);
}

}  // namespace madbind::tools
