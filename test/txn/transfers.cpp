#include <functional>

#include "station.hpp"

namespace madbind::test {
namespace {

using type = wire::rmpp_type;

const wire::rmpp_header& rmpp_of(const message& packet) { return packet.headers<wire::mad>().rmpp; }

/// Two engines back to back. The client is LID 7 to the server, and the server LID 7 to the client.
struct two_ends {
  explicit two_ends(const txn::settings& of_client = {}, const txn::settings& of_server = {})
      : client{of_client}, server{of_server} {}

  void exchange() {
    for (bool moved = true; moved;) {
      moved = false;
      for (auto [from, to] : {std::pair{&client, &server}, {&server, &client}}) {
        for (const message& packet : from->sent()) {
          moved = true;
          wire.push_back(packet);
          if (!loses(packet)) to->hear(packet);
        }
      }
    }
  }
  void pass(duration span, duration step = 10ms) {
    for (; span > 0s; span -= step) {
      client.pass(step);
      server.pass(step);
      exchange();
    }
  }
  message received() {
    exchange();
    return must(received_by(server.engine));
  }
  txn::operation& answer(std::size_t size) {
    message reply = make_reply(received());
    reply.set_data(pattern(size, 5));
    return server.reply(std::move(reply));
  }
  void lose_once(const std::function<bool(const message&)>& which) {
    loses = [which, lost = false](const message& packet) mutable { return !lost && (lost = which(packet)); };
  }

