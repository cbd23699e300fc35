#include "rmpp/sender.hpp"

#include <numeric>

#include "packets.hpp"

namespace madbind::rmpp {
static std::ostream& operator<<(std::ostream& out, const fault& value) {
  return test::print_all(out, value.type, value.status, value.by_peer);
}
}  // namespace madbind::rmpp

namespace madbind::test {
namespace {

using numbers = std::vector<std::uint32_t>;

numbers range(std::uint32_t first, std::uint32_t last) {
  numbers made(last - first + 1);
  std::iota(made.begin(), made.end(), first);
  return made;
}

bytes joined(const std::string& headers, const bytes& data) {
  bytes all = from_hex(headers);
  all.insert(all.end(), data.begin(), data.end());
  return all;
}

/// A sender of an SA table of that many bytes. Its ACK timer is shorter than any repair timer unless a test asks.
struct sending_rig {
  explicit sending_rig(std::size_t size = 2000, rmpp::sender_options options = {.ack_timeout = 100us, .retries = 2},
                       std::string_view method = "92")
      : data{pattern(size)}, whole{joined(sa_headers(method, "00000100", 0, 0), data)}, sender{whole, options} {}

  std::vector<wire::mad> packets() {
    std::vector<wire::mad> sent;
    for (wire::mad next{}; sender.poll(next, now);) sent.push_back(next);
    return sent;
  }
  numbers segments() {
    numbers sent;
    for (const wire::mad& next : packets()) sent.push_back(word_at(next, 28));
    return sent;
  }
  std::string only_packet() {
    const auto sent = packets();
    BOOST_TEST_REQUIRE(sent.size() == 1U);
    return hex_of(sent[0]);
  }
  void hear(std::string_view start, std::uint32_t segment, std::uint32_t word, std::string_view method = "12") {
    sender.handle(packet_of(sa_headers(method, start, segment, word)), now);
  }
  void ack(std::uint32_t segment, std::uint32_t window) { hear("0102f900", segment, window); }
  void time_out() {
    now = sender.deadline();
    BOOST_TEST_REQUIRE(now != never);
    sender.handle_timeout(now);
  }
  /// Segments 1 to `window` are sent, and the first is acknowledged.
  void open(std::uint32_t window) {
    packets();
    now += 10us;
    ack(1, window);
    packets();
  }
  void expect_abort(unsigned status) {
    BOOST_TEST(only_packet() == ending("92", "04", status));
    BOOST_TEST(sender.failure() == (rmpp::fault{rmpp::packet_type::abort, rmpp::status(status), false}));
    ack(1, 10);
    BOOST_TEST(packets().empty());
    BOOST_TEST(sender.deadline() == never);
  }

