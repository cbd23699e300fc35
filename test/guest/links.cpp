// Links on a kernel's RC queue pairs. These run in the guest alone.
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <future>

#include "services.hpp"
#include "shell.hpp"
#include "two_ports.hpp"

namespace madbind::test {
namespace {

std::ptrdiff_t open_descriptors() { return std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {}); }

struct linked_ports : two_ports {
  void connect(const link::options& chosen = {}) {
    link::listener listener = link::listener::open(server_side, chosen).value();
    listener.async_accept(accepted.handler());
    link::connector{client_side, chosen}.async_connect(to_server, connected.handler());
    BOOST_TEST_REQUIRE(finish(connected).succeeded());
    BOOST_TEST_REQUIRE(finish(accepted).succeeded());
  }
  template <class Value>
  kept<Value>& finish(kept<Value>& awaited) {
    run_until([&awaited] { return awaited.outcome.has_value(); });
    return awaited;
  }
  link::connection& near() { return connected.outcome->value(); }
  link::connection& far() { return accepted.outcome->value(); }
  kept<bytes> receive(link::connection& from) {
    kept<bytes> next;
    from.async_receive(next.handler());
    return finish(next);
  }
  static void send(link::connection& by, bytes data) {
    by.async_send(std::move(data), [](const result<void>& /*either*/) {});
  }

  kept<link::connection> connected;
  kept<link::connection> accepted;
};

BOOST_FIXTURE_TEST_SUITE(links, linked_ports)

// The queue pairs do not retry a receiver that is not ready, so one such frame would break the link.
BOOST_AUTO_TEST_CASE(a_burst_at_one_credit_arrives_in_order_and_a_close_loses_none_and_leaves_nothing) {
  const std::ptrdiff_t before = open_descriptors();
  connect({.receive_credits = 1});
  BOOST_TEST(near().transport() == "rc");
  BOOST_TEST(far().transport() == "rc");
  const auto size_of = [](unsigned number) { return number % 100 == 50 ? 65'535U + (number / 100) : number; };
  for (unsigned number = 0; number < 300; ++number) send(near(), pattern(size_of(number), number));
  kept<void> closed;
  near().async_close(closed.handler());
  for (unsigned number = 0; number < 300; ++number)
    BOOST_TEST_REQUIRE(same(receive(far()).outcome->value(), pattern(size_of(number), number)));
  BOOST_TEST(finish(closed).succeeded());
  BOOST_TEST(receive(far()).code() == errc::link_closed);
  BOOST_TEST(open_descriptors() == before);
}

BOOST_AUTO_TEST_CASE(an_idle_link_sleeps_and_its_destructor_tells_the_peer) {
  connect();
  io.restart();
  BOOST_TEST(io.run_for(2s) < 40U);
  connected.outcome.reset();
  BOOST_TEST(receive(far()).code() == errc::link_closed);
}

BOOST_AUTO_TEST_CASE(a_child_that_destroys_its_copy_leaves_the_link_alone) {
  connect();
  const pid_t child = ::fork();
  if (child == 0) {
    connected.outcome.reset();
    ::_exit(0);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  BOOST_TEST(status == 0);
  send(far(), pattern(100'000));
  BOOST_TEST(same(receive(near()).outcome->value(), pattern(100'000)));
}

// Each outage outlasts three of the adapter's tries. The last begins in the middle of a frame.
BOOST_AUTO_TEST_CASE(outages_lose_nothing) {
  connect();
  const auto repeats = [] {
    unsigned count = 0;
    std::ifstream{"/sys/class/infiniband/rxe0/ports/1/hw_counters/completer_retry_err"} >> count;
    return count;
  };
  for (const char* cut : {"tc qdisc add dev veth0 root netem loss 100%", "tc qdisc add dev veth1 root netem loss 100%",
                          "tc qdisc add dev veth0 root netem loss gemodel 10% 0%"}) {
    const unsigned before = repeats();
    shell(cut);
    send(near(), pattern(300'000));
    send(far(), pattern(300'000, 1));
    run_until([&] { return repeats() >= before + 3; });
    shell("tc qdisc del dev veth0 root 2>/dev/null || tc qdisc del dev veth1 root");
    BOOST_TEST(same(receive(far()).outcome->value(), pattern(300'000)));
    BOOST_TEST(same(receive(near()).outcome->value(), pattern(300'000, 1)));
  }
}

BOOST_AUTO_TEST_CASE(a_cut_breaks_the_link_at_both_ends) {
  connect({.patience = 2s});
  shell("tc qdisc add dev veth0 root netem loss 100%");
  BOOST_TEST(receive(far()).code() == errc::link_broken);
  BOOST_TEST(receive(near()).code() == errc::link_broken);
  shell("tc qdisc del dev veth0 root");
}

BOOST_AUTO_TEST_CASE(ports_with_different_mtus_use_the_smaller) {
  shell("ip link set veth0 mtu 4200");
  connect();
  BOOST_TEST(near().transport() == "rc");
  send(near(), pattern(100'000));
  BOOST_TEST(same(receive(far()).outcome->value(), pattern(100'000)));
  shell("ip link set veth0 mtu 1500");
}

BOOST_AUTO_TEST_CASE(a_device_that_is_removed_under_load_ends_the_link_at_both_ends) {
  connect({.patience = 2s});
  kept<void> sent;
  near().async_send(bytes(20'000'000), sent.handler());
  io.restart();
  io.run_for(20ms);
  // On a thread, since the kernel waits for the device's users to leave.
  std::future<void> deletion = std::async(std::launch::async, shell, "rdma link delete rxe0");
  const error_code code = finish(sent).code();
  BOOST_TEST((code == errc::port_gone || code == errc::link_broken), code.message());
  BOOST_TEST(receive(far()).code() == errc::link_broken);
  run_until([this] { return client.ended() == errc::port_gone; });
  deletion.get();
  shell("rdma link add rxe0 type rxe netdev veth0");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
