// An SA's admission, in the engine alone. The test plays the program.
#include "station.hpp"

namespace madbind::test {
namespace {

constexpr std::uint64_t one_path = 0x30;
constexpr std::uint64_t all_paths = 0;
constexpr txn::admission::policy like_opensm(std::size_t threads) { return {{threads, 30s}, 0, true}; }

using tids = std::vector<std::uint64_t>;

struct busy_sa : station {
  explicit busy_sa(const txn::admission::policy& chosen = like_opensm(1), const madbind::limits& bounds = {})
      : station{{.limits = bounds}} {
    engine.admit_queries(only_agent, chosen);
  }

  void send(std::uint16_t from, std::uint64_t own_tid, method verb = method::get, std::uint64_t mask = one_path) {
    message query = sa_message(verb);
    if (txn::admission::is_change(verb)) query.header().attribute = raw(sa_attribute::member_record);
    query.header().tid = own_tid;
    query.headers<wire::sa_header>().component_mask = mask;
    hear(query, {.lid = lid{from}});
  }
  /// Takes all that it is given, and returns their TIDs.
  tids take() {
    tids taken;
    for (message next; engine.poll_received(only_agent, next, now);) {
      taken.push_back(raw(next.tid()));
      held.push_back(next);
    }
    return taken;
  }
  void finish_oldest() {
    message answer = make_reply(held.front());
    answer.set_rmpp(false);
    reply(std::move(answer));
    sent();
    finished();
    held.pop_front();
  }
  /// Works on one query at a time until none comes.
  tids serve_all(duration each) {
    tids order;
    for (;;) {
      std::ranges::copy(take(), std::back_inserter(order));
      if (held.empty()) return order;
      pass(each);
      finish_oldest();
    }
  }
  /// The SA is stuck on one query until those that come next have made it fall behind.
  void stall() {
    send(99, 9999);
    BOOST_TEST_REQUIRE(take().size() == 1U);
  }
  /// Moves from deadline to deadline, as a front does, until there is something to take.
  duration wait_for_next() {
    const time_point start = now;
    while (!engine.has_received()) {
      BOOST_TEST_REQUIRE((engine.next_deadline() > now && engine.next_deadline() != never));
      pass(engine.next_deadline() - now);
    }
    return now - start;
  }
  void sweep_one_smp() {
    ask(message{mgmt_class::subnet_directed, method::get, smp_attribute::node_info}, {}, directed);
    hear(make_reply(sent_one()), directed);
    BOOST_TEST_REQUIRE(finished() == 1U);
  }
  [[nodiscard]] txn::admission::controller& queries() const { return *engine.admissions().front(); }