  time_point now = t0;
  bytes data;
  bytes whole;
  rmpp::sender sender;
};

constexpr rmpp::sender_options patient{.ack_timeout = 1s, .retries = 2};

BOOST_AUTO_TEST_SUITE(rmpp_sender)

BOOST_AUTO_TEST_CASE(an_empty_table_is_one_segment_of_20_bytes) {
  BOOST_TEST(sending_rig{0}.only_packet() == hex_of(packet_of(sa_headers("92", "0101ff00", 1, 20))));
}

BOOST_AUTO_TEST_CASE(exactly_one_full_segment_has_length_220) {
  BOOST_TEST(sending_rig{200}.only_packet() == hex_of(packet_of(sa_headers("92", "0101ff00", 1, 220), pattern(200))));
}

BOOST_AUTO_TEST_CASE(seven_records_make_three_segments_with_the_last_padded) {
  sending_rig table{448};
  const std::span data{table.data};
  BOOST_TEST(table.only_packet() == hex_of(packet_of(sa_headers("92", "0101fb00", 1, 508), data.first(200))));
  table.ack(1, 65);
  const auto rest = table.packets();
  BOOST_TEST_REQUIRE(rest.size() == 2U);
  BOOST_TEST(hex_of(rest[0]) == hex_of(packet_of(sa_headers("92", "0101f900", 2, 0), data.subspan(200, 200))));
  BOOST_TEST(hex_of(rest[1]) == hex_of(packet_of(sa_headers("92", "0101fd00", 3, 68), data.subspan(400))));
}

BOOST_AUTO_TEST_CASE(each_class_repeats_its_own_header_and_has_its_own_data_offset) {
  struct example {
    std::string mgmt_class;
    std::size_t class_header;
    std::size_t per_segment;
  };
  for (const auto& [of, header, each] :
       {example{"06", 28, 192}, {"10", 28, 192}, {"12", 28, 192}, {"30", 4, 216}, {"4f", 4, 216}}) {
    BOOST_TEST_INFO_SCOPE("class " << of);
    const std::string common = "01" + of + "01 02 0000 0000 0000000000000009 ff10 0000 00000000";
    const std::string own = to_hex(pattern(header, 99));
    const bytes data = pattern(each + 5);
    const bytes whole = joined(common + "00000100 00000000 00000000" + own, data);
    rmpp::sender sender{whole, {.ack_timeout = 1s, .opening_window = 2}};
    wire::mad sent{};
    BOOST_TEST(sender.poll(sent, t0));
    const auto total = static_cast<std::uint32_t>(each + 5 + (2 * header));
    BOOST_TEST(hex_of(sent) ==
               hex_of(packet_of(common + "0101fb00 00000001" + hex32(total) + own, std::span{data}.first(each))));
    BOOST_TEST(sender.poll(sent, t0));
    const auto last = static_cast<std::uint32_t>(5 + header);
    BOOST_TEST(hex_of(sent) ==
               hex_of(packet_of(common + "0101fd00 00000002" + hex32(last) + own, std::span{data}.last(5))));
  }
}

BOOST_AUTO_TEST_CASE(an_unannounced_length_is_zero_in_the_first_segment_only) {
  sending_rig table{448, {.ack_timeout = 1s, .opening_window = 3, .announces_length = false}};
  const auto sent = table.packets();
  BOOST_TEST_REQUIRE(sent.size() == 3U);
  BOOST_TEST(word_at(sent[0], 32) == 0U);
  BOOST_TEST(word_at(sent[2], 32) == 68U);
}

BOOST_AUTO_TEST_CASE(a_length_past_32_bits_cannot_be_carried) {
  BOOST_TEST(rmpp::sender::can_carry(mgmt_class::subnet_admin, 3'900'000'000));
  BOOST_TEST(!rmpp::sender::can_carry(mgmt_class::subnet_admin, 3'910'000'000));
}

BOOST_AUTO_TEST_CASE(the_first_window_gets_the_time_to_cross_a_narrow_path) {
  // A packet takes 12 ms to send, so the first is repeated before its ACK comes.
  sending_rig table{20'000, patient};
  table.packets();
  table.time_out();
  BOOST_TEST(table.segments() == numbers{1});
  table.now = t0 + 24ms;
  table.ack(1, 65);
  BOOST_TEST(table.segments() == range(2, 65));
  table.now += 20ms;
  table.ack(1, 65);
  BOOST_TEST(table.segments().empty());
  BOOST_TEST((table.sender.deadline() >= t0 + 24ms + (64 * 12ms)));
}

BOOST_AUTO_TEST_CASE(after_a_lost_first_segment_the_next_repair_takes_about_as_long_whatever_reminders_come) {
  sending_rig table{20'000, patient};
  table.packets();
  table.time_out();
  table.open(65);
  table.now += 10us;
  table.ack(1, 65);  // Segment 2 is lost too.
  table.now += 16ms;
  table.ack(1, 65);
  BOOST_TEST((table.sender.deadline() - table.now < 6ms));
}

BOOST_FIXTURE_TEST_CASE(segment_1_goes_alone_and_starts_the_timer, sending_rig) {
  BOOST_TEST(segments() == numbers{1});
  BOOST_TEST((sender.deadline() - now) == 100us);
}

BOOST_FIXTURE_TEST_CASE(an_ack_that_opens_the_window_sends_it_and_restarts_the_timer, sending_rig) {
  packets();
  now += 60us;
  ack(1, 4);
  BOOST_TEST(segments() == range(2, 4));
  BOOST_TEST((sender.deadline() - now) == 100us);
  ack(4, 1000);
  BOOST_TEST(segments() == range(5, 10));
}

BOOST_FIXTURE_TEST_CASE(an_ack_beyond_the_window_is_abort_123, sending_rig) {
  open(4);
  ack(5, 9);
  expect_abort(123);
}

BOOST_FIXTURE_TEST_CASE(an_ack_beyond_the_message_is_abort_123, sending_rig) {
  open(64);
  ack(11, 64);
  expect_abort(123);
}

BOOST_FIXTURE_TEST_CASE(a_window_below_the_segment_is_abort_122, sending_rig) {
  open(4);
  ack(4, 3);
  expect_abort(122);
}

BOOST_FIXTURE_TEST_CASE(a_stale_ack_is_ignored_whatever_its_window, sending_rig) {
  open(4);
  ack(4, 6);
  packets();
  ack(2, 10);
  BOOST_TEST(segments().empty());
  BOOST_TEST(!sender.failure());
}

BOOST_FIXTURE_TEST_CASE(a_duplicate_ack_may_widen_the_window_but_earns_no_retries, sending_rig) {
  open(3);
  time_out();
  packets();
  ack(1, 5);
  BOOST_TEST(segments() == range(4, 5));
  BOOST_TEST(sender.retries_used() == 1U);
}

BOOST_FIXTURE_TEST_CASE(a_shrinking_window_is_kept_and_the_ack_still_counts, sending_rig) {
  packets();
  ack(1, 8);
  wire::mad sent{};
  BOOST_TEST(sender.poll(sent, now));
  ack(2, 3);
  BOOST_TEST(segments() == range(3, 8));
}

BOOST_FIXTURE_TEST_CASE(the_ack_of_the_last_segment_finishes, sending_rig) {
  open(64);
  BOOST_TEST(!sender.finished());
  ack(10, 64);
  BOOST_TEST(sender.finished());
  BOOST_TEST(packets().empty());
  BOOST_TEST(sender.deadline() == never);
}

BOOST_FIXTURE_TEST_CASE(silence_resends_the_window_and_progress_refills_the_retries, sending_rig) {
  open(4);
  for (int round = 0; round < 2; ++round) {
    time_out();
    BOOST_TEST(segments() == range(2, 4));
  }
  ack(4, 6);
  packets();
  for (int round = 0; round < 2; ++round) {
    time_out();
    BOOST_TEST(segments() == range(5, 6));
  }
}

BOOST_FIXTURE_TEST_CASE(silence_past_the_retries_is_abort_126, sending_rig) {
  open(64);
  for (int round = 0; round < 2; ++round) {
    time_out();
    packets();
  }
  time_out();
  BOOST_TEST(sender.sent_everything());
  expect_abort(126);
}

BOOST_AUTO_TEST_CASE(a_stop_or_abort_ends_the_transfer_and_is_never_answered) {
  for (const auto& [start, status] :
       {std::pair{"0103f901", 1}, {"0104f976", 118}, {"0104f9c8", 200}, {"0903f907", 7}}) {
    sending_rig table;
    table.open(4);
    table.hear(start, 0, 0);
    BOOST_TEST(raw(must(table.sender.failure()).status) == status);
    BOOST_TEST(must(table.sender.failure()).by_peer);
    BOOST_TEST(table.packets().empty());
  }
}

BOOST_AUTO_TEST_CASE(version_type_and_status_are_checked_first) {
  for (const auto& [start, status] :
       {std::pair{"0202f900", 125U}, {"0105f900", 121U}, {"0100f900", 121U}, {"0102f901", 124U}}) {
    sending_rig table;
    table.open(4);
    table.hear(start, 99, 0);
    table.expect_abort(status);
  }
}

BOOST_AUTO_TEST_CASE(the_awaited_reply_stands_for_the_final_ack_once_everything_is_sent) {
  sending_rig request{400, {.ack_timeout = 1s, .awaits_reply = true}, "14"};
  request.packets();
  request.hear("0101ff00", 1, 20, "94");
  BOOST_TEST(!request.sender.finished());
  request.hear("0102f900", 1, 2, "94");
  request.packets();
  request.hear("0101ff00", 1, 20, "94");
  BOOST_TEST(request.sender.finished());
}

BOOST_FIXTURE_TEST_CASE(other_data_is_ignored, sending_rig) {
  open(64);
  hear("0101ff00", 1, 20, "92");
  BOOST_TEST(!sender.finished());
  BOOST_TEST(!sender.failure());
  BOOST_TEST(packets().empty());
}

BOOST_AUTO_TEST_CASE(giving_up_is_abort_127_unless_nothing_was_sent) {
  sending_rig unsent;
  unsent.sender.abort();
  BOOST_TEST(unsent.packets().empty());
  sending_rig begun;
  begun.open(4);
  begun.sender.abort();
  begun.expect_abort(127);
}

BOOST_AUTO_TEST_CASE(a_gap_rewinds_once_and_the_echoes_of_that_do_not) {
  sending_rig table{4000, patient};
  table.open(9);
  table.ack(4, 9);
  BOOST_TEST(table.segments() == range(5, 9));
  table.ack(4, 9);
  BOOST_TEST(table.segments().empty());
  table.ack(9, 17);
  BOOST_TEST(table.segments() == range(10, 17));
  table.ack(9, 17);
  BOOST_TEST(table.segments().empty());
  table.ack(12, 17);
  BOOST_TEST(table.segments() == range(13, 17));
}

BOOST_AUTO_TEST_CASE(a_short_silence_draws_a_probe_whose_answer_says_where_to_resume) {
  sending_rig table{4000, patient};
  table.open(4);
  table.ack(4, 12);
  table.packets();
  const time_point sent_at = table.now;
  table.time_out();
  BOOST_TEST((table.now - sent_at) < 1ms);
  BOOST_TEST(table.segments() == numbers{4});
  table.ack(10, 12);
  BOOST_TEST(table.segments() == range(11, 12));
}

BOOST_AUTO_TEST_CASE(segment_1_is_never_a_probe) {
  sending_rig table{800, patient};
  table.open(64);
  table.time_out();
  BOOST_TEST(table.segments() == range(2, 4));
}

BOOST_AUTO_TEST_CASE(quick_repairs_back_off_and_do_not_hasten_giving_up) {
  sending_rig table{4000, patient};
  table.open(4);
  table.ack(4, 12);
  const time_point last_progress = table.now;
  std::size_t sent = 0;
  for (; !table.sender.failure(); table.time_out()) sent += table.packets().size();
  BOOST_TEST((table.now - last_progress) == 3s);
  BOOST_TEST(sent < 12U * 8);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
