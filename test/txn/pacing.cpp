// What the pacer learns and forgets, and whom it lets pass. The rest of it is tested in vendor/port/pacing.cpp.
#include <random>

#include "station.hpp"
#include "txn/pacing/fabric_map.hpp"

namespace madbind::test {
namespace {

using hops = std::initializer_list<std::uint8_t>;

message smp_at(hops route, attribute about = smp_attribute::port_info, std::uint32_t modifier = 0) {
  message smp{mgmt_class::subnet_directed, method::get, about, modifier};
  smp.set_route(route);
  return smp;
}

struct sweeping_station : station {
  template <class Attribute>
  void exchange(const message& request, const Attribute& answer) {
    ask(request, {}, directed);
    message reply = make_reply(sent_one());
    reply.set_data(wire::bytes_of(answer));
    pass(100us);
    hear(reply, directed);
  }
  void meet(hops route, std::uint64_t node, std::uint8_t entered_by = 1) {
    wire::node_info info{};
    info.node_guid = node;
    info.local_port = entered_by;
    exchange(smp_at(route, smp_attribute::node_info), info);
  }
  void meet_one_switch_by_two_cables() {
    meet({}, 0xa);
    meet({1}, 0xb);
    meet({1, 2}, 0xc, 1);
    meet({1, 3}, 0xc, 2);
  }
  /// Whether two requests by each way go out as two, and not as four.
  bool share_a_window(const message& one, const message& other, const address& other_to = directed) {
    const std::size_t before = operations.size();
    for (int count = 0; count < 2; ++count) ask(one, {}, directed);
    for (int count = 0; count < 2; ++count) ask(other, {}, other_to);
    const std::size_t gone = sent().size();
    for (std::size_t index = before; index < operations.size(); ++index) engine.cancel(operations[index], now);
    return gone == 2;
  }
};

BOOST_FIXTURE_TEST_SUITE(pacer, sweeping_station)

BOOST_AUTO_TEST_CASE(another_answer_through_a_cable_moves_all_that_lies_beyond_it) {
  meet_one_switch_by_two_cables();
  BOOST_TEST(share_a_window(smp_at({1, 2, 9}), smp_at({1, 3, 9})));
  meet({1, 3}, 0xd);
  BOOST_TEST(!share_a_window(smp_at({1, 2}), smp_at({1, 3})));
  BOOST_TEST(!share_a_window(smp_at({1, 2, 9}), smp_at({1, 3, 9})));
  BOOST_TEST(!share_a_window(smp_at({1}), smp_at({1, 2, 2})));
  BOOST_TEST(share_a_window(smp_at({1}), smp_at({1, 2, 1})));
}

BOOST_AUTO_TEST_CASE(a_port_that_is_down_has_no_cable_any_more) {
  meet_one_switch_by_two_cables();
  wire::port_info info{};
  wire::port_bits::state.set(info, port_state::down);
  exchange(smp_at({1}, smp_attribute::port_info, 3), info);
  BOOST_TEST(!share_a_window(smp_at({1, 2}), smp_at({1, 3})));
}

BOOST_AUTO_TEST_CASE(all_is_forgotten_when_our_own_port_goes_down) {
  meet_one_switch_by_two_cables();
  engine.handle_port({.carries_gmps = false}, now);
  BOOST_TEST(!share_a_window(smp_at({1, 2}), smp_at({1, 3})));
}

BOOST_AUTO_TEST_CASE(port_info_ties_each_lid_of_a_port_to_its_device) {
  wire::port_info info{};
  info.lid = 8;
  wire::port_bits::lmc.set(info, 2);
  exchange(smp_at({1, 2}), info);
  const message by_lid{mgmt_class::subnet, method::get, smp_attribute::port_info};
  BOOST_TEST(share_a_window(smp_at({1, 2}), by_lid, {.lid = lid{11}}));
  BOOST_TEST(!share_a_window(smp_at({1, 2}), by_lid, {.lid = lid{12}}));
}

BOOST_AUTO_TEST_CASE(what_is_learned_meanwhile_lets_no_smp_overtake_another_on_its_route) {
  meet({}, 0xa);
  for (std::uint32_t number = 0; number < 4; ++number)
    ask(smp_at({1, 2}, smp_attribute::guid_info, number), {}, directed);
  const std::vector<message> first = sent();
  meet({1}, 0xb);
  ask(smp_at({1, 2}, smp_attribute::guid_info, 4), {}, directed);
  BOOST_TEST(sent().empty());
  hear(make_reply(first.at(0)), directed);
  BOOST_TEST(sent_one().modifier() == 2U);
}

BOOST_AUTO_TEST_CASE(a_reply_to_a_later_smp_frees_the_place_of_one_that_was_lost) {
  for (int count = 0; count < 9; ++count) ask(smp_at({1}), {}, directed);
  hear(make_reply(sent().at(1)), directed);
  BOOST_TEST(sent().size() == 2U);
}

BOOST_AUTO_TEST_CASE(a_program_that_keeps_four_pending_is_not_held_back_until_one_is_lost) {
  for (int count = 0; count < 512; ++count) {
    meet({1}, 0xb);
    finished();
  }
  for (int count = 0; count < 4; ++count) ask(smp_at({1}), {.retries = 0}, directed);
  const std::vector<message> four = sent();
  BOOST_TEST_REQUIRE(four.size() == 4U);
  for (const message& request : std::span{four}.subspan(1)) hear(make_reply(request), directed);
  for (int count = 0; count < 3; ++count) ask(smp_at({1}), {}, directed);
  BOOST_TEST(sent().size() == 2U);
}

BOOST_AUTO_TEST_CASE(a_device_that_is_busy_gets_no_more_work_meanwhile) {
  for (int count = 0; count < 9; ++count) ask(smp_at({1}), {}, directed);
  for (const message& request : sent()) hear(make_reply(request, mad_status::busy), directed);
  BOOST_TEST(sent().empty());
  pass(250ms);
  BOOST_TEST(sent().size() == 2U);
}

BOOST_AUTO_TEST_CASE(sm_info_and_a_trap_repress_pass_a_port_that_is_full) {
  const message by_lid{mgmt_class::subnet, method::get, smp_attribute::port_info};
  for (std::uint16_t to = 1; to < 500; ++to) ask(by_lid, {.window = 1}, {.lid = lid{to}});
  BOOST_TEST(sent().size() == 128U);
  ask({mgmt_class::subnet, method::get, smp_attribute::sm_info}, {}, {.lid = lid{1}});
  BOOST_TEST(sent_one().attribute() == smp_attribute::sm_info);
  reply(make_reply({mgmt_class::subnet, method::trap, attribute::notice}));
  BOOST_TEST(sent_one().method() == method::trap_repress);
}

BOOST_AUTO_TEST_CASE(a_fabric_that_invents_devices_fills_no_table_past_its_bound) {
  for (std::uint64_t node = 1; node <= txn::device_table::most_devices + 100; ++node) {
    meet({1}, node);
    finished();
    operations.clear();
  }
  BOOST_TEST(engine.devices().size() <= txn::device_table::most_devices);

  txn::fabric_map map;
  wire::node_info info{};
  info.node_guid = 1;
  for (std::uint64_t step = 0; step <= txn::fabric_map::most_entries; ++step) map.learn({.step = step}, info);
  BOOST_TEST(map.size() == 1U);
}

BOOST_AUTO_TEST_CASE(whatever_devices_claim_to_be_every_request_ends_once) {
  std::mt19937 random{1};
  const auto below = [&random](unsigned bound) { return static_cast<std::uint8_t>(random() % bound); };
  std::vector<message> unanswered;
  std::size_t ended = 0;
  for (int step = 0; step < 20'000; ++step) {
    message request = smp_at({}, below(2) == 0 ? smp_attribute::node_info : smp_attribute::port_info, below(3));
    request.set_route(std::vector<std::uint8_t>(below(4), below(3)));
    if (below(3) == 0) ask(request, {.timeout = 1ms, .retries = below(3)}, directed);
    if (below(40) == 0 && !operations.empty()) engine.cancel(operations[random() % operations.size()], now);
    std::ranges::move(sent(), std::back_inserter(unanswered));
    if (!unanswered.empty()) {
      std::swap(unanswered[random() % unanswered.size()], unanswered.back());
      message reply = make_reply(unanswered.back(), below(10) == 0 ? mad_status::busy : mad_status::ok);
      unanswered.pop_back();
      reply.data_as<wire::node_info>().node_guid = below(4);
      reply.data_as<wire::node_info>().type = node_type{below(3)};
      if (reply.attribute() == smp_attribute::port_info) reply.data_as<wire::port_info>().lid = below(4);
      wire::port_bits::state.set(reply.data_as<wire::port_info>(), port_state{below(3)});
      if (below(4) != 0) hear(reply, directed);
    }
    pass(below(200) * 1us);
    ended += finished();
  }
  for (; counters().requests_pending != 0 && now < t0 + 1min; ended += finished()) {
    sent();
    pass(1ms);
  }
  BOOST_TEST(counters().requests_answered > 1000U);
  BOOST_TEST(ended == operations.size());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
