#include "transport/sim/served/served.hpp"

#include <poll.h>
#include <sys/resource.h>

#include <deque>
#include <random>

#include "served_fabric.hpp"
#include "testing.hpp"
#include "transport/sim/served/connection.hpp"
#include "transport/sim/served/frame.hpp"
#include "transport/sim/served/socket.hpp"

namespace madbind::test {
namespace {

/// Drives a channel as the vendor would.
struct served_client final : channel_sink {
  explicit served_client(const std::string& fabric, const agent_spec& spec = {mgmt_class::subnet_directed, 1}) {
    const auto through = sim::attach_at(sim::reach_fabric(fabric).value(), base::simulated_adapters()).value();
    link = through->open(through->ports().value().front(), [] {}).value();
    agent = link->register_agent(spec).value();
  }

  void on_packet(agent_id /*agent*/, const address& /*source*/, std::span<const std::byte> packet) override {
    in_order = in_order && (wire::view<wire::mad_header>(packet).tid & 0xffffffffU) == received;
    ++received;
  }
  void on_expired(agent_id /*agent*/, const wire::mad_header& /*sent*/) override {}
  void on_port_changed(const port_info& /*now*/, bool /*reregister*/) override {}
  void on_gone(const error& /*cause*/) override { gone = true; }

  bool send_one(attribute about = smp_attribute::node_info) {
    message request{mgmt_class::subnet_directed, method::get, about};
    request.header().tid = sent;
    const outgoing_packet packet{agent, directed, request.bytes()};
    const bool accepted = link->send({&packet, 1}).accepted == 1;
    sent += accepted ? 1 : 0;
    return accepted;
  }
  void sleep() const {
    pollfd signal{link->descriptor(), POLLIN, 0};
    if (link->arm()) BOOST_TEST_REQUIRE(::poll(&signal, 1, 60'000) == 1, "a wake-up was lost");
  }
  /// Sends as fast as the channel takes them, until every reply is in.
  void round_trips(std::uint32_t total, attribute about = smp_attribute::node_info) {
    while (received < total) {
      while (sent < total && send_one(about)) continue;
      const std::uint32_t before = received;
      link->receive(*this);
      if (received == before) sleep();
    }
  }

  std::unique_ptr<channel> link;
  agent_id agent{};
  std::uint32_t sent = 0;
  std::uint32_t received = 0;
  bool in_order = true;
  bool gone = false;
};

void expect_hang_up(int socket) {
  for (std::array<std::byte, 2048> words{}; sim::receive_message(socket, words) != 0;) {
    pollfd signal{socket, POLLIN, 0};
    BOOST_TEST_REQUIRE(::poll(&signal, 1, 60'000) == 1);
  }
}

BOOST_FIXTURE_TEST_SUITE(served, served_fabric)

BOOST_AUTO_TEST_CASE(far_more_than_the_rings_hold_passes_in_order_with_no_loss) {
  served_client client{name};
  client.round_trips(30'000);
  BOOST_TEST(client.in_order);
  BOOST_TEST(server->stats().packets == 60'000U);
}

BOOST_AUTO_TEST_CASE(a_client_that_never_reads_loses_its_own_packets_and_holds_up_nobody) {
  const served_client stalled{name, {mgmt_class::subnet_directed, 1, {method::get}}};
  served_client client{name};
  while (client.sent < 6000) {
    if (!client.send_one(smp_attribute::sm_info)) client.sleep();
  }
  client.received = client.sent;
  client.round_trips(7000);
  BOOST_TEST(client.in_order);
  BOOST_TEST(server->stats().dropped(sim::drop_cause::client_overrun) > 1000U);
}

BOOST_AUTO_TEST_CASE(nonsense_on_the_socket_or_in_the_ring_ends_that_client_alone) {
  served_client bystander{name};
  sim::connection talker = sim::connection::open(name).value();
  BOOST_TEST(talker.ask(sim::protocol::set_sm{true}).has_error());
  BOOST_TEST(talker.ask(sim::protocol::open{"host9999", 1}).has_error());
  sim::send_message(talker.socket(), pattern(77));
  expect_hang_up(talker.socket());

  sim::connection scribbler = sim::connection::open(name).value();
  base::unique_fd memory;
  BOOST_TEST(scribbler.ask(sim::protocol::open{"host1", 1}, &memory).has_value());
  BOOST_TEST(::ftruncate(memory.get(), 0) != 0);
  base::map_shared<sim::protocol::ring_pair>(memory.get())->to_fabric.written = 0x7777'7777;
  sim::ring_doorbell(scribbler.socket());
  expect_hang_up(scribbler.socket());
  bystander.round_trips(10);
  BOOST_TEST(bystander.in_order);
}

BOOST_AUTO_TEST_CASE(random_requests_and_random_slots_harm_nobody_else) {
  served_client bystander{name};
  std::mt19937 random{1};
  const auto scramble = [&random](auto& object) {
    for (std::byte& next : std::as_writable_bytes(std::span{&object, 1})) next = static_cast<std::byte>(random());
  };
  sim::connection link = sim::connection::open(name).value();
  base::unique_fd memory;
  BOOST_TEST(link.ask(sim::protocol::open{"host4", 1}, &memory).has_value());
  const std::uint32_t agent = raw(link.ask(sim::protocol::register_agent{}).value());
  const auto rings = base::map_shared<sim::protocol::ring_pair>(memory.get());
  for (unsigned round = 0; round < 200; ++round) {
    scramble(rings->to_fabric.slots);
    for (sim::protocol::slot& slot : rings->to_fabric.slots) slot.agent = agent;
    rings->to_fabric.written += sim::protocol::ring::capacity;
    sim::protocol::register_agent registration{};
    scramble(registration);
    (void)link.ask(registration);
    sim::protocol::attach_group joining{};
    scramble(joining);
    (void)link.ask(joining);
    sim::faults::set_counter setting{"host4", 1, static_cast<sim::port_counter>(random()), random()};
    (void)link.ask(sim::protocol::apply{setting});
    BOOST_TEST_REQUIRE(link.ask(sim::protocol::take_requests{}).has_value());
  }
  bystander.round_trips(10);
  BOOST_TEST(server->stats().packets >= 200U * sim::protocol::ring::capacity);
}

BOOST_AUTO_TEST_CASE(a_call_that_is_cut_short_or_too_long_or_has_an_impossible_value_is_refused) {
  using namespace sim::protocol;
  const sim::scope where{.node = "leaf1", .port = 3, .method = method::set, .count = 9};
  const std::string whole = encode(call{apply{sim::faults::delay{5ms, where}}});
  const auto back = std::get<sim::faults::delay>(std::get<apply>(must(decode<call>(whole))).wanted);
  BOOST_TEST(back.time == 5ms);
  BOOST_TEST((back.where == where));
  for (std::size_t size = 0; size < whole.size(); ++size)
    BOOST_TEST(!decode<call>(whole.substr(0, size)).has_value(), size);
  BOOST_TEST(!decode<call>(whole + '\0').has_value());
  BOOST_TEST(!decode<call>(std::string{static_cast<char>(std::variant_size_v<call>)}).has_value());
  BOOST_TEST(!decode<set_sm>("\x02").has_value());
  BOOST_TEST(!decode<add>("\xff\xff\xff\x7f and little more").has_value());
}

BOOST_AUTO_TEST_CASE(a_change_of_a_port_with_the_most_p_keys_fits_a_slot) {
  const port_info largest{.pkeys = std::vector<pkey>(sim::most_pkeys)};
  BOOST_TEST(sim::protocol::encode(largest).size() <= sizeof(sim::protocol::slot::payload));
}

BOOST_AUTO_TEST_CASE(a_client_of_another_version_is_told_so) {
  const base::unique_fd socket = sim::connect_to_fabric(name).value();
  const std::array<std::uint32_t, 100> request{sim::protocol::version - 1, 1};
  sim::send_message(socket.get(), std::as_bytes(std::span{request}));
  pollfd signal{socket.get(), POLLIN, 0};
  BOOST_TEST_REQUIRE(::poll(&signal, 1, 60'000) == 1);
  BOOST_TEST(
      mentions(sim::protocol::receive_frame(socket.get(), 0).body.error().message(), "another version of madbind"));
}

BOOST_AUTO_TEST_CASE(the_methods_and_sm_bit_of_a_client_that_has_gone_are_free_again) {
  const agent_spec responder{mgmt_class::subnet_admin, 2, {method::get}};
  served_client second{name};
  {
    const served_client first{name, responder};
    BOOST_TEST(first.link->set_sm(true).has_value());
    BOOST_TEST(second.link->register_agent(responder).error().code() == errc::in_use);
    BOOST_TEST(second.link->set_sm(true).error().code() == errc::in_use);
  }
  BOOST_TEST(second.link->register_agent(responder).has_value());
  BOOST_TEST(second.link->set_sm(true).has_value());
}

BOOST_AUTO_TEST_CASE(clients_past_the_limit_are_told_so) {
  rlimit descriptors{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &descriptors);
  std::deque<served_client> clients;
  while (clients.size() < limits{}.fabric_clients) clients.emplace_back(name);
  BOOST_TEST(mentions(sim::reach_fabric(name).error().message(), "4096 clients already (the limit fabric_clients)"));
  clients.back().round_trips(1);
}

BOOST_AUTO_TEST_CASE(when_the_fabric_ends_its_clients_see_the_port_go) {
  served_client client{name};
  server.reset();
  while (!client.gone) {
    client.sleep();
    client.link->receive(client);
  }
  BOOST_TEST(sim::reach_fabric(name).error().code() == errc::fabric_unreachable);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
