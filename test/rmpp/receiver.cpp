#include "rmpp/receiver.hpp"

#include "packets.hpp"

namespace madbind::test {
namespace {

std::string ack(std::uint32_t segment, std::uint32_t window) {
  return hex_of(packet_of(sa_headers("12", "0102f900", segment, window)));
}
std::string aborted(unsigned status) { return ending("12", "04", status); }

/// A receiver of an SA table of 1,848 bytes: nine full segments and 48 bytes. It grants four segments at a time.
struct rig {
  [[nodiscard]] wire::mad segment(std::uint32_t number) const {
    if (number == 1) return data("01010300", 1, 2048);
    return number == 10 ? data("01010500", 10, 68) : data("01010100", number, 0);
  }
  [[nodiscard]] wire::mad data(std::string_view start, std::uint32_t number, std::uint32_t length) const {
    const std::size_t offset = std::min<std::size_t>((number - 1) * std::size_t{200}, table.size());
    return packet_of(sa_headers("92", start, number, length),
                     std::span{table}.subspan(offset, std::min<std::size_t>(200, table.size() - offset)));
  }

  /// What the receiver answers, or "".
  std::string answer() {
    wire::mad sent{};
    return receiver.poll(sent) ? hex_of(sent) : "";
  }
  std::string hear(const wire::mad& packet) {
    receiver.handle(packet, spare, now);
    return answer();
  }
  std::string hear(std::uint32_t number) { return hear(segment(number)); }
  std::string hear_up_to(std::uint32_t last, std::uint32_t first = 1) {
    for (std::uint32_t number = first; number < last; ++number) hear(number);
    return hear(last);
  }
  std::string time_out() {
    now = receiver.deadline();
    receiver.handle_timeout(now);
    return answer();
  }
  void expect_whole(std::size_t size = 1848) {
    BOOST_TEST_REQUIRE(receiver.complete());
    const detail::buffer whole = receiver.take_message();
    BOOST_TEST(to_hex(whole.bytes().first(24)) == to_hex(from_hex(sa_common("92"))));
    BOOST_TEST(same(whole.bytes().subspan(36, 20), from_hex(std::string{sa_class_header})));
    BOOST_TEST(same(whole.bytes().subspan(56), std::span{table}.first(size)));
  }
  void expect_drained() {
    BOOST_TEST(receiver.failure().has_value());
    BOOST_TEST(hear(1).empty());
    BOOST_TEST(receiver.bytes_held() == 0U);
    BOOST_TEST(!receiver.complete());
  }

