#include "station.hpp"

namespace madbind::test {
namespace {

message port_info(std::uint32_t number = 3) {
  return {mgmt_class::subnet, method::get, smp_attribute::port_info, number};
}
message counters_query() { return {mgmt_class::performance, method::get, attribute{0x12}}; }

message directed_get(std::initializer_list<std::uint8_t> route) {
  message smp{mgmt_class::subnet_directed, method::get, smp_attribute::node_info};
  smp.set_route(route);
  return smp;
}

message redirect_for(const message& request, std::uint16_t to_lid, std::uint16_t partition = 0x8005,
                     std::uint32_t qp = 0x4d) {
  message reply = make_reply(request, mad_status::redirect);
  reply.header().attribute = raw(attribute::class_port_info);
  auto& target = reply.data_as<wire::class_port_info>().redirect;
  target = {.gid = {},
            .traffic_class_sl_flow = 3U << 20,
            .lid = to_lid,
            .pkey = partition,
            .hop_limit = 0,
            .qp = qp,
            .qkey = 0x1234};
  return reply;
}

BOOST_FIXTURE_TEST_SUITE(requests, station)

BOOST_AUTO_TEST_CASE(a_reply_completes_its_request_once_whatever_the_upper_tid) {
  const txn::operation& op = ask(port_info());
  message reply = make_reply(sent_one());
  reply.header().tid |= 0xabcdULL << 32;
  reply.set_data(pattern(64));
  hear(reply);
  hear(reply);
  BOOST_TEST(succeeded(op));
  BOOST_TEST(same(op.message.data(), pattern(64)));
  BOOST_TEST(finished() == 1U);
  BOOST_TEST(counters().dropped_unmatched == 1U);
  BOOST_TEST(engine.next_deadline() == never);
}

BOOST_AUTO_TEST_CASE(another_class_tid_direction_or_agent_does_not_match) {
  const txn::operation& op = ask(counters_query());
  const message request = sent_one();
  message other = make_reply(request);
  other.header().mgmt_class = mgmt_class::baseboard;
  hear(other);
  other = make_reply(request);
  other.header().tid += 1;
  hear(other);
  engine.handle_packet(agent_id{2}, peer_address, make_reply(request).bytes(), now);
  hear(request);
  BOOST_TEST(pending(op));
  BOOST_TEST(counters().dropped_unmatched == 3U);
  BOOST_TEST(received_by(engine).has_value());
}

BOOST_AUTO_TEST_CASE(a_reply_may_come_from_another_lid_or_gid_and_says_which) {
  const address routed{.lid = lid{7}, .grh = global_route{.gid = {0xfec0, guid{1}}}};
  const address alias{.lid = lid{9}, .grh = global_route{.gid = {0xfec0, guid{2}}}};
  for (const auto& [asked, answering] : {std::pair{peer_address, address{.lid = lid{64}}}, {routed, alias}}) {
    const txn::operation& op = ask(counters_query(), {}, asked);
    hear(make_reply(sent_one()), answering);
    BOOST_TEST(succeeded(op));
    BOOST_TEST(op.message.peer() == answering);
  }
}

BOOST_AUTO_TEST_CASE(retries_keep_the_tid_back_off_and_end_in_a_timeout) {
  const txn::operation& op = ask(port_info(), {.timeout = 100ms, .retries = 2, .backoff = 3});
  const tid first = sent_one().tid();
  for (const duration wait : {100ms, 300ms}) {
    pass(wait - 1ns);
    BOOST_TEST(sent().empty());
    pass(1ns);
    BOOST_TEST(sent_one().tid() == first);
  }
  pass(900ms);
  BOOST_TEST(failed_with(op, errc::timed_out));
  BOOST_TEST(op.message.tries() == 3U);
}

BOOST_AUTO_TEST_CASE(each_request_has_its_own_timeout) {
  const txn::operation& slow = ask(port_info(1), {.timeout = 500ms, .retries = 0});
  const txn::operation& usual = ask(port_info(2), {.timeout = 200ms, .retries = 0});
  const std::vector<message> both = sent();
  pass(400ms);
  for (const message& request : both) hear(make_reply(request));
  BOOST_TEST(succeeded(slow));
  BOOST_TEST(failed_with(usual, errc::timed_out));
}

BOOST_AUTO_TEST_CASE(the_timeout_starts_at_sending_and_the_deadline_at_submission) {
  station narrow{{.limits = {.gmp_window = 1}}};
  narrow.ask(counters_query(), {.timeout = 1s, .retries = 0});
  const txn::operation& patient = narrow.ask(counters_query(), {.timeout = 10ms, .retries = 0});
  const txn::operation& hurried = narrow.ask(counters_query(), {.deadline = 500ms});
  narrow.sent_one();
  narrow.pass(500ms);
  BOOST_TEST(failed_with(hurried, errc::deadline_exceeded));
  BOOST_TEST(hurried.message.tries() == 0U);
  narrow.pass(500ms);
  narrow.hear(make_reply(narrow.sent_one()));
  BOOST_TEST(succeeded(patient));
}

BOOST_AUTO_TEST_CASE(busy_waits_and_is_charged_to_the_retries) {
  const txn::operation& op = ask(sa_message(method::get), {.timeout = 100ms, .retries = 1});
  hear(make_reply(sent_one(), mad_status::busy));
  BOOST_TEST(sent().empty());
  pass(100ms);
  hear(make_reply(sent_one(), mad_status::busy));
  BOOST_TEST(failed_with(op, errc::busy));

  const txn::operation& raw_op = ask(sa_message(method::get), {.retry_busy = false});
  hear(make_reply(sent_one(), mad_status::busy));
  BOOST_TEST(succeeded(raw_op));
  BOOST_TEST(raw_op.message.status() == mad_status::busy);
}

BOOST_AUTO_TEST_CASE(a_redirect_is_followed_with_its_p_key_turned_into_an_index) {
  const txn::operation& op = ask(counters_query());
  hear(redirect_for(sent_one(), 20));
  const message again = sent_one();
  const address expected{.lid = lid{20}, .qp = queue_pair{0x4d}, .qkey = 0x1234, .pkey_index = 1, .service_level = 3};
  BOOST_TEST(again.peer() == expected);
  hear(make_reply(again), expected);
  BOOST_TEST(succeeded(op));
}

BOOST_AUTO_TEST_CASE(a_redirect_to_a_gid_is_followed_with_a_grh) {
  ask(counters_query());
  message redirect = redirect_for(sent_one(), 20);
  auto& target = redirect.data_as<wire::class_port_info>().redirect;
  target.gid.prefix = 0xfec0'0000'0000'0001;
  target.gid.guid = 0x77;
  target.traffic_class_sl_flow = 0xab3'12345;
  hear(redirect);
  const global_route used = sent_one().peer().grh.value_or(global_route{});
  BOOST_TEST(used.gid == (gid{0xfec0'0000'0000'0001, guid{0x77}}));
  BOOST_TEST(used.flow_label == 0x12345U);
  BOOST_TEST(used.traffic_class == 0xab);
}

BOOST_AUTO_TEST_CASE(redirects_are_bounded_and_checked) {
  const txn::operation& looping = ask(counters_query(), {.redirects = 2});
  for (int round = 0; round < 3; ++round) hear(redirect_for(sent_one(), 7));
  BOOST_TEST(failed_with(looping, errc::too_many_redirects));
  for (const auto& [to, partition, qp] : {std::tuple<std::uint16_t, std::uint16_t, std::uint32_t>{0, 0xffff, 1},
                                          {9, 0, 1},
                                          {9, 0x8006, 1},
                                          {9, 0xffff, 0}}) {
    const txn::operation& op = ask(counters_query());
    hear(redirect_for(sent_one(), to, partition, qp));
    BOOST_TEST(failed_with(op, errc::unusable_redirect));
  }
  const txn::operation& own_business = ask(counters_query(), {.redirects = 0});
  hear(redirect_for(sent_one(), 20));
  BOOST_TEST(succeeded(own_business));
  BOOST_TEST(own_business.message.status() == mad_status::redirect);
}

BOOST_AUTO_TEST_CASE(the_answer_to_another_question_is_never_a_success) {
  const txn::operation& op = ask(port_info(3), {.timeout = 1s, .retries = 0});
  const message request = sent_one();
  std::array wrong{make_reply(request), make_reply(request), make_reply(request)};
  wrong[0].header().modifier = 4;
  wrong[1].header().attribute = raw(smp_attribute::node_info);
  wrong[2].header().method = method::report_response;
  for (const message& reply : wrong) hear(reply);
  BOOST_TEST(counters().dropped_invalid_reply == 3U);
  pass(1s);
  BOOST_TEST(failed_with(op, errc::invalid_reply));
}

BOOST_AUTO_TEST_CASE(the_right_answer_still_counts_after_a_wrong_one) {
  const txn::operation& op = ask(port_info(3));
  message reply = make_reply(sent_one());
  reply.header().modifier = 4;
  hear(reply);
  reply.header().modifier = 3;
  hear(reply);
  BOOST_TEST(succeeded(op));
}

BOOST_AUTO_TEST_CASE(trap_repress_and_baseboard_sends_are_replies) {
  for (message request : {message{mgmt_class::subnet, method::trap, attribute::notice},
                          {mgmt_class::baseboard, method::send, attribute{0x20}}}) {
    const txn::operation& op = ask(std::move(request));
    hear(make_reply(sent_one()));
    BOOST_TEST(succeeded(op));
  }
}

BOOST_AUTO_TEST_CASE(a_dead_node_holds_up_nothing_else) {
  for (int count = 0; count < 50'000; ++count) ask(counters_query());
  BOOST_TEST(sent().size() == 64U);
  ask(counters_query(), {}, {.lid = lid{8}});
  ask(sa_message(method::get));
  ask(port_info());
  reply(make_reply(counters_query()));
  BOOST_TEST(sent().size() == 4U);
  engine.close_agent(only_agent, errc::unbound, now);
  BOOST_TEST(finished() == 50'004U);
  BOOST_TEST(counters().requests_pending == 0U);
}

BOOST_AUTO_TEST_CASE(each_unknown_route_has_its_own_window_and_credits_pass_on_in_order) {
  for (std::uint32_t count = 0; count < 20; ++count) {
    message smp = directed_get({1, 2});
    smp.header().modifier = count;
    ask(smp, {.window = 16}, directed);
  }
  const std::vector<message> first = sent();
  BOOST_TEST(first.size() == 16U);
  ask(directed_get({1, 3}), {}, directed);
  sent_one();
  hear(make_reply(first[0]), directed);
  BOOST_TEST(sent_one().modifier() == 16U);
}

BOOST_AUTO_TEST_CASE(an_smp_does_not_wait_behind_other_traffic_for_a_slow_transport) {
  for (std::uint16_t to = 1; to < 1000; ++to) ask(counters_query(), {}, {.lid = lid{to}});
  ask(port_info());
  const auto batch = engine.poll_packets(now);
  BOOST_TEST(
      std::ranges::any_of(batch.first(2), [](const txn::packet& next) { return next.peer.qp == queue_pair{0}; }));
}

BOOST_AUTO_TEST_CASE(past_the_limit_new_requests_are_refused_and_none_is_evicted) {
  station small{{.limits = {.pending_requests = 100}}};
  for (int count = 0; count < 100; ++count) small.ask(counters_query());
  BOOST_TEST(failed_with(small.ask(counters_query()), errc::queue_full));
  BOOST_TEST(pending(small.ask(port_info())));
  BOOST_TEST(small.finished() == 1U);
}

BOOST_AUTO_TEST_CASE(cancelling_works_at_every_stage_and_frees_the_credit) {
  station narrow{{.limits = {.gmp_window = 1}}};
  std::array ops{&narrow.ask(counters_query()), &narrow.ask(counters_query()), &narrow.ask(counters_query()),
                 &narrow.ask(counters_query())};
  const message first = narrow.sent_one();
  narrow.engine.cancel(*ops[2], now);  // Queued.
  narrow.engine.cancel(*ops[0], now);  // Awaiting.
  narrow.engine.cancel(*ops[1], now);  // Ready.
  narrow.engine.cancel(*ops[0], now);
  narrow.hear(make_reply(first));
  narrow.hear(make_reply(narrow.sent_one()));
  BOOST_TEST(narrow.finished() == 4U);
  BOOST_TEST(std::ranges::count(ops, txn::outcome::cancelled, &txn::operation::outcome) == 3);
  BOOST_TEST(succeeded(*ops[3]));
}

BOOST_AUTO_TEST_CASE(a_kept_tid_gives_way_when_it_is_in_use) {
  message own = port_info();
  own.header().tid = 0x1234;
  ask(own, {.keep_tid = true});
  BOOST_TEST(sent_one().tid() == tid{0x1234});
  ask(own, {.keep_tid = true});
  BOOST_TEST(sent_one().tid() != tid{0x1234});
}

BOOST_AUTO_TEST_CASE(a_refused_packet_fails_its_operation_and_only_that) {
  const txn::operation& first = ask(port_info());
  const txn::operation& second = ask(port_info());
  BOOST_TEST(engine.poll_packets(now).size() == 2U);
  BOOST_TEST(engine.packet_failed(now) == &first);
  BOOST_TEST(first.outcome == txn::outcome::send_failed);
  hear(make_reply(sent_one()));
  BOOST_TEST(succeeded(second));
}

BOOST_AUTO_TEST_CASE(an_operation_may_be_cancelled_and_freed_while_its_packet_waits_for_the_transport) {
  ask(port_info());
  BOOST_TEST(engine.poll_packets(now).size() == 1U);
  engine.cancel(operations.front(), now);
  BOOST_TEST(finished() == 1U);
  operations.clear();
  BOOST_TEST(engine.packet_failed(now) == nullptr);
  BOOST_TEST(finished() == 0U);
}

BOOST_AUTO_TEST_CASE(a_plain_send_completes_only_when_the_transport_has_taken_it) {
  const txn::operation& op =
      submit(txn::operation_kind::one_way, {mgmt_class::communication, method::send, attribute{0x10}}, peer_address);
  BOOST_TEST(engine.poll_packets(now).size() == 1U);
  BOOST_TEST(pending(op));
  engine.packets_sent(1, now);
  BOOST_TEST(succeeded(op));
}

BOOST_AUTO_TEST_CASE(a_port_that_goes_down_fails_all_but_smps) {
  const txn::operation& gmp = ask(counters_query());
  const txn::operation& smp = ask(port_info());
  sent();
  engine.handle_port({.carries_gmps = false}, now);
  const txn::operation& later = ask(counters_query());
  BOOST_TEST(sent().empty());
  BOOST_TEST(failed_with(gmp, errc::port_down));
  BOOST_TEST(failed_with(later, errc::port_down));
  BOOST_TEST(pending(smp));
}

BOOST_AUTO_TEST_CASE(what_cannot_be_sent_is_refused_at_submission) {
  BOOST_TEST(failed_with(ask(make_reply(port_info())), errc::invalid_message));
  BOOST_TEST(failed_with(ask(message{pattern(10)}), errc::invalid_message));
  BOOST_TEST(failed_with(ask(message{pattern(300)}), errc::invalid_message));
  BOOST_TEST(failed_with(ask(port_info(), {.timeout = 0s}), errc::invalid_argument));
  BOOST_TEST(failed_with(ask(port_info(), {.backoff = 0.5}), errc::invalid_argument));
  BOOST_TEST(sent().empty());
  const txn::operation& endless = ask(port_info(), {.timeout = duration::max(), .deadline = duration::max()});
  sent_one();
  pass(24h);
  BOOST_TEST(pending(endless));
}

BOOST_AUTO_TEST_CASE(malformed_packets_are_counted_and_dropped) {
  message version = counters_query();
  version.header().base_version = 2;
  message hops = directed_get({});
  hops.header().hop_count = 64;
  const message whole = counters_query();
  for (const message& bad : {version, hops, message{whole.bytes().first(255)}, message{bytes{}}, message{pattern(257)}})
    hear(bad);
  BOOST_TEST(counters().dropped_malformed == 5U);
  BOOST_TEST(!received_by(engine));
}

BOOST_AUTO_TEST_CASE(a_reader_that_falls_behind_costs_counted_drops_and_no_completions) {
  station slow{{.limits = {.receive_backlog = 10}}};
  const txn::operation& own = slow.ask(port_info());
  for (int count = 0; count < 25; ++count) slow.hear(counters_query());
  slow.hear(make_reply(slow.sent_one()));
  BOOST_TEST(slow.counters().dropped_overload == 15U);
  BOOST_TEST(succeeded(own));
}

BOOST_AUTO_TEST_SUITE_END()

/// The rules of the Linux umad device.
struct holding_station : station {
  holding_station() : station{{.holds_tids = true}} {}
};

BOOST_FIXTURE_TEST_SUITE(a_transport_that_holds_tids, holding_station)

BOOST_AUTO_TEST_CASE(a_retry_waits_for_the_report_of_expiry) {
  ask(port_info(), {.timeout = 100ms});
  const message first = sent_one();
  BOOST_TEST(last_reply_timeout == 100ms);
  pass(500ms);
  BOOST_TEST(sent().empty());
  engine.handle_expired(only_agent, first.header(), now);
  BOOST_TEST(sent_one().tid() == first.tid());
}

BOOST_AUTO_TEST_CASE(if_the_report_never_comes_the_retry_takes_a_new_tid) {
  ask(port_info(), {.timeout = 100ms});
  const message first = sent_one();
  pass(2100ms);
  BOOST_TEST(sent_one().tid() != first.tid());
}

// As Linux 6.17 does by default: 16 are on their way, and the rest wait with their timers not started.
BOOST_AUTO_TEST_CASE(a_request_that_waits_in_the_kernel_is_neither_repeated_nor_failed) {
  const request_options options{.timeout = 1s, .retries = 0, .window = 64};
  for (std::uint16_t silent = 100; silent < 108; ++silent) {
    for (int count = 0; count < 64; ++count) ask(sa_message(method::report), options, {.lid = lid{silent}});
  }
  for (int count = 0; count < 64; ++count) ask(sa_message(method::report), options);
  const std::vector<message> in_kernel = sent();
  BOOST_TEST_REQUIRE(in_kernel.size() == 9U * 64);
  for (std::span rest{in_kernel}; !rest.empty(); rest = rest.subspan(16)) {
    pass(1s);
    for (const message& report : rest.first(16)) {
      if (report.peer() == peer_address) hear(make_reply(report));
      if (report.peer() != peer_address) engine.handle_expired(only_agent, report.header(), now);
    }
    BOOST_TEST_REQUIRE(sent().empty());
  }
  BOOST_TEST(counters().requests_answered == 64U);
  BOOST_TEST(counters().timeouts == 8U * 64);
}

BOOST_AUTO_TEST_CASE(a_request_may_also_wait_behind_those_that_were_cancelled) {
  for (int count = 0; count < 64; ++count) ask(sa_message(method::get), {.timeout = 10s, .window = 64});
  sent();
  for (txn::operation& op : operations) engine.cancel(op, now);
  const txn::operation& last = ask(sa_message(method::get), {.timeout = 100ms, .retries = 0});
  sent_one();
  pass(40s);
  BOOST_TEST(pending(last));
  pass(10min);
  BOOST_TEST(failed_with(last, errc::timed_out));
}

BOOST_AUTO_TEST_CASE(a_reply_that_is_turned_down_ends_the_hold) {
  ask(port_info(), {.timeout = 100ms});
  const message first = sent_one();
  hear(make_reply(first, mad_status::busy));
  pass(100ms);
  BOOST_TEST(sent_one().tid() == first.tid());
}

BOOST_AUTO_TEST_CASE(a_cancelled_tid_is_out_of_use_until_it_lapses) {
  message own = port_info();
  own.header().tid = 5;
  txn::operation& first = ask(own, {.keep_tid = true});
  sent_one();
  engine.cancel(first, now);
  ask(own, {.keep_tid = true});
  BOOST_TEST(sent_one().tid() != tid{5});
  engine.handle_expired(only_agent, own.header(), now);
  ask(own, {.keep_tid = true});
  BOOST_TEST(sent_one().tid() == tid{5});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
