#include <fmt/core.h>

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <chrono>
#include <random>

#include <madbind/text.hpp>
#include <madbind/vendor.hpp>
#include <madbind/wire/sa.hpp>

#include "tools/common_options.hpp"
#include "tools/output.hpp"
#include "tools/subcommands.hpp"

namespace madbind::tools {
namespace {

constexpr mgmt_class echo_class{0x3e};
constexpr std::uint32_t echo_oui = 0x001405;
constexpr attribute echo_attribute{0xff10};

struct echo_arguments {
  port_arguments port;
  bool serve = false;
  std::optional<lid> to_lid;
  std::optional<gid> to_gid;
  queue_pair qp{1};
  std::size_t size = 64;
};

void answer_requests(bind_handle& server, error_code& ended) {
  server.async_receive([&server, &ended](error_code code, const message& request) {
    ended = code;
    if (code) return;
    const bool understood = request.attribute() == echo_attribute;
    message reply = make_reply(request, understood ? mad_status::ok : mad_status::unsupported_attribute);
    if (understood) reply.set_data(request.data());
    server.async_reply(std::move(reply), [](error_code, const message&) {});  // The log has any failure.
    answer_requests(server, ended);
  });
}

int serve(vendor_options options) {
  // A test of any size is what this is for.
  options.limits.unsolicited_bytes = options.limits.unsolicited_bytes_per_peer = options.limits.reply_bytes;
  options.log = [](log_level level, std::string_view text) {
    if (level >= log_level::warning) say(text);
  };
  boost::asio::io_context context;
  bind_handle server = vendor::open(context.get_executor(), std::move(options))
                           .value()
                           .bind({.mgmt_class = echo_class, .methods = {method::set}, .oui = echo_oui})
                           .value();
  const port_info& port = server.port();
  const std::string place = port.link_layer == link_layer::ethernet ? to_string(port.gid) : to_string(port.lid);
  const std::string qp = port.qp == queue_pair{1} ? "" : fmt::format(" --qp {}", raw(port.qp));
  say(fmt::format("serving on {} port {}; test it with: madbind echo {}{}", port.device, port.number, place, qp));
  fmt::print("ready\n");
  finish_output();
  error_code ended;
  answer_requests(server, ended);
  context.run();
  throw std::runtime_error{"the server has stopped: " + ended.message()};
}

// On InfiniBand a packet needs a LID, which for a GID only the SA knows.
address path_to(vendor& ports, const gid& wanted, const request_options& options) {
  constexpr std::uint64_t by_both_gids_one_path = 0x100c;
  bind_handle sa = ports.bind({.mgmt_class = mgmt_class::subnet_admin}).value();
  const port_info& port = sa.port();
  message query{mgmt_class::subnet_admin, method::get, sa_attribute::path_record};
  query.headers<wire::sa_header>().component_mask = by_both_gids_one_path;
  auto& asked = query.data_as<wire::path_record>();
  asked.sgid = {port.gid.prefix, raw(port.gid.guid)};
  asked.dgid = {wanted.prefix, raw(wanted.guid)};
  asked.reversible_path_count = 1;
  const message reply = sa.request(port.sm_address(), query, options).value();
  if (reply.status() != mad_status::ok)
    throw std::runtime_error{fmt::format("the SA knows no path to {}", to_string(wanted))};
  const auto& path = reply.data_as<wire::path_record>();
  const auto key =
      std::ranges::find_if(port.pkeys, [&path](pkey own) { return same_partition(own, pkey{path.pkey.value()}); });
  return {.lid = lid{path.dlid.value()},
          .pkey_index = static_cast<std::uint16_t>(key == port.pkeys.end() ? 0 : key - port.pkeys.begin()),
          .service_level = static_cast<std::uint8_t>(path.qos_class_sl & 0xfU),
          .grh = global_route{.gid = wanted}};
}

address destination(vendor& ports, const echo_arguments& given) {
  const bool has_lids = ports.port().link_layer == link_layer::infiniband;
  if (given.to_lid && !has_lids) throw std::runtime_error{"an Ethernet port has no LIDs; name the peer by its GID"};
  address to{.lid = given.to_lid.value_or(lid{})};
  if (given.to_gid) to.grh = {.gid = *given.to_gid};
  if (given.to_gid && has_lids) to = path_to(ports, *given.to_gid, given.port.requests);
  to.qp = given.qp;
  return to;
}

int echo(const echo_arguments& given) {
  if (given.serve == (given.to_lid || given.to_gid))
    throw usage_error{"give either --serve or the LID or GID of a server"};
  if (given.serve) return serve(given.port.vendor);
  if (given.size > given.port.vendor.limits.reply_bytes - wire::data_offset(echo_class)) {
    throw usage_error{"--size must be under 1 GiB, which is the most that a reply may have"};
  }

  vendor ports = vendor::open(given.port.vendor).value();
  bind_handle client = ports.bind({.mgmt_class = echo_class, .oui = echo_oui}).value();
  const address to = destination(ports, given);
  message request{echo_class, method::set, echo_attribute};
  request.resize_data(given.size);
  std::ranges::generate(request.data(), [random = std::minstd_rand{std::random_device{}()}]() mutable {
    return static_cast<std::byte>(random() >> 8);
  });
  request_options options = given.port.requests;
  // The server copies all of a long message before it starts to answer.
  if (!options.timeout) options.timeout = std::chrono::milliseconds{1000 + (given.size >> 18)};

  const auto start = std::chrono::steady_clock::now();
  const message reply = client.request(to, request, options).value();
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
  if (reply.status() != mad_status::ok) {
    throw std::runtime_error{fmt::format("{} refused with status {:#06x}; is `madbind echo --serve` running there?",
                                         to_string(to), raw(reply.status()))};
  }
  const std::span<const std::byte> returned =
      request.is_rmpp() ? reply.data() : reply.data().first(std::min(given.size, reply.data().size()));
  if (!std::ranges::equal(returned, request.data()))
    throw std::runtime_error{fmt::format("{} returned other bytes than were sent", to_string(to))};
  fmt::print("{} bytes to {} and back in {:.3f} ms over {}; {} retries, {} segments resent\n", given.size,
             to_string(to), taken.count(), ports.transport_name(), client.counters().retries,
             client.counters().segments_resent);
  return 0;
}

}  // namespace

void add_echo(command& top) {
  command own = top.add("echo", "Test a path with a message of any size", "madbind echo --serve\nmadbind echo 7 --size 1000000    # on another node");
  auto& given = own.performs<echo_arguments>(echo);
  own.checked("DEST", "", "The server's LID or GID", "a unicast LID or a GID", [&given](const std::string& text) {
    given.to_lid = parse_lid(text);
    given.to_gid = parse_gid(text);
    return given.to_gid || (given.to_lid && is_unicast(*given.to_lid));
  });
  const option serve = own.flag("--serve", "Answer until stopped; prints ready once it does", given.serve);
  own.number<std::size_t>("--size", "N", "The bytes to send. Default: 64", given.size).excludes(serve);
  own.number<std::uint32_t>("--qp", "N", "The queue pair of a server on verbs. Default: 1", given.qp, 1, 0xfffffe).excludes(serve);
  add_port_options(own, given.port);
}

}  // namespace madbind::tools
