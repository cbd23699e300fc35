// What every transport must do. It is written once, and run for each pair of them.
#include <boost/asio/bind_cancellation_slot.hpp>

#include "two_ports.hpp"

namespace madbind::test {
namespace {

BOOST_FIXTURE_TEST_SUITE(conformance, two_ports)

BOOST_AUTO_TEST_CASE(a_request_names_its_sender_and_its_reply_finds_the_way_back) {
  outcome asked;
  client.async_request(to_server, request_of(216), {.timeout = 20s}, asked.handler());
  const message request = next_request();
  const address expected = address_of(client.port(), server.port());
  BOOST_TEST(request.peer().qp == expected.qp);
  BOOST_TEST(request.peer().pkey_index == expected.pkey_index);
  BOOST_TEST(request.peer().grh.has_value() == expected.grh.has_value());
  if (expected.grh) BOOST_TEST(must(request.peer().grh).gid == expected.grh->gid);
  if (!expected.grh) BOOST_TEST(request.peer().lid == expected.lid);
  BOOST_TEST(same(request.data(), pattern(216)));
  server.async_reply(make_reply(request), ignore);
  BOOST_TEST(await(asked).is({}));
}

BOOST_AUTO_TEST_CASE(messages_keep_their_exact_size_across_segment_and_window_boundaries) {
  echo(server);
  for (const std::size_t size : {0U, 1U, 216U, 217U, 14'040U, 14'041U, 100'000U}) {
    message request = request_of(size);
    request.set_rmpp(true);
    const outcome asked = ask(request);
    BOOST_TEST(asked.is({}));
    BOOST_TEST(same(asked.value.data(), pattern(size)));
  }
}

BOOST_AUTO_TEST_CASE(far_more_requests_than_any_queue_holds_all_complete) {
  echo(server);
  std::vector<outcome> all(2000);
  for (outcome& each : all) client.async_request(to_server, request_of(8), {.timeout = 20s}, each.handler());
  run_until([this] { return client.counters().requests_pending == 0; });
  for (const outcome& each : all) BOOST_TEST_REQUIRE(each.is({}));
  BOOST_TEST(client.counters().retries == 0U);
}

BOOST_AUTO_TEST_CASE(a_retry_keeps_its_tid_and_is_not_refused) {
  outcome asked;
  client.async_request(to_server, request_of(8), {.timeout = 50ms, .retries = 12}, asked.handler());
  const message first = next_request();
  BOOST_TEST(next_request().tid() == first.tid());
  echo(server);
  BOOST_TEST(await(asked).is({}));
  BOOST_TEST(client.counters().send_failures == 0U);
}

BOOST_AUTO_TEST_CASE(silence_ends_in_a_timeout_after_every_try) {
  const outcome asked = ask(request_of(8), {.timeout = 10ms, .retries = 2});
  BOOST_TEST(asked.is(errc::timed_out));
  BOOST_TEST(asked.value.tries() == 3U);
}

BOOST_AUTO_TEST_CASE(busy_is_retried) {
  outcome asked;
  client.async_request(to_server, request_of(8), {.timeout = 300ms}, asked.handler());
  server.async_reply(make_reply(next_request(), mad_status::busy), ignore);
  echo(server);
  BOOST_TEST(await(asked).is({}));
  BOOST_TEST(asked.value.tries() > 1U);
}

BOOST_AUTO_TEST_CASE(a_cancelled_request_neither_blocks_its_tid_nor_answers_the_next) {
  message own = request_of(8);
  own.header().tid = 42;
  asio::cancellation_signal stop;
  outcome first;
  client.async_request(to_server, own, {.timeout = 1min, .keep_tid = true},
                       asio::bind_cancellation_slot(stop.slot(), first.handler()));
  const message abandoned = next_request();
  stop.emit(asio::cancellation_type::terminal);
  BOOST_TEST(await(first).is(asio::error::operation_aborted));
  server.async_reply(make_reply(abandoned, mad_status::invalid_value), ignore);
  run_until([this] { return client.counters().dropped_unmatched == 1; });
  echo(server);
  const outcome second = ask(own, {.timeout = 20s, .keep_tid = true});
  BOOST_TEST(second.is({}));
  BOOST_TEST(second.value.status() == mad_status::ok);
}

BOOST_AUTO_TEST_CASE(a_plain_error_reply_arrives_after_a_plain_or_a_long_request) {
  for (const std::size_t size : {8U, 5000U}) {
    outcome asked;
    client.async_request(to_server, request_of(size), {.timeout = 5s}, asked.handler());
    message refusal = make_reply(next_request(), mad_status::invalid_value);
    refusal.set_rmpp(false);
    server.async_reply(refusal, ignore);
    BOOST_TEST(await(asked).is({}));
    BOOST_TEST(asked.value.status() == mad_status::invalid_value);
  }
}

BOOST_AUTO_TEST_CASE(requests_are_routed_by_class_and_oui_and_an_unclaimed_one_is_refused) {
  bind_options rival = as_server;
  BOOST_TEST(server_side.bind(rival).error().code() == errc::in_use);
  message other = request_of(8);
  other.headers<wire::vendor_header>().oui = rival.oui = 0x0002c9;
  BOOST_TEST(ask(other).value.status() == mad_status::unsupported_attribute);
  bind_handle second = server_side.bind(rival).value();
  echo(second);
  const outcome asked = ask(other);
  BOOST_TEST(asked.is({}));
  BOOST_TEST(asked.value.status() == mad_status::ok);
}

BOOST_AUTO_TEST_CASE(a_table_in_the_sa_class_reaches_the_bind_that_asked) {
  bind_handle sa = server_side.bind({.mgmt_class = mgmt_class::subnet_admin, .methods = {method::get_table}}).value();
  std::vector<bind_handle> askers;
  std::array<outcome, 2> asked;
  for (std::uint32_t index = 0; index < asked.size(); ++index) {
    askers.push_back(client_side.bind({.mgmt_class = mgmt_class::subnet_admin}).value());
    askers.back().async_request(to_server, {mgmt_class::subnet_admin, method::get_table, attribute{0x11}, index},
                                {.timeout = 20s}, asked.at(index).handler());
    sa.async_receive([&sa](error_code, const message& query) {
      message table = make_reply(query);
      table.set_data(pattern(20'000, query.modifier()));
      sa.async_reply(std::move(table), ignore);
    });
  }
  for (std::uint32_t index = 0; index < asked.size(); ++index)
    BOOST_TEST(same(await(asked.at(index)).value.data(), pattern(20'000, index)));
}

BOOST_AUTO_TEST_CASE(a_one_way_message_arrives_whole) {
  outcome sent;
  client.async_send(to_server, request_of(30'000, method::send), sent.handler());
  BOOST_TEST(same(next_request().data(), pattern(30'000)));
  BOOST_TEST(await(sent).is({}));
}

BOOST_AUTO_TEST_CASE(unbinding_fails_what_is_pending_and_frees_the_methods) {
  outcome asked;
  client.async_request(to_server, request_of(8), {.timeout = 1min}, asked.handler());
  next_request();
  client = client_side.bind(as_client).value();
  BOOST_TEST(await(asked).is(errc::unbound));
  server.unbind();
  server = server_side.bind(as_server).value();
  echo(server);
  BOOST_TEST(ask(request_of(8)).is({}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
