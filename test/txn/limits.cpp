// Each default limit of a port at its edge and past it, with a cap on the memory of the whole process.
#include <sys/resource.h>

#include <deque>

#include <madbind/link.hpp>

#include "station.hpp"
#include "two_hosts.hpp"

namespace madbind::test {
namespace {

constexpr limits defaults{};

template <rlim_t Mebibytes>
struct memory_cap {
  memory_cap() {
    ::getrlimit(RLIMIT_AS, &before);
    const rlimit capped{Mebibytes << 20, before.rlim_max};
    BOOST_TEST_REQUIRE(::setrlimit(RLIMIT_AS, &capped) == 0);
  }
  memory_cap(const memory_cap&) = delete;
  memory_cap& operator=(const memory_cap&) = delete;
  ~memory_cap() { ::setrlimit(RLIMIT_AS, &before); }

  rlimit before{};
};

BOOST_AUTO_TEST_SUITE(default_limits)

BOOST_FIXTURE_TEST_CASE(unsolicited_transfers, memory_cap<256>) {
  station peer;
  station port;
  peer.submit(txn::operation_kind::one_way, sa_message(method::send, 1000), peer_address);
  message first = peer.sent_one();
  const auto accepts = [&](std::uint16_t from) {
    ++first.header().tid;
    port.hear(first, {.lid = lid{from}});
    return port.sent_one().headers<wire::mad>().rmpp.type == wire::rmpp_type::ack;
  };
  for (std::uint16_t from = 1; from <= 4; ++from) {
    std::size_t accepted = 0;
    while (accepted < 5000 && accepts(from)) ++accepted;
    BOOST_TEST(accepted == 1024U);
  }
  BOOST_TEST(!accepts(5));
}

BOOST_FIXTURE_TEST_CASE(unsolicited_bytes, memory_cap<256>) {
  two_hosts hosts;
  bind_handle client = hosts.bind_at("host1", as_client);
  const bind_handle never_reads = hosts.bind_at("host2", as_server);
  const auto send = [&](std::size_t size) {
    message outgoing = request_of(0, method::send);
    outgoing.resize_data(size - outgoing.bytes().size());
    outcome sent;
    client.async_send(to_host2, std::move(outgoing), sent.handler());
    hosts.run();
    return sent.code;
  };
  BOOST_TEST(send(defaults.unsolicited_bytes_per_peer + 1) == errc::transfer_stopped);
  BOOST_TEST(!send(defaults.unsolicited_bytes_per_peer));
  BOOST_TEST(!send(defaults.unsolicited_bytes - defaults.unsolicited_bytes_per_peer));
  BOOST_TEST(send(1000) == errc::transfer_stopped);
}

/// Replies that nobody acknowledges. Returns how many were taken.
std::size_t reply_until_refused(station& port, std::uint16_t peer, std::size_t size) {
  for (std::size_t taken = 0;; ++taken) {
    message reply = sa_message(method::get_table_response, 0);
    reply.resize_data(size - reply.bytes().size() - 1);
    reply.header().tid = port.operations.size();
    txn::operation& op = port.submit(txn::operation_kind::reply, std::move(reply), {.lid = lid{peer}});
    if (pending(op)) continue;
    BOOST_TEST(failed_with(op, errc::queue_full));
    return taken;
  }
}

BOOST_FIXTURE_TEST_CASE(outgoing_bytes_per_peer, memory_cap<512>) {
  station port;
  BOOST_TEST(reply_until_refused(port, 1, 1 << 20) == 128U);
  BOOST_TEST(reply_until_refused(port, 2, 1 << 20) == 128U);
  for (int wait = 0; wait < 10; ++wait) {
    port.sent();
    port.pass(10s);
  }
  for (txn::operation& ended : port.operations) ended.message = {};
  BOOST_TEST(reply_until_refused(port, 1, 200 << 20) == 1U);
}

BOOST_FIXTURE_TEST_CASE(outgoing_bytes_always_leave_room_for_another_peer, memory_cap<256>) {
  station port{{.limits = {.outgoing_bytes = 64 << 20}}};
  for (std::uint16_t peer = 1; peer <= 6; ++peer) BOOST_TEST(reply_until_refused(port, peer, 1 << 20) == 64U >> peer);
  std::size_t taken = 0;
  while (pending(port.submit(txn::operation_kind::one_way, sa_message(method::send, 1 << 20), peer_address))) ++taken;
  BOOST_TEST(taken == 64U);
}

BOOST_FIXTURE_TEST_CASE(receive_backlog_is_shared_between_peers, memory_cap<256>) {
  station port;
  const message request = sa_message(method::get);
  for (std::size_t count = 0; count < 4 * defaults.receive_backlog; ++count) {
    port.hear(request, {.lid = lid{1}});
    if (count % 64 == 0) port.hear(request, {.lid = static_cast<lid>(2 + (count % 5))});
  }
  std::size_t all = 0;
  std::size_t from_others = 0;
  for (; const auto next = received_by(port.engine); ++all) from_others += next->peer().lid != lid{1} ? 1U : 0U;
  BOOST_TEST(all == defaults.receive_backlog);
  BOOST_TEST(from_others == 1024U);
  BOOST_TEST(port.counters().dropped_overload == (3 * defaults.receive_backlog) + 1024);
}

BOOST_FIXTURE_TEST_CASE(admission_is_bounded_with_every_lid_asking_and_more_gids_than_that, memory_cap<256>) {
  station port;
  port.engine.admit_queries(only_agent, {{4, 1h}, 0, true});
  message query = sa_message(method::get);
  for (std::uint64_t count = 0; count < 400'000; ++count) {
    query.header().tid = count;
    address from{.lid = static_cast<lid>(1 + (count % 49'000))};
    if (count >= 200'000) from.grh = global_route{.gid = {default_subnet_prefix, guid{count}}};
    port.hear(query, from);
    port.pass(10us);
    if (message next; count % 4 == 0 && port.engine.poll_received(only_agent, next, port.now))
      port.engine.release(next, port.now, port.now);
  }
  const txn::admission::report state = port.engine.admissions().front()->describe(port.now);
  BOOST_TEST(state.waiting == defaults.receive_backlog);
  BOOST_TEST(state.peers == 65'536U);
  BOOST_TEST(state.since_start.admitted == 100'000U);
  BOOST_TEST(port.counters().dropped_overload == 300'000 - defaults.receive_backlog);
}

BOOST_FIXTURE_TEST_CASE(reply_bytes, memory_cap<2560>) {
  two_hosts hosts;
  bind_handle client = hosts.bind_at("host1", as_client);
  bind_handle server = hosts.bind_at("host2", as_server);
  const auto fetch = [&](std::size_t size) {
    server.async_receive([&server, size](error_code, const message& request) {
      message reply = make_reply(request);
      reply.resize_data(size - wire::data_offset(test_class));
      reply.bytes().back() = std::byte{7};
      server.async_reply(std::move(reply), [](error_code, const message&) {});
    });
    outcome fetched;
    client.async_request(to_host2, request_of(8), fetched.handler());
    hosts.run();
    return fetched;
  };
  BOOST_TEST(fetch(defaults.reply_bytes + 1).is(errc::message_too_large));
  const outcome whole = fetch(defaults.reply_bytes);
  BOOST_TEST(whole.is({}));
  BOOST_TEST(whole.value.bytes().size() == 1U << 30);
  BOOST_TEST(whole.value.bytes().back() == std::byte{7});
}

BOOST_FIXTURE_TEST_CASE(pending_requests, memory_cap<1024>) {
  two_hosts hosts;
  bind_handle client = hosts.bind_at("host1", as_client);
  bind_handle server = hosts.bind_at("host2", as_server);
  echo(server);
  const message request = request_of(8);
  std::size_t answered = 0;
  for (std::size_t count = 0; count < defaults.pending_requests; ++count)
    client.async_request(to_host2, request,
                         [&answered](error_code code, const message&) { answered += code ? 0U : 1U; });
  outcome one_more;
  client.async_request(to_host2, request, one_more.handler());
  hosts.run_for(1h);
  BOOST_TEST(one_more.is(errc::queue_full));
  BOOST_TEST(answered == 1'000'000U);
}

struct linking_hosts {
  linking_hosts() { accept(); }

  vendor at(std::string_view node) {
    return vendor::open(io.get_executor(), {.custom_transport = fabric.attach(node).value()}).value();
  }
  void run_for(duration span) { fabric.run_for(io, span); }

  void accept() {
    listener.async_accept([this](result<link::connection> made) {
      if (!made) return;
      accepted.push_back(std::move(*made));
      accept();
    });
  }
  void connect(const vendor& from) {
    link::connector{from}.async_connect({.lid = server.port().lid}, [this](result<link::connection> made) {
      if (made) connected.push_back(std::move(*made));
    });
  }

  sim::fabric fabric = [] {
    sim::fabric made = sim::fabric::open("fat-tree:3", {.simulated_time = true}).value();
    made.bring_up().value();
    return made;
  }();
  asio::io_context io;
  vendor server = at("host2");
  link::listener listener = link::listener::open(server).value();
  std::deque<link::connection> accepted;
  std::deque<link::connection> connected;
};

BOOST_FIXTURE_TEST_CASE(a_listeners_negotiations_are_shared_between_peers, memory_cap<1024>) {
  linking_hosts hosts;
  for (int count = 0; count < 600; ++count) {
    hosts.connect(hosts.at("host1"));
    hosts.run_for(1ms);
  }
  BOOST_TEST(hosts.connected.size() == 512U);
  hosts.connect(hosts.at("host3"));
  hosts.run_for(1ms);
  BOOST_TEST(hosts.connected.size() == 513U);
}

BOOST_FIXTURE_TEST_CASE(a_links_unsent_data, memory_cap<2560>) {
  linking_hosts hosts;
  hosts.connect(hosts.at("host1"));
  hosts.run_for(1ms);
  std::size_t sent = 0;
  for (auto refusal = std::make_shared<error_code>(); *refusal != errc::queue_full; ++sent) {
    hosts.connected.at(0).async_send(bytes(64 << 20), [refusal](const result<void>& ended) {
      if (!ended) *refusal = ended.error().code();
    });
    hosts.run_for(1ms);
  }
  BOOST_TEST(sent == 33U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
