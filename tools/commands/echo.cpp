#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <random>

#include <madbind/link.hpp>
#include <madbind/sa/client.hpp>
#include <madbind/text.hpp>

#include "tools/cli/common_options.hpp"
#include "tools/cli/event_loop.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/progress.hpp"
#include "tools/commands/subcommands.hpp"

namespace madbind::tools {
namespace {

constexpr mgmt_class echo_class{0x3e};
constexpr std::uint32_t echo_oui = 0x001405;
constexpr attribute echo_attribute{0xff10};

struct echo_arguments {
  port_arguments port;
  bool serve = false;
  bool negotiate = false;
  bool json = false;
  std::optional<lid> to_lid;
  std::optional<gid> to_gid;
  queue_pair qp{1};
  std::size_t size = 64;
};

void answer_requests(bind_handle& server, event_loop& loop) {
  server.async_receive([&server, &loop](error_code code, const message& request) {
    if (code) return loop.fail({code, "the server has stopped: " + code.message()});
    const bool understood = request.attribute() == echo_attribute;
    message reply = make_reply(request, understood ? mad_status::ok : mad_status::unsupported_attribute);
    if (understood) reply.set_data(request.data());
    server.async_reply(std::move(reply), [](error_code, const message&) {});  // The log has any failure.
    answer_requests(server, loop);
  });
}

std::string choice_of(const link::connection& made, const vendor& ports) {
  std::string text = made.transport() == "qp1" ? fmt::format("stayed on QP1, over {}", ports.transport_name())
                                               : "moved to " + made.transport();
  if (made.passed_over().empty()) text += ", the first choice";
  for (const link::setback& next : made.passed_over()) {
    text += fmt::format("; {} failed {}: {}", next.transport, next.at_peer ? "at the peer" : "here", next.reason);
  }
  return base::printable(text);
}

void answer_messages(const std::shared_ptr<link::connection>& peer) {
  peer->async_receive([peer](result<std::vector<std::byte>> data) {
    if (data) peer->async_send(std::move(*data), [peer](const result<void>& /*sent*/) { answer_messages(peer); });
  });
}

void accept_links(link::listener& listener, const vendor& ports) {
  listener.async_accept([&listener, &ports](result<link::connection> made) {
    if (!made) return;
    say(fmt::format("the link with {} has {}", to_string(made->peer()), choice_of(*made, ports)));
    answer_messages(std::make_shared<link::connection>(std::move(*made)));
    accept_links(listener, ports);
  });
}

int serve_echoes(const echo_arguments& given) {
  port_arguments chosen = given.port;
  vendor_options& options = chosen.vendor;
  // A test of any size is what this is for.
  options.limits.unsolicited_bytes = options.limits.unsolicited_bytes_per_peer = options.limits.reply_bytes;
  options.log = say_warnings;
  event_loop loop;
  const local_ports ports{chosen, loop.executor()};
  bind_handle server = ports.bind({.mgmt_class = echo_class, .methods = {method::set}, .oui = echo_oui}).value();
  result<link::listener> listener = link::listener::open(ports);
  if (listener || given.negotiate) accept_links(listener.value(), ports);
  const port_info& port = server.port();
  const std::string place = port.link_layer == link_layer::ethernet ? to_string(port.gid) : to_string(port.lid);
  const std::string qp = port.qp == queue_pair{1} ? "" : fmt::format(" --qp {}", raw(port.qp));
  say(fmt::format("serving on {} port {}; test it with: madbind echo {}{}", port.device, port.number, place, qp));
  say_ready();
  answer_requests(server, loop);
  loop.run();
  return 0;
}

// On InfiniBand a packet needs a LID, which for a GID only the SA knows.
address path_to(const vendor& ports, const gid& wanted, const request_options& options) {
  const result<sa::path_record> path =
      sa::client::open(ports, {.requests = options})
          .value()
          .get(sa::path_query{.dgid = wanted, .sgid = ports.port().gid, .path_count = 1});
  if (!path) throw std::runtime_error{fmt::format("no path to {}: {}", to_string(wanted), path.error().message())};
  address to = sa::address_on(*path, ports.port());
  if (!to.grh) to.grh = {.gid = wanted};
  return to;
}

// Under some routing engines, data on another level than the SA's can close a credit loop. With no SA there is only 0.
std::uint8_t service_level_to(const vendor& ports, lid peer) {
  const result<sa::path_record> path =
      sa::client::open(ports, {.requests = {.timeout = std::chrono::milliseconds{250}, .backoff = 1}})
          .value()
          .get(sa::path_query{.dlid = peer, .slid = ports.port().lid, .reversible = true, .path_count = 1});
  return path ? path->sl : 0;
}

void fill_at_random(std::span<std::byte> data) {
  std::ranges::generate(data, [random = std::minstd_rand{std::random_device{}()}]() mutable {
    return static_cast<std::byte>(random() >> 8);
  });
}

struct journey {
  std::string transport;
  std::optional<counters> seen{};
  std::string link{};
};

void report(const echo_arguments& given, const address& to, bool matches, time_point start, const journey& how) {
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
  if (!matches) throw std::runtime_error{fmt::format("{} returned other bytes than were sent", to_string(to))};
  if (given.json) {
    constexpr auto columns = json_columns("bytes", "peer", "milliseconds", "transport", "retries", "link");
    const cell link = how.link.empty() ? cell{} : cell{how.link};
    return print_json_object(columns, {given.size, to_string(to), taken.count(), how.transport,
                                       how.seen ? cell{how.seen->retries} : cell{}, link});
  }
  if (!how.link.empty()) fmt::print("the link has {}\n", how.link);
  const std::string effort =
      how.seen ? fmt::format("; {} retries, {} segments resent", how.seen->retries, how.seen->segments_resent) : "";
  fmt::print("{} bytes to {} and back in {:.3f} ms over {}{}\n", given.size, to_string(to), taken.count(),
             how.transport, effort);
}

int echo_over_link(const echo_arguments& given, const vendor& ports, bind_handle& runner, const address& to) {
  link::options options;
  if (given.port.requests.timeout)
    options.deadline = std::min<duration>(20 * *given.port.requests.timeout, std::chrono::minutes{1});
  // Before the link is made, since the peer would hear nothing meanwhile.
  std::vector<std::byte> data(given.size);
  fill_at_random(data);
  link::connection peer = blocking<link::connection>(runner, [&](const auto& done) {
                            link::connector{ports, options}.async_connect(to, done);
                          }).value();
  const time_point start = std::chrono::steady_clock::now();
  blocking<void>(runner, [&](const auto& done) { peer.async_send(data, done); }).value();
  const auto returned =
      blocking<std::vector<std::byte>>(runner, [&](const auto& done) { peer.async_receive(done); }).value();
  report(given, peer.peer(), returned == data, start, {.transport = peer.transport(), .link = choice_of(peer, ports)});
  blocking<void>(runner, [&](const auto& done) { peer.async_close(done); }).value();
  return 0;
}

address destination(const vendor& ports, const echo_arguments& given) {
  const bool has_lids = ports.port().link_layer == link_layer::infiniband;
  if (given.to_lid && !has_lids) throw std::runtime_error{"an Ethernet port has no LIDs; name the peer by its GID"};
  address to{.lid = given.to_lid.value_or(lid{})};
  if (given.to_gid) to.grh = {.gid = *given.to_gid};
  if (given.to_gid && has_lids) to = path_to(ports, *given.to_gid, given.port.requests);
  // A link does this for itself.
  if (given.to_lid && !given.negotiate) to.service_level = service_level_to(ports, *given.to_lid);
  to.qp = given.qp;
  return to;
}

int echo(const echo_arguments& given) {
  if (given.serve == (given.to_lid || given.to_gid))
    throw usage_error{"give either --serve or the LID or GID of a server"};
  if (given.serve) return serve_echoes(given);
  if (given.size > given.port.vendor.limits.reply_bytes - wire::data_offset(echo_class)) {
    throw usage_error{"--size must be under 1 GiB, which is the most that a reply may have"};
  }

  const local_ports ports{given.port};
  bind_handle client = ports.bind({.mgmt_class = echo_class, .oui = echo_oui}).value();
  const address to = destination(ports, given);
  if (given.negotiate) return echo_over_link(given, ports, client, to);
  message request{echo_class, method::set, echo_attribute};
  request.resize_data(given.size);
  fill_at_random(request.data());
  request_options options = given.port.requests;
  // The server copies all of a long message before it starts to answer.
  if (!options.timeout) options.timeout = std::chrono::milliseconds{1000 + (given.size >> 18)};

  const auto start = std::chrono::steady_clock::now();
  const message reply = with_progress<message>(client, [&](const auto& done) {
                          client.async_request(to, request, options, [done](error_code code, message outcome) {
                            done(code ? result<message>{explain(code, outcome)} : std::move(outcome));
                          });
                        }).value();
  if (reply.status() != mad_status::ok) {
    throw std::runtime_error{fmt::format("{} refused with status {:#06x}; is `madbind echo --serve` running there?",
                                         to_string(to), raw(reply.status()))};
  }
  const std::span<const std::byte> returned =
      request.is_rmpp() ? reply.data() : reply.data().first(std::min(given.size, reply.data().size()));
  report(given, to, std::ranges::equal(returned, request.data()), start,
         {std::string{ports.transport_name()}, client.counters()});
  return 0;
}

}  // namespace

void add_echo(command& top) {
  command own = top.add("echo", "Test a path with a message of any size",
                        "madbind echo --serve\nmadbind echo 7 --size 1000000    # on another node");
  auto& given = own.performs<echo_arguments>(echo);
  own.checked("DEST", "", "The server's LID or GID", "a unicast LID or a GID", [&given](const std::string& text) {
    given.to_lid = parse_lid(text);
    given.to_gid = parse_gid(text);
    return given.to_gid || (given.to_lid && is_unicast(*given.to_lid));
  });
  const option serve = own.flag("--serve", "Answer until stopped; prints ready once it does", given.serve);
  own.flag("--negotiate", "Agree on the best transport that both ends have, and say why it is that one",
           given.negotiate);
  own.flag("--json", "Print the result as one object", given.json).excludes(serve);
  own.number<std::size_t>("--size", "N", "The bytes to send. Default: 64", given.size).excludes(serve);
  own.number<std::uint32_t>("--qp", "N", "The queue pair of a server on verbs. Default: 1", given.qp, 1, 0xfffffe)
      .excludes(serve);
  add_port_options(own, given.port);
}

}  // namespace madbind::tools
