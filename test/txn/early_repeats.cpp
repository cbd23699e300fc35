// Copies of SMPs that seem lost, on a transport with the rules of the Linux umad device.
#include <map>

#include "station.hpp"
#include "txn/pacing/repeatable.hpp"

namespace madbind::test {
namespace {

message smp_for(method verb, attribute about, std::uint32_t modifier = 0) {
  message smp{mgmt_class::subnet_directed, verb, about, modifier};
  smp.set_route({1});
  return smp;
}

struct copying_station : station {
  explicit copying_station(std::size_t places = 128)
      : station{{.limits = {.port_smp_window = places}, .holds_tids = true}} {}

  /// Sends that and a second SMP, of which only the second is answered. Returns the first as it was sent.
  message lose(const message& smp, const request_options& options = {}) {
    ask(smp, options, directed);
    ask(smp_for(method::get, smp_attribute::node_description), {}, directed);
    const std::vector<message> both = sent();
    pass(100us);
    hear(make_reply(both.at(1)), directed);
    return both.at(0);
  }
  [[nodiscard]] const txn::operation& lost() const { return operations.front(); }

  message table_block = smp_for(method::set, smp_attribute::linear_forwarding_table, 7);
};

BOOST_FIXTURE_TEST_SUITE(early_repeats, copying_station)

BOOST_AUTO_TEST_CASE(a_copy_has_a_tid_of_its_own_and_its_reply_has_the_callers) {
  table_block.header().tid = 77;
  lose(table_block, {.keep_tid = true});
  const message copy = sent_one();
  BOOST_TEST(copy.modifier() == 7U);
  BOOST_TEST(copy.tid() != tid{77});
  hear(make_reply(copy), directed);
  BOOST_TEST(succeeded(lost()));
  BOOST_TEST(lost().message.tid() == tid{77});
  BOOST_TEST(lost().message.tries() == 1U);
  BOOST_TEST(counters().smps_repeated_early == 1U);
  BOOST_TEST(counters().retries == 1U);

  ask(table_block, {.keep_tid = true}, directed);
  BOOST_TEST(sent_one().tid() != tid{77});  // The kernel still holds that one.
}

BOOST_AUTO_TEST_CASE(the_reply_to_the_first_packet_still_counts) {
  const message first = lose(table_block);
  const message copy = sent_one();
  hear(make_reply(first), directed);
  BOOST_TEST(succeeded(lost()));
  hear(make_reply(copy), directed);
  BOOST_TEST(counters().dropped_unmatched == 1U);
}

BOOST_AUTO_TEST_CASE(the_expiry_of_a_copy_uses_up_no_try) {
  const message first = lose(table_block, {.retries = 1});
  const message copy = sent_one();
  BOOST_TEST(last_reply_timeout == 20ms);
  engine.handle_expired(only_agent, copy.header(), now);
  BOOST_TEST(sent().empty());
  now += 200ms;
  engine.handle_expired(only_agent, first.header(), now);
  BOOST_TEST(sent_one().tid() == first.tid());
  BOOST_TEST(pending(lost()));
}

BOOST_AUTO_TEST_CASE(a_new_cable_gets_as_long_as_the_slowest_device_has_lately_needed) {
  const auto probe = [this](std::uint8_t port) {
    message smp = smp_for(method::get, smp_attribute::node_info);
    smp.set_route({port});
    ask(smp, {}, directed);
    return sent_one();
  };
  const auto answer_many_quickly = [&] {
    for (int count = 0; count < 200; ++count) {
      const message quick = probe(1);
      pass(100us);
      hear(make_reply(quick), directed);
    }
  };
  /// Returns whether the probe was copied before its reply came.
  const auto answer_slowly = [&](std::uint8_t port) {
    const message slow = probe(port);
    pass(70ms);
    const bool was_copied = !sent().empty();
    hear(make_reply(slow), directed);
    answer_many_quickly();
    return was_copied;
  };
  answer_many_quickly();
  BOOST_TEST(answer_slowly(2));
  BOOST_TEST(!answer_slowly(3));
  pass(5s);
  BOOST_TEST(answer_slowly(4));
}

BOOST_AUTO_TEST_CASE(a_long_queue_stops_the_copies_until_repeats_are_quick_again_or_it_is_forgotten) {
  /// Its first try is lost, and the reply to its retry takes that long.
  const auto retry = [this](duration round_trip) {
    const message first = lose(table_block, {.window = 2});
    pass(250ms);
    engine.handle_expired(only_agent, first.header(), now);
    const message again = sent_one();
    pass(round_trip);
    hear(make_reply(again), directed);
  };
  const auto is_copied = [this] {
    const message first = lose(table_block);
    const bool was_copied = !sent().empty();
    hear(make_reply(first), directed);
    return was_copied;
  };
  retry(9ms);
  BOOST_TEST(is_copied());
  retry(50ms);
  BOOST_TEST(!is_copied());
  retry(100us);
  BOOST_TEST(!is_copied());
  retry(100us);
  BOOST_TEST(is_copied());
  retry(50ms);
  pass(5s);
  BOOST_TEST(is_copied());
}

BOOST_AUTO_TEST_CASE(after_many_unanswered_packets_the_retries_let_a_slow_queue_drain) {
  station port;
  port.ask(table_block, {}, directed);
  port.hear(make_reply(port.sent_one()), directed);
  for (std::uint8_t exit = 1; exit <= 6; ++exit) {
    table_block.set_route({1, exit});
    port.ask(table_block, {.timeout = 200ms, .retries = 3, .backoff = 1}, directed);
  }
  // A switch that takes 50 ms for each packet is the slowest that four SMPs in flight do not time out on.
  time_point queue_ends = port.now;
  std::map<tid, int> tries;
  std::size_t second_timeout = 0;
  for (duration passed{}; passed < 5s; passed += 1ms, port.pass(1ms)) {
    for (const message& packet : port.sent()) {
      queue_ends = std::max(queue_ends, port.now) + 50ms;
      if (passed >= 200ms && passed < 400ms) ++second_timeout;
      if (++tries[packet.tid()] == 4) BOOST_TEST(queue_ends <= port.now + 200ms);
    }
  }
  BOOST_TEST(second_timeout == 1U);
  BOOST_TEST(std::ranges::count(tries, 4, &std::pair<const tid, int>::second) == 6);
  BOOST_TEST(port.counters().timeouts == 6U);
}

BOOST_AUTO_TEST_CASE(a_slow_reply_to_a_retry_pauses_the_port_for_one_timeout) {
  const auto sent_after_retry = [this](duration round_trip) {
    const message first = lose(smp_for(method::set, attribute{0xff90}), {.timeout = 200ms});
    pass(200ms);
    engine.handle_expired(only_agent, first.header(), now);
    const message again = sent_one();
    pass(round_trip);
    hear(make_reply(again), directed);
    ask(table_block, {}, directed);
    return sent();
  };
  hear(make_reply(sent_after_retry(9ms).at(0)), directed);
  BOOST_TEST(sent_after_retry(10ms).empty());
  ask(smp_for(method::get, smp_attribute::sm_info), {}, directed);
  BOOST_TEST(sent_one().attribute() == smp_attribute::sm_info);
  pass(199ms);
  BOOST_TEST(sent().empty());
  BOOST_TEST(engine.next_deadline() <= now + 1ms);
  pass(1ms);
  BOOST_TEST(sent_one().modifier() == 7U);
}

BOOST_AUTO_TEST_CASE(a_request_with_no_retries_is_sent_once) {
  lose(table_block, {.retries = 0});
  BOOST_TEST(sent().empty());
}

BOOST_AUTO_TEST_CASE(a_change_of_state_waits_for_its_timeout) {
  message arm = smp_for(method::set, smp_attribute::port_info);
  wire::port_bits::state.set(arm.data_as<wire::port_info>(), port_state::armed);
  lose(arm);
  pass(200ms);
  BOOST_TEST(sent().empty());
}

BOOST_AUTO_TEST_CASE(only_a_set_that_does_the_same_a_second_time_is_repeatable) {
  const auto port_info_with = [](void (*edit)(wire::port_info&)) {
    message set = smp_for(method::set, smp_attribute::port_info);
    edit(set.data_as<wire::port_info>());
    return txn::is_repeatable(set);
  };
  namespace bits = wire::port_bits;
  BOOST_TEST(port_info_with([](wire::port_info& info) { info.lid = 5; }));
  BOOST_TEST(!port_info_with([](wire::port_info& info) { info.m_key = 5; }));
  BOOST_TEST(!port_info_with([](wire::port_info& info) { bits::client_reregister.set(info, true); }));
  BOOST_TEST(
      !port_info_with([](wire::port_info& info) { bits::physical_state.set(info, wire::physical_state::polling); }));

  message switch_info = smp_for(method::set, smp_attribute::switch_info);
  BOOST_TEST(txn::is_repeatable(switch_info));
  wire::switch_bits::port_state_change.set(switch_info.data_as<wire::switch_info>(), true);
  BOOST_TEST(!txn::is_repeatable(switch_info));
  BOOST_TEST(!txn::is_repeatable(smp_for(method::set, smp_attribute::sm_info)));
  BOOST_TEST(!txn::is_repeatable(smp_for(method::set, attribute{0xff90})));
}

BOOST_AUTO_TEST_CASE(a_packet_that_the_kernel_still_waits_for_keeps_its_place) {
  copying_station narrow{4};
  narrow.lose(table_block);
  narrow.hear(make_reply(narrow.sent_one()), directed);
  narrow.pass(20ms);
  for (int count = 0; count < 4; ++count) narrow.ask(table_block, {.window = 4}, directed);
  BOOST_TEST(narrow.sent().size() == 3U);
  narrow.pass(230ms);
  BOOST_TEST(narrow.sent().size() == 1U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
