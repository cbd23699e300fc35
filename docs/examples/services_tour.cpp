// The code of services.md and inspecting.md, as one program. It pulls a cable, so it needs a simulated fabric.
//     madbind run --sm -- ./services_tour
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <iostream>

#include <madbind/inspect/checks.hpp>
#include <madbind/inspect/walk.hpp>
#include <madbind/link.hpp>
#include <madbind/sa/client.hpp>
#include <madbind/sa/events.hpp>
#include <madbind/sim.hpp>

namespace asio = boost::asio;
using namespace madbind;

void rethrow(const std::exception_ptr& failed) {
  if (failed) std::rethrow_exception(failed);
}

asio::awaitable<void> query(vendor ports) {
  const sa::client administrator = sa::client::open(ports).value();
  const auto switches = co_await administrator.async_get_table(sa::node_query{.type = node_type::switch_node});
  for (const sa::node_record node : switches) std::cout << "switch " << node.description.view() << '\n';
  const auto path = co_await administrator.async_get(sa::path_query{.dlid = lid{7}, .slid = ports.port().lid});
  std::cout << "the MTU to LID 7 is " << sa::bytes_in(path.mtu) << '\n';
}

asio::awaitable<void> look_around(vendor ports) {
  const inspect::snapshot seen = co_await inspect::async_walk(ports, {});
  for (const inspect::finding& found : audit(seen)) std::cout << to_string(found.kind) << ": " << found.text << '\n';
  const inspect::route way = trace(seen, seen.find("host1").value(), seen.at(seen.find("host30").value()).lid);
  std::cout << way.hops.size() << " switches lie on the way\n";
}

asio::awaitable<void> await_trap(vendor ports, sim::fabric fabric) {
  sa::subscription traps = sa::subscription::open(ports, {.traps = {sa::trap{65}}}).value();  // A port has gone.
  co_await traps.async_subscribed();
  fabric.unlink("host36", 1).value();
  const sa::notice notice = co_await traps.async_next();
  std::cout << "trap " << raw(notice.trap) << '\n';
}

asio::awaitable<void> accept(link::listener listener) {
  link::connection peer = co_await listener.async_accept();
  const std::vector<std::byte> received = co_await peer.async_receive();
  std::cout << received.size() << " bytes over " << peer.transport() << '\n';
  co_await peer.async_close();
}

asio::awaitable<void> connect(vendor ports, address listener_address) {
  const link::connector connector{ports};
  link::connection peer = co_await connector.async_connect(listener_address);
  co_await peer.async_send(std::vector<std::byte>(5000));
}

int main() try {
  asio::io_context context;
  const sim::fabric fabric = sim::fabric::connect().value();
  const vendor near = vendor::open(context.get_executor()).value();
  const vendor far = vendor::open(context.get_executor(), {.custom_transport = fabric.attach("host2").value()}).value();
  asio::co_spawn(context, look_around(near), rethrow);
  context.run();
  context.restart();
  asio::co_spawn(context, query(near), rethrow);
  asio::co_spawn(context, await_trap(near, fabric), rethrow);
  asio::co_spawn(context, accept(link::listener::open(far).value()), rethrow);
  asio::co_spawn(context, connect(near, {.lid = far.port().lid}), rethrow);
  context.run();
} catch (const failure& problem) {
  std::cerr << problem.what() << '\n';
  return 1;
}