  std::deque<message> held;
};

BOOST_AUTO_TEST_SUITE(admission)

BOOST_AUTO_TEST_CASE(the_program_holds_no_more_than_its_places_and_a_reply_frees_one) {
  busy_sa sa{like_opensm(3)};
  for (std::uint64_t number = 1; number <= 5; ++number) sa.send(1, number);
  BOOST_TEST(sa.take() == tids({1, 2, 3}));
  sa.reply(make_reply(sa.held[1]));
  BOOST_TEST(sa.take() == tids({4}));
  sa.engine.release(sa.held[0], t0, sa.now);
  BOOST_TEST(sa.take() == tids({5}));
}

BOOST_AUTO_TEST_CASE(freeing_a_query_that_has_been_answered_does_not_end_its_repeat) {
  busy_sa sa;
  sa.send(1, 1);
  sa.take();
  sa.reply(make_reply(sa.held[0]));
  sa.pass(1ms);
  sa.send(1, 1);
  sa.send(1, 2);
  BOOST_TEST(sa.take() == tids({1}));
  sa.engine.release(sa.held[0], t0, sa.now);
  BOOST_TEST(sa.take().empty());
}

BOOST_AUTO_TEST_CASE(a_table_that_was_discarded_or_refused_has_not_proved_quick) {
  busy_sa sa{{{2, 30s}, 32, true}};
  for (std::uint64_t number = 1; number <= 9; ++number) sa.send(1, number, method::get_table, all_paths);
  sa.take();
  sa.engine.release(sa.held[0], t0, sa.now);
  BOOST_TEST(sa.take() == tids({2}));
  sa.reply(make_reply(sa.held[1], mad_status::busy));
  BOOST_TEST(sa.take() == tids({3}));
}

BOOST_AUTO_TEST_CASE(a_short_table_passes_any_number_of_long_ones) {
  busy_sa sa{like_opensm(2)};
  sa.send(1, 1, method::get_table);
  sa.serve_all(1ms);
  for (std::uint16_t peer = 100; peer < 200; ++peer) sa.send(peer, peer, method::get_table, all_paths);
  BOOST_TEST(sa.take().size() == 1U);
  sa.pass(200ms);
  sa.send(1, 2, method::get_table);
  sa.send(1, 3, method::get_table, all_paths);
  BOOST_TEST(sa.take() == tids({2}));
}

BOOST_AUTO_TEST_CASE(gets_pass_a_long_table_in_their_order_and_do_not_free_its_place) {
  busy_sa sa{{{.places = 2}}};
  sa.send(1, 1, method::get_table, all_paths);
  sa.send(1, 2, method::get_table, all_paths);
  for (std::uint64_t number = 3; number <= 5; ++number) sa.send(2, number);
  BOOST_TEST(sa.take() == tids({1, 3}));
  for (const std::uint64_t next : tids{4, 5}) {
    sa.pass(1ms);
    sa.reply(make_reply(sa.held.back()));
    BOOST_TEST(sa.take() == tids({next}));
  }
}

BOOST_AUTO_TEST_CASE(a_long_table_gets_its_turn_among_slow_gets_that_always_overlap) {
  busy_sa sa{like_opensm(8)};
  sa.sweep_one_smp();
  std::deque<time_point> ends;
  for (std::uint64_t step = 1; std::ranges::count(sa.held, method::get_table, &message::method) == 0; ++step) {
    BOOST_TEST_REQUIRE(step < 1600U);
    if (step % 10 == 0) sa.send(1, step);
    if (step == 1001) sa.send(2, step, method::get_table, all_paths);
    for (; !ends.empty() && ends.front() <= sa.now; ends.pop_front()) sa.finish_oldest();
    ends.insert(ends.end(), sa.take().size(), sa.now + 130ms);
    sa.pass(1ms);
  }
}

BOOST_AUTO_TEST_CASE(after_a_slow_handler_the_port_has_a_round_first_and_is_woken_for_it) {
  busy_sa sa;
  sa.send(1, 1);
  sa.send(1, 2);
  sa.take();
  sa.engine.release(sa.held[0], t0, t0 + 5ms);
  BOOST_TEST(sa.take().empty());
  BOOST_TEST((sa.engine.next_deadline() == t0 + 5ms));
  sa.pass(5ms);
  BOOST_TEST(sa.take() == tids({2}));
}

BOOST_AUTO_TEST_CASE(an_sa_that_keeps_up_gets_everything_in_the_order_of_arrival) {
  busy_sa sa{{}};
  for (std::uint16_t number = 1; number <= 6; ++number)
    sa.send(number < 5 ? 1 : number, number, number % 3 == 0 ? method::set : method::get);
  BOOST_TEST(sa.serve_all(30ms) == tids({1, 2, 3, 4, 5, 6}));
}

BOOST_AUTO_TEST_CASE(an_sa_that_is_behind_gets_a_repeated_query_first_and_only_once) {
  busy_sa sa;
  sa.stall();
  for (std::uint64_t number = 1; number <= 3; ++number) {
    sa.send(1, number);
    sa.pass(100ms);
  }
  sa.send(1, 2);
  sa.send(99, 9999);
  BOOST_TEST(sa.serve_all(1ms) == tids({2, 1, 3}));
  BOOST_TEST(sa.counters().dropped_duplicate == 2U);
}

BOOST_AUTO_TEST_CASE(a_peer_whose_queries_span_over_a_second_gets_its_latest_answered) {
  busy_sa sa;
  sa.stall();
  for (std::uint64_t number = 1; number <= 4; ++number) {
    sa.send(1, number);
    sa.pass(600ms);
  }
  // The first has the share of the patient.
  BOOST_TEST(sa.serve_all(1ms) == tids({1, 4, 2, 3}));
}

BOOST_AUTO_TEST_CASE(peers_that_ask_anew_after_each_answer_wait_no_longer_than_in_order_of_arrival) {
  busy_sa sa;
  std::map<std::uint64_t, time_point> sent;
  const auto ask_from = [&](std::uint16_t peer) { sa.send(peer, sent.emplace(sent.size() + 1, sa.now).first->first); };
  for (std::uint16_t count = 0; count < 10 * 16; ++count) ask_from(1 + (count % 10));
  duration longest{};
  for (unsigned answers = 0; answers < 3000; ++answers) {
    sa.take();
    const message query = sa.held.front();
    longest = std::max(longest, sa.now - sent.at(raw(query.tid())));
    sa.pass(3ms);
    sa.finish_oldest();
    ask_from(raw(query.peer().lid));
  }
  BOOST_TEST(sa.queries().is_behind());
  BOOST_TEST(longest < 10 * 17 * 3ms);
}

BOOST_AUTO_TEST_CASE(another_question_under_the_same_tid_is_no_repeat) {
  busy_sa sa;
  sa.stall();
  sa.send(1, 7, method::get, 1);
  sa.send(1, 7, method::get, 2);
  sa.send(2, 7, method::get, 2);
  BOOST_TEST(sa.serve_all(1ms) == tids({7, 7, 7}));
}

BOOST_AUTO_TEST_CASE(a_query_whose_repeats_have_stopped_is_dropped_and_one_never_repeated_stays_a_minute) {
  busy_sa sa{{{1, 1h}, 0, true}};
  sa.stall();
  sa.send(1, 1);
  sa.send(2, 2);
  sa.send(2, 2);  // The fabric has doubled it.
  sa.pass(200ms);
  sa.send(1, 1);
  sa.pass(499ms);
  BOOST_TEST(sa.counters().dropped_stale == 0U);
  sa.pass(1ms);
  BOOST_TEST(sa.counters().dropped_stale == 1U);
  sa.pass(59s);
  BOOST_TEST(sa.queries().describe(sa.now).waiting == 1U);
  sa.pass(1s);
  BOOST_TEST(sa.counters().dropped_stale == 2U);
}

BOOST_AUTO_TEST_CASE(on_the_bind_api_sets_and_deletes_are_never_held_back_folded_or_reordered) {
  busy_sa sa{{{1, 1h}}};
  sa.engine.open_agent(only_agent, {method::get, method::set, method::remove});
  sa.stall();
  sa.send(1, 100);
  for (const std::uint64_t number : tids{1, 2, 1, 3}) {
    sa.send(1, number, number == 2 ? method::remove : method::set);
    sa.pass(5s);
  }
  BOOST_TEST(sa.take() == tids({1, 2, 1, 3}));
}

BOOST_AUTO_TEST_CASE(below_its_capacity_opensm_gets_queries_and_changes_in_the_order_of_arrival) {
  busy_sa sa{like_opensm(8)};
  for (std::uint16_t number = 1; number <= 8; ++number)
    sa.send(number, number, number % 3 == 0 ? method::get : method::set);
  BOOST_TEST(sa.take() == tids({1, 2, 3, 4, 5, 6, 7, 8}));
}

BOOST_AUTO_TEST_CASE(in_a_storm_of_joins_each_peers_changes_keep_their_order_and_none_is_served_twice) {
  constexpr std::uint16_t peers = 200;
  busy_sa sa;
  sa.engine.open_agent(only_agent, {method::get, method::set, method::remove});
  std::map<lid, tids> served;
  // Each peer repeats what is unanswered every 300 ms, its latest first.
  for (unsigned round = 0; round < 10; ++round) {
    for (std::uint16_t peer = 1; peer <= peers; ++peer) {
      for (const std::uint64_t number : round == 0 ? tids{1, 2, 3} : tids{3, 2, 1}) {
        if (std::ranges::count(served[lid{peer}], number) == 0)
          sa.send(peer, number, number == 2 ? method::remove : method::set);
      }
    }
    for (unsigned step = 0; step < 100; ++step) {
      sa.take();
      BOOST_TEST_REQUIRE(sa.held.size() <= 64U);
      sa.pass(3ms);
      if (sa.held.empty()) continue;
      served[sa.held.front().peer().lid].push_back(raw(sa.held.front().tid()));
      sa.finish_oldest();
    }
  }
  BOOST_TEST(std::ranges::count(served, tids{1, 2, 3}, [](const auto& entry) { return entry.second; }) == peers);
}

BOOST_AUTO_TEST_CASE(a_join_whose_sender_has_given_up_is_dropped_and_a_leave_is_not) {
  busy_sa sa;
  sa.engine.open_agent(only_agent, {method::get, method::set, method::remove});
  for (std::uint16_t peer = 101; peer <= 164; ++peer) sa.send(peer, peer, method::set);
  sa.take();
  sa.send(1, 1, method::set);
  sa.send(2, 2, method::remove);
  sa.pass(300ms);
  sa.send(1, 1, method::set);
  sa.send(2, 2, method::remove);
  sa.pass(5s);
  BOOST_TEST(sa.serve_all(1ms) == tids{2});
  BOOST_TEST(sa.counters().dropped_stale == 1U);
}

BOOST_AUTO_TEST_CASE(the_repeat_of_a_set_is_dropped_only_while_opensm_holds_that_very_set) {
  busy_sa sa;
  const auto arrives = [&sa](std::uint16_t from, std::uint64_t mask) {
    sa.send(from, 7, method::set, mask);
    return !sa.take().empty();
  };
  BOOST_TEST(arrives(1, 1));
  BOOST_TEST(!arrives(1, 1));
  BOOST_TEST(sa.counters().dropped_duplicate == 1U);
  sa.finish_oldest();
  BOOST_TEST(arrives(1, 1));  // The reply may have been lost.
  sa.engine.release(sa.held.back(), sa.now, sa.now);
  BOOST_TEST(arrives(1, 1));
  BOOST_TEST(arrives(2, 1));
  BOOST_TEST(arrives(1, 2));
  BOOST_TEST(arrives(1, 1));  // It follows another under that TID, so it is no repeat.
}

BOOST_AUTO_TEST_CASE(peers_share_the_time_and_not_the_number_of_queries) {
  busy_sa sa;
  std::map<lid, duration> served;
  for (std::uint64_t number = 1; number <= 2000; ++number) {
    sa.send(1, number, method::get_table);
    sa.send(2, number);
    sa.take();
    const message& query = sa.held.front();
    const duration cost = query.method() == method::get ? 2ms : 40ms;
    if (number > 100) served[query.peer().lid] += cost;
    sa.pass(cost);
    sa.finish_oldest();
  }
  BOOST_TEST(served[lid{1}] > 3s);
  BOOST_TEST(std::chrono::abs(served[lid{1}] - served[lid{2}]) < served[lid{1}] / 20);
}

BOOST_AUTO_TEST_CASE(a_patient_asker_is_answered_while_its_own_host_floods) {
  busy_sa sa;
  sa.stall();
  sa.send(1, 1);
  sa.pass(1s);
  const time_point start = sa.now;
  for (std::uint64_t number = 2; raw(sa.held.front().tid()) != 1; number += 2) {
    BOOST_TEST_REQUIRE(sa.now - start < 1s);
    sa.pass(10ms);
    sa.send(1, number);
    sa.send(1, number + 1);
    sa.finish_oldest();
    sa.take();
  }
}

BOOST_AUTO_TEST_CASE(long_tables_leave_a_place_to_others) {
  busy_sa sa{like_opensm(3)};
  for (std::uint16_t peer = 1; peer <= 4; ++peer) sa.send(peer, peer, method::get_table, all_paths);
  BOOST_TEST(sa.take() == tids({1, 2}));
  sa.send(5, 5);
  BOOST_TEST(sa.take() == tids({5}));
}

BOOST_AUTO_TEST_CASE(only_queries_that_have_proved_quick_get_the_further_places) {
  busy_sa sa{{{1, 30s}, 3, true}};
  for (std::uint64_t number = 1; number <= 9; ++number) sa.send(1, number);
  BOOST_TEST(sa.take() == tids({1}));
  sa.pass(1ms);
  sa.finish_oldest();
  BOOST_TEST(sa.take() == tids({2, 3, 4, 5}));
  sa.pass(10ms);
  for (int count = 0; count < 4; ++count) sa.finish_oldest();
  BOOST_TEST(sa.take() == tids({6}));
}

BOOST_AUTO_TEST_CASE(a_program_that_keeps_its_queries_is_given_more_and_more) {
  busy_sa sa{{}};
  for (std::uint64_t number = 1; number <= 1000; ++number) sa.send(1, number);
  BOOST_TEST(sa.take().size() == 64U);
  for (const std::size_t more : {128U, 256U, 512U, 40U}) {
    BOOST_TEST(sa.wait_for_next() == 250ms);
    BOOST_TEST(sa.take().size() == more);
  }
}

BOOST_AUTO_TEST_CASE(a_program_that_ignores_some_queries_loses_no_place_and_gets_their_repeats) {
  busy_sa sa{{{.places = 2}}};
  for (std::uint64_t number = 1; number <= 100; ++number) {
    sa.send(1, number);
    sa.send(1, number + 1000);
    BOOST_TEST_REQUIRE(sa.take().size() == 2U);
    sa.reply(make_reply(sa.held.back()));
  }
  sa.send(1, 500);
  sa.take();
  sa.send(1, 500);
  BOOST_TEST(sa.take() == tids({500}));
}

BOOST_AUTO_TEST_CASE(a_busy_sa_drains_now_and_then_and_gives_a_sweep_half_the_time) {
  for (const bool is_sweeping : {false, true}) {
    busy_sa sa{like_opensm(4)};
    sa.sweep_one_smp();
    std::deque<time_point> ends;
    int idle = 0;
    int longest_busy = 0;
    for (int step = 0, busy = 0; step < 10'000; ++step) {
      sa.send(1, static_cast<std::uint64_t>(step));
      for (; !ends.empty() && ends.front() <= sa.now; ends.pop_front()) sa.finish_oldest();
      ends.insert(ends.end(), sa.take().size(), sa.now + 19ms);
      busy = ends.empty() ? 0 : busy + 1;
      longest_busy = std::max(longest_busy, busy);
      if (ends.empty()) ++idle;
      if (ends.empty() && is_sweeping) sa.sweep_one_smp();
      sa.pass(1ms);
    }
    BOOST_TEST(longest_busy < 220);
    BOOST_TEST(idle > (is_sweeping ? 4500 : 100));
    BOOST_TEST(idle < (is_sweeping ? 5100 : 250));
  }
}

BOOST_AUTO_TEST_CASE(in_a_full_queue_the_greediest_peer_makes_room) {
  busy_sa sa{like_opensm(1), {.receive_backlog = 4}};
  sa.stall();
  for (std::uint64_t number = 1; number <= 6; ++number) sa.send(1, number);
  sa.send(2, 7);
  tids left = sa.serve_all(1ms);
  std::ranges::sort(left);
  BOOST_TEST(left == tids({4, 5, 6, 7}));
  BOOST_TEST(sa.counters().dropped_overload == 3U);
}

BOOST_AUTO_TEST_CASE(an_overload_is_news_once_and_a_burst_is_none) {
  using kind = txn::admission::overload_news::kind;
  busy_sa sa;
  for (const duration length : {duration{900ms}, duration{2s}, duration{2s}}) {
    sa.stall();
    sa.send(5, 1, method::get_table);
    sa.send(5, 2, method::get_table);
    for (duration spent{}; spent < length; spent += 100ms) sa.pass(100ms);
    sa.serve_all(1ms);
    const auto news = sa.queries().poll_news();
    BOOST_TEST(news.has_value() == (sa.now - t0 > 1s && sa.now - t0 < 4s));
    if (!news) continue;
    BOOST_TEST((news->what == kind::began));
    BOOST_TEST(news->present.waiting == 2U);
    BOOST_TEST(std::ranges::count(news->present.busiest, lid{5}, &txn::admission::busy_peer::lid) == 1);
  }
  BOOST_TEST(sa.engine.next_deadline() - sa.now < 5s);
  sa.pass(5s);
  BOOST_TEST((sa.queries().poll_news().value_or(txn::admission::overload_news{}).what == kind::ended));
  BOOST_TEST((sa.engine.next_deadline() == never));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
