// Lists the hosts, and the path to each.    madbind run --sm -- ./sa_query
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <iostream>

#include <madbind/sa/client.hpp>
#include <madbind/text.hpp>

namespace asio = boost::asio;
using namespace madbind;

asio::awaitable<void> list_hosts() {
  const vendor ports = vendor::open(co_await asio::this_coro::executor).value();
  const sa::client administrator = sa::client::open(ports).value();

  const auto hosts = co_await administrator.async_get_table(sa::node_query{.type = node_type::channel_adapter});
  for (const sa::node_record host : hosts) {
    const auto path = co_await administrator.async_get(sa::path_query{.dlid = host.lid, .slid = ports.port().lid});
    std::cout << "LID " << raw(host.lid) << " is " << to_string(path.dgid) << ", on SL " << +path.sl << '\n';
  }
  std::cout << hosts.size() << " hosts\n";
}

int main() try {
  asio::io_context context;
  asio::co_spawn(context, list_hosts(), [](const std::exception_ptr& failed) {
    if (failed) std::rethrow_exception(failed);
  });
  context.run();
} catch (const failure& problem) {
  std::cerr << problem.what() << '\n';
  return 1;
}
