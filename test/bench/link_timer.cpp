// link_timer serve DEVICE
// link_timer latency|bandwidth|idle DEVICE GID rc|verbs SIZE COUNT
//
// Measures a link as ib_send_lat and ib_send_bw measure a queue pair: the median of half a round trip in microseconds,
// and the MiB a second of messages that go one way. idle gives the percent of a core over COUNT seconds.
#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <chrono>
#include <ctime>
#include <iostream>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include <madbind/link.hpp>
#include <madbind/text.hpp>

namespace {

using namespace madbind;
using bytes = std::vector<std::byte>;
using seconds = std::chrono::duration<double>;
using std::chrono::steady_clock;

constexpr std::size_t largest_echo = 4096;

void must_succeed(const result<void>& outcome) { outcome.value(); }

void serve(const std::shared_ptr<link::connection>& peer) {
  peer->async_receive([peer](result<bytes> got) {
    if (!got) return;
    if (got->size() <= largest_echo) peer->async_send(std::move(*got), must_succeed);
    serve(peer);
  });
}

void accept(link::listener& listener) {
  listener.async_accept([&listener](result<link::connection> made) {
    serve(std::make_shared<link::connection>(std::move(made).value()));
    accept(listener);
  });
}

class client {
public:
  client(boost::asio::io_context& io, link::connection peer) : io_{io}, peer_{std::move(peer)} {}

  double latency(std::size_t size, std::size_t count) {
    std::vector<seconds> trips(count);
    for (seconds& trip : trips) {
      const auto began = steady_clock::now();
      round_trip(size);
      trip = steady_clock::now() - began;
    }
    std::ranges::sort(trips);
    return trips[count / 2].count() * 1e6 / 2;
  }

  /// Until the peer's program has the last message.
  double bandwidth(std::size_t size, std::size_t count) {
    std::vector<bytes> messages(count, bytes(size, std::byte{1}));
    const auto began = steady_clock::now();
    for (bytes& next : messages) peer_.async_send(std::move(next), must_succeed);
    round_trip(0);
    return static_cast<double>(size * count) / (1 << 20) / seconds{steady_clock::now() - began}.count();
  }

  double idle(std::size_t count) {
    round_trip(0);
    const std::clock_t began = std::clock();
    io_.run_for(std::chrono::seconds{count});
    const double used = static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC;
    round_trip(0);
    return 100 * used / static_cast<double>(count);
  }

private:
  void round_trip(std::size_t size) {
    std::optional<std::size_t> returned;
    peer_.async_receive([&returned](const result<bytes>& got) { returned = got.value().size(); });
    peer_.async_send(bytes(size), must_succeed);
    while (!returned) io_.run_one();
    if (returned != size) throw std::runtime_error{"another message came back"};
  }

  boost::asio::io_context& io_;
  link::connection peer_;
};

int run(const std::vector<std::string>& words) {
  boost::asio::io_context io{1};
  const vendor ports = vendor::open(io.get_executor(), {.device = words.at(1)}).value();
  if (words[0] == "serve") {
    link::listener listener = link::listener::open(ports).value();
    accept(listener);
    std::cout << "ready\n" << std::flush;
    io.run();
    return 0;
  }
  const std::optional<gid> to = parse_gid(words.at(2));
  if (!to) return 2;
  std::optional<link::connection> made;
  link::connector{ports, {.transports = {words.at(3) == "rc" ? link::rc() : link::verbs()}}}.async_connect(
      {.grh = global_route{.gid = *to}}, [&made](result<link::connection> got) { made = std::move(got).value(); });
  while (!made) io.run_one();
  if (made->transport() != words[3]) throw std::runtime_error{"the link is on " + made->transport()};
  client measured{io, std::move(*made)};
  const std::size_t size = std::stoul(words.at(4));
  const std::size_t count = std::stoul(words.at(5));
  if (words[0] == "latency") std::cout << measured.latency(size, count) << '\n';
  if (words[0] == "bandwidth") std::cout << measured.bandwidth(size, count) << '\n';
  if (words[0] == "idle") std::cout << measured.idle(count) << '\n';
  return 0;
}

}  // namespace

int main(int argc, char** argv) try { return run({argv + 1, argv + argc}); } catch (const std::exception& problem) {
  std::cerr << "link_timer: " << problem.what() << '\n';
  return 1;
}
