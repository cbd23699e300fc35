// What a transfer costs, counted in allocations and in simulated time.
#include <boost/asio/io_context.hpp>
#include <cstdlib>
#include <map>
#include <random>

#include <madbind/sim.hpp>
#include <madbind/vendor.hpp>

#include "allocations.hpp"
#include "station.hpp"

using madbind::test::allocations;

// NOLINTBEGIN(*parameter-name): glibc's parameter names are reserved. Asio's own allocator does not use
// operator new.
extern "C" {
void* glibc_malloc(std::size_t size) asm("__libc_malloc");
void* glibc_memalign(std::size_t alignment, std::size_t size) asm("__libc_memalign");

[[gnu::visibility("default")]] void* malloc(std::size_t size) noexcept {
  ++allocations;
  return glibc_malloc(size);
}
[[gnu::visibility("default")]] void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  ++allocations;
  return glibc_memalign(alignment, size);
}
}
// NOLINTEND(*parameter-name)

namespace madbind::test {
namespace {

/// Sends 1 MB over a link that takes a packet each microsecond and has a round trip of 10 µs. Returns the time taken.
duration time_for_a_megabyte(unsigned lost_of_1000) {
  std::array<station, 2> ends{station{}, station{}};
  const txn::operation& op =
      ends[0].submit(txn::operation_kind::one_way, sa_message(method::send, 1'000'000), peer_address);
  std::multimap<time_point, std::pair<station*, message>> flights;
  std::mt19937_64 random{1};
  while (pending(op)) {
    for (station& from : ends) {
      from.pass(1us);
      const auto offered = from.engine.poll_packets(from.now);
      if (offered.empty()) continue;
      station* to = &from == ends.data() ? &ends[1] : ends.data();
      if (random() % 1000 >= lost_of_1000)
        flights.emplace(from.now + 5us, std::pair{to, message{offered[0].bytes.bytes()}});
      from.engine.packets_sent(1, from.now);
    }
    for (; !flights.empty() && flights.begin()->first <= ends[0].now; flights.erase(flights.begin())) {
      flights.begin()->second.first->hear(flights.begin()->second.second);
    }
  }
  BOOST_TEST(succeeded(op));
  return ends[0].now - t0;
}

BOOST_AUTO_TEST_SUITE(costs)

BOOST_AUTO_TEST_CASE(nothing_is_allocated_for_each_segment) {
  std::array<station, 2> ends{station{}, station{}};
  const txn::operation& op =
      ends[0].submit(txn::operation_kind::one_way, sa_message(method::send, 2'000'000), peer_address);
  const std::size_t before = allocations;
  for (std::size_t turn = 0; pending(op); ++turn) {
    txn::engine& from = ends.at(turn % 2).engine;
    const auto batch = from.poll_packets(t0);
    for (const txn::packet& next : batch)
      ends.at((turn + 1) % 2).engine.handle_packet(only_agent, peer_address, next.bytes.bytes(), t0);
    from.packets_sent(batch.size(), t0);
  }
  const std::size_t made = allocations - before;
  BOOST_TEST(succeeded(op));
  BOOST_TEST(made > 0U);
  BOOST_TEST(made < 20U);
}

BOOST_AUTO_TEST_CASE(steady_requests_allocate_nothing) {
  boost::asio::io_context context{1};
  const sim::fabric fabric = sim::fabric::open("fat-tree:4").value();
  bind_handle smi = vendor::open(context.get_executor(), {.custom_transport = fabric.attach().value()})
                        .value()
                        .bind({.mgmt_class = mgmt_class::subnet_directed, .requests = {.timeout = 1h, .window = 64}})
                        .value();
  std::size_t answered = 0;
  std::size_t before = 0;
  std::size_t made = SIZE_MAX;
  const std::function<void()> ask = [&] {
    smi.async_request(directed, {mgmt_class::subnet_directed, method::get, smp_attribute::node_info},
                      [&](error_code code, const message& /*reply*/) {
                        if (code) return;
                        if (++answered == 10'000) before = allocations;
                        if (answered == 110'000) made = allocations - before;
                        if (answered < 110'000) ask();
                      });
  };
  for (int count = 0; count < 64; ++count) ask();
  context.run();
  BOOST_TEST(before > 0U);
  BOOST_TEST_MESSAGE(made << " allocations");
  BOOST_TEST(made == 0U);
}

BOOST_AUTO_TEST_CASE(a_lost_packet_costs_round_trips_and_not_a_timeout) {
  const duration clean = time_for_a_megabyte(0);
  const duration lossy = time_for_a_megabyte(10);
  BOOST_TEST(lossy > clean);
  BOOST_TEST(lossy < 2 * clean);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
