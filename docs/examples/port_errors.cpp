// Lists the hosts whose ports have counted symbol errors.    madbind run --sm -- ./port_errors
#include <iomanip>
#include <iostream>

#include <madbind/sa/client.hpp>
#include <madbind/vendor.hpp>
#include <madbind/wire/performance.hpp>

using namespace madbind;

result<wire::port_counters> read_counters(bind_handle& performance, const sa::node_record& host) {
  message question{mgmt_class::performance, method::get, performance_attribute::port_counters};
  question.data_as<wire::port_counters>().port = host.port;
  const result<message> reply = performance.request({.lid = host.lid}, question);
  if (!reply) return reply.error();
  if (reply->status() != mad_status::ok) return error{errc::unsupported, "the node refused the request"};
  return reply->data_as<wire::port_counters>();
}

int main() try {
  const vendor ports = vendor::open().value();
  const sa::client administrator = sa::client::open(ports).value();
  bind_handle performance = ports.bind({.mgmt_class = mgmt_class::performance}).value();

  const auto hosts = administrator.get_table(sa::node_query{.type = node_type::channel_adapter}).value();
  std::size_t read = 0;
  for (const sa::node_record host : hosts) {
    const result<wire::port_counters> counters = read_counters(performance, host);
    if (!counters) {
      std::cerr << counters.error().message() << '\n';
      continue;
    }
    ++read;
    if (counters->symbol_errors == 0) continue;
    std::cout << std::quoted(host.description.view()) << ": " << counters->symbol_errors << " symbol errors\n";
  }
  std::cout << "read " << read << " of " << hosts.size() << " hosts\n";
  return read == hosts.size() ? 0 : 1;
} catch (const failure& problem) {
  std::cerr << problem.what() << '\n';
  return 1;
}
