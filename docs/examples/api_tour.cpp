// The code of api.md, as one program.    madbind run --sm -- ./api_tour
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <iostream>

#include <madbind/sim.hpp>
#include <madbind/text.hpp>
#include <madbind/vendor.hpp>

namespace asio = boost::asio;
using namespace madbind;

void rethrow(const std::exception_ptr& failed) {
  if (failed) std::rethrow_exception(failed);
}

asio::awaitable<void> ask_by_lid(asio::any_io_executor executor) {
  const vendor ports = vendor::open(executor).value();
  bind_handle smi = ports.bind({.mgmt_class = mgmt_class::subnet}).value();
  const message question{mgmt_class::subnet, method::get, smp_attribute::node_info};
  const message reply = co_await smi.async_request({.lid = lid{7}}, question);
  std::cout << "LID 7 has the GUID " << to_string(guid{reply.data_as<wire::node_info>().node_guid.value()}) << '\n';
}

void ask_by_route() {
  bind_handle smi = vendor::open().value().bind({.mgmt_class = mgmt_class::subnet_directed}).value();
  message smp{mgmt_class::subnet_directed, method::get, smp_attribute::node_info};
  smp.set_route({1, 7});  // Out of our port 1, then out of that switch's port 7.
  const auto info = smi.request(directed, smp).value().data_as<wire::node_info>();
  std::cout << "the second switch has " << +info.port_count << " ports\n";
}

void ask_many_at_once() {
  bind_handle smi = vendor::open().value().bind({.mgmt_class = mgmt_class::subnet}).value();
  const message question{mgmt_class::subnet, method::get, smp_attribute::node_info};
  unsigned ended = 0;
  for (std::uint16_t number = 1; number <= 48; ++number) {
    smi.async_request({.lid = lid{number}}, question, [&ended](error_code code, const message& reply) {
      if (code) std::cerr << explain(code, reply).message() << '\n';
      ++ended;
    });
  }
  smi.run_until([&ended] { return ended == 48; }).value();
  std::cout << smi.counters().requests_answered << " nodes answered\n";
}

asio::awaitable<void> echo(bind_handle& server) {
  for (;;) {
    const message request = co_await server.async_receive();
    message reply = make_reply(request);
    reply.set_data(request.data());
    server.async_reply(std::move(reply), asio::detached);
  }
}

void echo_on_a_fabric_of_our_own() {
  asio::io_context context;
  const sim::fabric fabric = sim::fabric::open("fat-tree:36", {.simulated_time = true}).value();
  fabric.bring_up().value();  // LIDs and routes, with no subnet manager.
  const vendor near =
      vendor::open(context.get_executor(), {.custom_transport = fabric.attach("host1").value()}).value();
  const vendor far = vendor::open(context.get_executor(), {.custom_transport = fabric.attach("host2").value()}).value();

  constexpr mgmt_class our_class{0x31};
  bind_handle server = far.bind({.mgmt_class = our_class, .methods = {method::set}, .oui = 0x001405}).value();
  bind_handle client = near.bind({.mgmt_class = our_class, .oui = 0x001405}).value();
  asio::co_spawn(context, echo(server), asio::detached);
  message large{our_class, method::set, attribute{0xff00}};
  large.resize_data(100'000);
  client.async_request({.lid = far.port().lid}, large, [&server](error_code code, const message& reply) {
    if (!code) std::cout << reply.data().size() << " bytes came back\n";
    server.unbind();
  });
  fabric.run(context);  // In place of context.run(), which does not move simulated time.
}

int main() try {
  asio::io_context context;
  asio::co_spawn(context, ask_by_lid(context.get_executor()), rethrow);
  context.run();
  ask_by_route();
  ask_many_at_once();
  echo_on_a_fabric_of_our_own();
} catch (const failure& problem) {
  std::cerr << problem.what() << '\n';
  return 1;
}
