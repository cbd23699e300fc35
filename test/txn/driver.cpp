// The driver by itself, between a channel and a front that the test scripts.
#include "txn/driver.hpp"

#include "station.hpp"

namespace madbind::test {
namespace {

/// While it is flooded, each receive brings a new request and says that more are waiting.
struct flooding_channel final : channel {
  [[nodiscard]] madbind::capabilities capabilities() const override { return {.qp1 = true}; }
  [[nodiscard]] port_info port() const override { return {.state = port_state::active}; }
  result<agent_id> register_agent(const agent_spec& /*spec*/) override { return only_agent; }
  void unregister_agent(agent_id /*agent*/) override {}
  result<void> set_sm(bool /*is_sm*/) override { return {}; }
  bool arm() override { return !flooded; }

  send_result send(std::span<const outgoing_packet> packets) override {
    return {std::min(packets.size(), room), refusal};
  }
  bool receive(channel_sink& sink) override {
    for (int count = 0; flooded && count < 16; ++count) {
      message request = sa_message(method::get);
      request.header().tid = ++last_tid;
      sink.on_packet(only_agent, peer_address, request.bytes());
    }
    return flooded;
  }

  bool flooded = true;
  std::size_t room = SIZE_MAX;
  error_code refusal;
  std::uint64_t last_tid = 0;
};

/// Answers every request that the driver admits.
struct answering_front : txn::driver::front {
  answering_front() { driver.engine().open_agent(only_agent, {method::get}); }
  answering_front(const answering_front&) = delete;
  answering_front& operator=(const answering_front&) = delete;
  virtual ~answering_front() = default;

  txn::operation& submit(txn::operation_kind kind, message outgoing) {
    txn::operation& op = operations.emplace_back();
    op.agent = only_agent;
    op.kind = kind;
    op.policy = op.policy.with({.timeout = 1s, .retries = 0});
    op.message = std::move(outgoing);
    detail::message_access::peer(op.message) = peer_address;
    driver.engine().submit(op, now);
    return op;
  }
  bool deliver() override {
    while (driver.engine().poll_finished() != nullptr) continue;
    for (message request; driver.take_request(only_agent, request); ++admitted) {
      submit(txn::operation_kind::reply, make_reply(request));
    }
    return false;
  }
  void on_gone(const error& /*cause*/) override {}
  void on_send_failed(txn::operation& /*ended*/, error_code cause) override { failures.push_back(cause); }

  void rounds(unsigned count) {
    for (; count > 0; --count) driver.round(now);
  }

  time_point now = t0;
  std::deque<txn::operation> operations;
  std::vector<error_code> failures;
  std::uint64_t admitted = 0;
  flooding_channel wire;
  txn::driver driver{wire, *this, {}};
};

BOOST_FIXTURE_TEST_SUITE(port_driver, answering_front)

BOOST_AUTO_TEST_CASE(input_that_never_ends_stops_neither_output_nor_timeouts) {
  const txn::operation& asked = submit(txn::operation_kind::request, sa_message(method::get));
  rounds(1);
  BOOST_TEST(driver.engine().counters().packets_sent == 1U);
  now += 1s;
  rounds(64);
  BOOST_TEST(failed_with(asked, errc::timed_out));
}

BOOST_AUTO_TEST_CASE(a_narrow_channel_admits_one_request_for_each_packet_that_it_takes) {
  wire.room = 2;
  rounds(20);
  const std::uint64_t before = admitted;
  rounds(100);
  BOOST_TEST(admitted - before == 200U);
  BOOST_TEST(driver.blocked());
}

BOOST_AUTO_TEST_CASE(packets_that_fail_count_as_having_left) {
  wire.room = 0;
  wire.refusal = errc::unsupported;
  rounds(20);
  const std::uint64_t before = admitted;
  rounds(100);
  BOOST_TEST(admitted - before == 100U);
}

BOOST_AUTO_TEST_CASE(a_channel_that_takes_nothing_fails_its_packets_at_the_deadline) {
  wire.flooded = false;
  wire.room = 0;
  submit(txn::operation_kind::reply, make_reply(sa_message(method::get)));
  BOOST_TEST(!driver.round(now).more);
  BOOST_TEST(driver.next_deadline() == t0 + 5s);
  now += 5s;
  rounds(1);
  BOOST_TEST(failures == std::vector<error_code>{errc::transport_stalled}, each_element);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
