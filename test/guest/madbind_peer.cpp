// kernel_peer's counterpart on madbind. MADBIND_TRANSPORT and MADBIND_RMPP say how. See exchange.hpp.
#include <boost/asio/io_context.hpp>
#include <set>
#include <thread>

#include <madbind/vendor.hpp>

#include "exchange.hpp"

namespace {

using namespace madbind;
using namespace std::chrono_literals;

bind_options bind_for(std::uint8_t of, method_set methods) {
  return {.mgmt_class = mgmt_class{of}, .methods = methods, .oui = of == exchange::sa_class ? 0 : exchange::oui};
}

struct server {
  void listen() {
    handle.async_receive([this](error_code code, const message& request) {
      if (code) return;
      listen();
      const std::pair key{request.peer().qp, request.modifier()};
      if (request.method() == method::send) {
        if (std::ranges::equal(request.data(), exchange::pattern(request.modifier()))) arrived.insert(key);
        return;
      }
      message reply = make_reply(request);
      const std::uint16_t asked = raw(request.attribute());
      if (asked == exchange::receipt) reply.data()[0] = static_cast<std::byte>(arrived.contains(key));
      if (asked == exchange::table) reply.set_data(exchange::pattern(request.modifier()));
      if (asked == exchange::echo) reply.set_data(request.data());
      reply.set_rmpp(asked != exchange::receipt);
      handle.async_reply(std::move(reply), [](error_code, const message&) {});
    });
  }

  bind_handle handle;
  std::set<std::pair<queue_pair, std::uint32_t>> arrived{};
};

int serve(const vendor_options& options) {
  boost::asio::io_context context;
  vendor ports = vendor::open(context.get_executor(), options).value();
  const method_set methods{method::get, method::set, method::send};
  server sa{ports.bind(bind_for(exchange::sa_class, methods)).value()};
  server other{ports.bind(bind_for(exchange::vendor_class, methods)).value()};
  sa.listen();
  other.listen();
  std::cout << "ready " << raw(ports.port().qp) << '\n' << std::flush;
  context.run();
  return 1;
}

bool exchange_once(bind_handle& client, const address& to, mgmt_class of, char kind, std::size_t size) {
  const std::vector<std::byte> content = exchange::pattern(size);
  const auto make = [&](method verb, std::uint16_t about) {
    message made{of, verb, attribute{about}, static_cast<std::uint32_t>(size)};
    if (verb != method::get) made.set_data(content);
    made.set_rmpp(verb != method::get);
    return made;
  };
  if (kind != 's') {
    const auto reply =
        client.request(to, kind == 'r' ? make(method::get, exchange::table) : make(method::set, exchange::echo));
    return reply && std::ranges::equal(reply->data(), content);
  }
  if (!client.send(to, make(method::send, exchange::echo))) return false;
  for (int tries = 0; tries < 600; ++tries, std::this_thread::sleep_for(100ms)) {
    if (const auto reply = client.request(to, make(method::get, exchange::receipt));
        reply && reply->data()[0] == std::byte{1})
      return true;
  }
  return false;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words{argv, argv + argc};
  const vendor_options options{.device = words.at(2),
                               .log = [](log_level, std::string_view text) { std::cerr << text << '\n'; }};
  if (words.at(1) == "serve") return serve(options);
  bind_options as_client = bind_for(words.at(5) == "sa" ? exchange::sa_class : exchange::vendor_class, {});
  as_client.requests = {.timeout = 2500ms, .retries = 18, .backoff = 1};  // As kernel_peer.
  bind_handle client = vendor::open(options).value().bind(as_client).value();
  address to{.qp = queue_pair{static_cast<std::uint32_t>(std::stoul(words.at(4)))}};
  if (const auto peer = parse_gid(words.at(3))) to.grh = {.gid = *peer};
  if (!to.grh) to.lid = lid{static_cast<std::uint16_t>(std::stoul(words.at(3)))};
  return exchange::run_all(
      words, [&](char kind, std::size_t size) { return exchange_once(client, to, as_client.mgmt_class, kind, size); });
}