  bytes table = pattern(1848);
  time_point now = t0;
  rmpp::allowance spare{.bytes = 1U << 30, .window = 4};
  rmpp::receiver receiver{segment(1), {}, t0};
};

BOOST_FIXTURE_TEST_SUITE(rmpp_receiver, rig)

BOOST_AUTO_TEST_CASE(segment_1_starts_a_transfer_and_is_acknowledged_with_the_r_bit_inverted) {
  BOOST_TEST(rmpp::starts_transfer(segment(1)));
  BOOST_TEST(hear(1) == ack(1, 5));
}

BOOST_AUTO_TEST_CASE(with_no_transfer_anything_else_is_dropped_silently) {
  for (const wire::mad& stray :
       {segment(2), segment(10), data("0102f900", 1, 1), data("0103f901", 0, 0), data("0704f900", 0, 0)}) {
    BOOST_TEST(!rmpp::starts_transfer(stray));
    BOOST_TEST(!rmpp::refusal_of(stray));
  }
}

BOOST_AUTO_TEST_CASE(a_bad_header_is_aborted_with_or_without_a_transfer) {
  struct example {
    std::string_view start;
    std::uint32_t number;
    unsigned status;
  };
  for (const auto& [start, number, status] : {example{"01010300", 2, 120},
                                              {"01010100", 1, 120},
                                              {"02010300", 1, 125},
                                              {"01070300", 1, 121},
                                              {"01010305", 1, 124}}) {
    const wire::mad bad = data(start, number, 0);
    BOOST_TEST(!rmpp::starts_transfer(bad));
    BOOST_TEST(hex_of(must(rmpp::refusal_of(bad))) == aborted(status));
    rig begun;
    begun.hear(1);
    BOOST_TEST(begun.hear(bad) == aborted(status));
    begun.expect_drained();
  }
}

BOOST_AUTO_TEST_CASE(only_window_ends_and_the_last_segment_are_acknowledged) {
  const std::array<std::string, 10> answers{ack(1, 5), "", "", "", ack(5, 9), "", "", "", ack(9, 13), ack(10, 13)};
  for (std::uint32_t number = 1; number <= 10; ++number) BOOST_TEST(hear(number) == answers.at(number - 1));
  expect_whole();
}

BOOST_AUTO_TEST_CASE(an_empty_table_and_a_full_single_segment_keep_their_exact_size) {
  for (const std::uint32_t length : {20U, 220U}) {
    rig single;
    BOOST_TEST(single.hear(data("01010700", 1, length)) == ack(1, 1));
    single.expect_whole(length - 20);
  }
}

BOOST_AUTO_TEST_CASE(a_vendor_class_ack_carries_the_oui) {
  const wire::mad request =
      packet_of("01 3e 01 03 0000 0000 0000000000000001 ff10 0000 00000000 01010700 00000001 00000007 00001405 aabbcc");
  rmpp::receiver vendor{request, {}, now};
  vendor.handle(request, spare, now);
  wire::mad sent{};
  BOOST_TEST(vendor.poll(sent));
  BOOST_TEST(hex_of(sent) ==
             hex_of(packet_of(
                 "01 3e 01 83 0000 0000 0000000000000001 ff10 0000 00000000 0102f900 00000001 00000001 00001405")));
  BOOST_TEST(to_hex(vendor.take_message().bytes().subspan(40)) == "aabbcc");
}

BOOST_AUTO_TEST_CASE(an_unknown_length_relies_on_the_last_segment_and_middle_lengths_are_ignored) {
  hear(data("01010300", 1, 0));
  hear(data("01010100", 2, 12345));
  BOOST_TEST(hear_up_to(10, 3) == ack(10, 13));
  expect_whole();
}

BOOST_AUTO_TEST_CASE(when_both_lengths_give_the_same_count_the_last_is_believed) {
  hear(data("01010300", 1, 2200));
  hear_up_to(10, 2);
  expect_whole();
}

BOOST_AUTO_TEST_CASE(a_duplicate_is_answered_with_the_position_but_a_run_of_them_only_once) {
  hear_up_to(7);
  BOOST_TEST(hear(5) == ack(7, 9));
  BOOST_TEST(hear(5) == ack(7, 9));
  BOOST_TEST(hear(6).empty());
  BOOST_TEST(hear(7).empty());
}

BOOST_AUTO_TEST_CASE(a_gap_is_reported_once_and_what_follows_it_is_kept) {
  hear_up_to(2);
  BOOST_TEST(hear(5) == ack(2, 5));
  BOOST_TEST(hear(4).empty());
  BOOST_TEST(hear(3) == ack(5, 9));
  hear_up_to(10, 6);
  expect_whole();
}

BOOST_AUTO_TEST_CASE(a_segment_beyond_the_window_is_not_kept) {
  hear(1);
  BOOST_TEST(hear(6) == ack(1, 5));
  BOOST_TEST(hear_up_to(5, 2) == ack(5, 9));
}

BOOST_AUTO_TEST_CASE(filling_a_gap_finishes_if_the_last_segment_was_kept) {
  spare.window = 64;
  hear_up_to(8);
  hear(10);
  BOOST_TEST(!receiver.complete());
  BOOST_TEST(hear(9) == ack(10, 65));
  expect_whole();
}

BOOST_AUTO_TEST_CASE(a_length_that_disagrees_with_last_is_abort_119) {
  spare.window = 64;
  const rig fresh = *this;
  for (const wire::mad& bad : {data("01010500", 10, 19), data("01010500", 10, 221), data("01010500", 9, 220),
                               data("01010100", 10, 0), data("01010100", 11, 0)}) {
    rig begun = fresh;
    begun.hear_up_to(8);
    BOOST_TEST(begun.hear(bad) == aborted(119));
    begun.expect_drained();
  }
  BOOST_TEST(rig{}.hear(data("01010300", 1, 220)) == aborted(119));
  BOOST_TEST(rig{}.hear(data("01010700", 1, 0)) == aborted(119));
  hear(data("01010300", 1, 0));
  hear(5);
  BOOST_TEST(hear(data("01010500", 3, 68)) == aborted(119));
}

BOOST_AUTO_TEST_CASE(a_header_that_changes_is_abort_127) {
  hear(1);
  wire::mad other = segment(2);
  wire::bytes_of(other)[17] = std::byte{0x11};
  BOOST_TEST(hear(other) == aborted(127));
}

BOOST_AUTO_TEST_CASE(a_claim_past_the_limit_is_stopped_at_once) {
  spare.bytes = 56 + 1847;
  BOOST_TEST(hear(1) == ending("12", "03", 1));
  expect_drained();
  rig exact;
  exact.spare.bytes = 56 + 1848;
  exact.hear_up_to(10);
  exact.expect_whole();
}

BOOST_AUTO_TEST_CASE(an_unknown_length_is_stopped_when_it_outgrows_the_limit) {
  spare.bytes = 500;
  hear(data("01010300", 1, 0));
  BOOST_TEST(hear(2).empty());
  BOOST_TEST(hear(3) == ending("12", "03", 1));
}

BOOST_AUTO_TEST_CASE(memory_follows_what_has_arrived_and_not_the_claim) {
  BOOST_TEST(hear(data("01010300", 1, 1'000'000'000)) == ack(1, 5));
  BOOST_TEST(receiver.bytes_held() == 256U);
}

BOOST_AUTO_TEST_CASE(lingering_repeats_the_final_ack_and_restarts_its_timer) {
  hear_up_to(10);
  expect_whole();
  BOOST_TEST((receiver.deadline() - now) == 10s);
  now += 9s;
  BOOST_TEST(hear(10) == ack(10, 13));
  BOOST_TEST(hear(1) == ack(10, 13));
  BOOST_TEST((receiver.deadline() - now) == 10s);
  BOOST_TEST(receiver.bytes_held() == 0U);
  BOOST_TEST(time_out().empty());
}

BOOST_AUTO_TEST_CASE(ack_0_while_lingering_gives_the_window_of_the_reply_and_other_acks_are_ignored) {
  hear_up_to(3);
  BOOST_TEST(hear(data("0102f900", 0, 50)).empty());
  hear_up_to(10, 4);
  BOOST_TEST(hear(data("0102f900", 3, 40)).empty());
  BOOST_TEST(receiver.reply_window() == 1U);
  BOOST_TEST(hear(data("0102f900", 0, 16)).empty());
  BOOST_TEST(receiver.reply_window() == 16U);
}

BOOST_AUTO_TEST_CASE(a_stop_or_abort_drains_but_a_whole_message_stays_whole) {
  hear_up_to(3);
  BOOST_TEST(hear(data("0104f97e", 0, 0)).empty());
  expect_drained();
  rig finished;
  finished.hear_up_to(10);
  BOOST_TEST(finished.hear(data("0103f901", 0, 0)).empty());
  finished.expect_whole();
}

BOOST_AUTO_TEST_CASE(silence_repeats_the_ack_a_few_times_and_ends_in_abort_118) {
  hear_up_to(3);
  for (int reminder = 0; reminder < 4; ++reminder) BOOST_TEST(time_out() == ack(3, 5));
  BOOST_TEST((now - t0) < 100ms);
  BOOST_TEST(time_out() == aborted(118));
  BOOST_TEST((now - t0) == 10s);
  expect_drained();
}

BOOST_AUTO_TEST_CASE(the_total_timer_stops_a_trickle_but_not_a_long_steady_transfer) {
  const auto trickle = [](rig& slow) {
    for (std::uint32_t number = 1; number <= 10; ++number, slow.now += 9s) {
      slow.receiver.handle_timeout(slow.now);
      if (slow.receiver.failure()) return slow.answer();
      slow.hear(number);
    }
    return std::string{};
  };
  BOOST_TEST(trickle(*this).empty());
  expect_whole();
  rig wide;
  wide.spare.window = 64;
  BOOST_TEST(trickle(wide) == aborted(118));
}

BOOST_AUTO_TEST_CASE(the_owner_can_stop_it) {
  hear(1);
  receiver.stop();
  BOOST_TEST(answer() == ending("12", "03", 1));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