  station client;
  station server;
  std::function<bool(const message&)> loses = [](const message&) { return false; };
  std::vector<message> wire;
};

bool is_ack_of(const message& packet, std::uint32_t segment) {
  return packet.is_rmpp() && rmpp_of(packet).type == type::ack && rmpp_of(packet).segment == segment;
}

BOOST_FIXTURE_TEST_SUITE(transfers, two_ends)

BOOST_AUTO_TEST_CASE(a_table_of_any_size_arrives_whole) {
  for (const std::size_t size : {0U, 1U, 199U, 200U, 201U, 400U, 12'800U, 13'000U, 13'001U, 300'000U}) {
    const txn::operation& op = client.ask(sa_message(method::get_table));
    const txn::operation& reply = answer(size);
    exchange();
    BOOST_TEST(succeeded(op));
    BOOST_TEST(succeeded(reply));
    BOOST_TEST(same(op.message.data(), pattern(size, 5)));
  }
  BOOST_TEST(server.counters().segments_resent == 0U);
}

BOOST_AUTO_TEST_CASE(a_double_sided_transfer_turns_around_with_ack_0) {
  message request = sa_message(method::get_multi, 100);
  request.header().attribute = raw(sa_attribute::multipath_record);
  const txn::operation& op = client.ask(request);
  answer(64);
  exchange();
  std::vector<std::tuple<int, type, std::uint32_t>> seen;
  seen.reserve(wire.size());
  for (const message& packet : wire)
    seen.emplace_back(raw(packet.method()), rmpp_of(packet).type, rmpp_of(packet).segment);
  BOOST_TEST(seen == (decltype(seen){{0x14, type::data, 1},
                                     {0x94, type::ack, 1},
                                     {0x14, type::ack, 0},
                                     {0x94, type::data, 1},
                                     {0x14, type::ack, 1}}),
             each_element);
  BOOST_TEST(succeeded(op));
  BOOST_TEST(op.message.attribute() == sa_attribute::path_record);
}

BOOST_AUTO_TEST_CASE(ack_0_is_repeated_on_each_timeout_and_carries_one) {
  const txn::operation& op = client.ask(sa_message(method::get_multi), {.timeout = 100ms, .retries = 2, .backoff = 1});
  exchange();
  BOOST_TEST(client.last_reply_timeout == 100ms);
  pass(300ms);
  BOOST_TEST(std::ranges::count_if(wire, [](const message& packet) { return is_ack_of(packet, 0); }) == 3);
  BOOST_TEST(failed_with(op, errc::timed_out));
  BOOST_TEST(server.counters().transfers_received == 1U);
}

BOOST_AUTO_TEST_CASE(the_responder_does_not_wait_for_ack_0) {
  loses = [](const message& packet) { return is_ack_of(packet, 0); };
  const txn::operation& op = client.ask(sa_message(method::get_multi, 1000));
  answer(1000);
  exchange();
  BOOST_TEST(succeeded(op));
}

BOOST_AUTO_TEST_CASE(a_lost_plain_reply_to_an_rmpp_request_is_sent_again) {
  const txn::operation& op = client.ask(sa_message(method::get_multi, 1000));
  message refusal = make_reply(received(), mad_status{0x0200});
  refusal.set_rmpp(false);
  lose_once([](const message& packet) { return !packet.is_rmpp(); });
  server.reply(refusal);
  pass(1s);
  BOOST_TEST(succeeded(op));
  BOOST_TEST(op.message.status() == mad_status{0x0200});
}

BOOST_AUTO_TEST_CASE(busy_after_an_rmpp_request_starts_again_under_a_new_tid) {
  const txn::operation& op = client.ask(sa_message(method::get_multi, 1000));
  const message first = received();
  server.reply(make_reply(first, mad_status::busy));
  pass(300ms);
  const message second = received();
  BOOST_TEST(second.tid() != first.tid());
  server.reply(make_reply(second));
  exchange();
  BOOST_TEST(succeeded(op));
}

BOOST_AUTO_TEST_CASE(the_kernels_refusal_of_an_unclaimed_long_request_is_its_reply) {
  const txn::operation& op = client.ask(sa_message(method::set, 1000));
  message echo = client.sent_one();
  echo.header().method = method::get_response;
  echo.header().status = raw(mad_status::unsupported_attribute);
  client.hear(echo);
  BOOST_TEST(succeeded(op));
  BOOST_TEST(op.message.status() == mad_status::unsupported_attribute);
}

BOOST_AUTO_TEST_CASE(a_repeated_request_is_suppressed_while_its_reply_is_being_sent) {
  client.ask(sa_message(method::get_table));
  const message request = received();
  message table = make_reply(request);
  table.set_data(pattern(1000));
  server.reply(table);
  server.hear(request);
  BOOST_TEST(!received_by(server.engine));
  BOOST_TEST(failed_with(server.reply(table), errc::duplicate_reply));
  server.hear(request, {.lid = lid{8}});
  BOOST_TEST(received_by(server.engine).has_value());
}

BOOST_AUTO_TEST_CASE(a_lost_final_ack_is_repaired_by_lingering_and_nothing_is_delivered_twice) {
  lose_once([](const message& packet) { return is_ack_of(packet, 5); });
  const txn::operation& op = client.submit(txn::operation_kind::one_way, sa_message(method::send, 1000), peer_address);
  BOOST_TEST(same(received().data(), pattern(1000)));
  BOOST_TEST(pending(op));
  pass(10ms);
  BOOST_TEST(succeeded(op));
  BOOST_TEST(!received_by(server.engine));
}

BOOST_AUTO_TEST_CASE(the_linger_timer_forgets_the_transaction) {
  client.submit(txn::operation_kind::one_way, sa_message(method::get_multi), peer_address);
  received();
  server.pass(10s);
  BOOST_TEST(server.engine.next_deadline() == never);
  server.hear(wire.front());
  BOOST_TEST(received_by(server.engine).has_value());
}

BOOST_AUTO_TEST_CASE(a_final_ack_that_never_comes_leaves_the_reply_unconfirmed) {
  loses = [](const message& packet) { return is_ack_of(packet, 5); };
  const txn::operation& op = client.ask(sa_message(method::get_table));
  const txn::operation& reply = answer(1000);
  pass(9s, 100ms);
  BOOST_TEST(succeeded(op));
  BOOST_TEST(failed_with(reply, errc::transfer_unconfirmed));
}

BOOST_AUTO_TEST_CASE(a_failed_transfer_drains) {
  client.submit(txn::operation_kind::one_way, sa_message(method::send, 1000), peer_address);
  const message first = client.sent_one();
  message abort = first;
  abort.headers<wire::mad>().rmpp.type = type::abort;
  server.hear(first);
  server.sent_one();
  server.hear(abort);
  server.hear(first);
  BOOST_TEST(server.sent().empty());
  server.pass(2s);
  server.hear(first);
  BOOST_TEST(is_ack_of(server.sent_one(), 1));
}

BOOST_AUTO_TEST_CASE(segments_that_nobody_awaits_make_no_state) {
  const txn::operation& op = client.ask(sa_message(method::get_table), {.timeout = 10ms, .retries = 0});
  answer(1000);
  client.pass(10ms);
  exchange();
  BOOST_TEST(failed_with(op, errc::timed_out));
  BOOST_TEST(wire.size() == 2U);
  BOOST_TEST(client.engine.next_deadline() == never);
}

BOOST_AUTO_TEST_CASE(a_reply_past_the_limit_is_stopped_and_both_ends_say_why) {
  two_ends ends{{.limits = {.reply_bytes = 1000}}};
  const txn::operation& op = ends.client.ask(sa_message(method::get_table));
  const txn::operation& reply = ends.answer(945);
  ends.exchange();
  BOOST_TEST(failed_with(op, errc::message_too_large));
  BOOST_TEST(failed_with(reply, errc::transfer_stopped));
  BOOST_TEST(ends.wire.size() == 3U);
}

BOOST_AUTO_TEST_CASE(one_peer_cannot_take_all_the_room_for_unsolicited_transfers) {
  station port{{.limits = {.unsolicited_bytes = 5000,
                           .unsolicited_transfers = 3,
                           .unsolicited_bytes_per_peer = 3000,
                           .unsolicited_transfers_per_peer = 2}}};
  const auto accepts = [&](std::uint16_t from, std::size_t size) {
    client.submit(txn::operation_kind::one_way, sa_message(method::send, size), peer_address);
    port.hear(client.sent_one(), {.lid = lid{from}});
    return rmpp_of(port.sent_one()).type == type::ack;
  };
  BOOST_TEST(!accepts(1, 2945));
  BOOST_TEST(accepts(1, 2944));
  BOOST_TEST(accepts(1, 1000));
  BOOST_TEST(!accepts(1, 1000));
  BOOST_TEST(accepts(2, 1000));
  BOOST_TEST(!accepts(3, 1000));
  port.pass(10s);
  port.sent();
  BOOST_TEST(accepts(3, 2944));
}

BOOST_AUTO_TEST_CASE(whole_messages_that_wait_to_be_received_count_against_the_limit) {
  two_ends ends{{}, {.limits = {.unsolicited_bytes = 3000}}};
  const auto send = [&ends]() -> txn::operation& {
    txn::operation& op = ends.client.submit(txn::operation_kind::one_way, sa_message(method::send, 2000), peer_address);
    ends.exchange();
    return op;
  };
  BOOST_TEST(succeeded(send()));
  BOOST_TEST(failed_with(send(), errc::transfer_stopped));
  ends.received();
  BOOST_TEST(succeeded(send()));
}

BOOST_AUTO_TEST_CASE(cancelling_or_closing_in_mid_transfer_tells_the_peer) {
  loses = [](const message& packet) { return packet.is_rmpp() && rmpp_of(packet).segment > 1; };
  txn::operation& cancelled = client.ask(sa_message(method::get_table));
  const txn::operation& stopped = answer(1000);
  exchange();
  client.engine.cancel(cancelled, client.now);
  const txn::operation& aborted = client.ask(sa_message(method::get_table));
  answer(1000);
  exchange();
  server.engine.close_agent(only_agent, errc::unbound, server.now);
  exchange();
  BOOST_TEST(failed_with(stopped, errc::transfer_stopped));
  BOOST_TEST(failed_with(aborted, errc::transfer_aborted));
}

BOOST_AUTO_TEST_CASE(a_responder_that_vanishes_in_mid_transfer_fails_the_request) {
  loses = [](const message& packet) { return packet.is_rmpp() && !(rmpp_of(packet).segment == 1); };
  const txn::operation& op = client.ask(sa_message(method::get_table));
  answer(1000);
  pass(11s, 500ms);
  BOOST_TEST(failed_with(op, errc::transfer_stalled));
}

BOOST_AUTO_TEST_CASE(with_rmpp_below_the_transport_messages_pass_whole) {
  two_ends ends{{.whole_messages = true}, {.whole_messages = true}};
  const txn::operation& op = ends.client.ask(sa_message(method::get_multi, 5000));
  ends.answer(10);
  ends.exchange();
  BOOST_TEST(ends.wire.size() == 2U);
  BOOST_TEST(succeeded(op));
  BOOST_TEST(same(op.message.data(), pattern(10, 5)));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
