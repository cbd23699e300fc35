// Our sender and receiver against models of the habits that other stacks are known to have.
#include <map>
#include <random>
#include <set>

#include "rmpp/receiver.hpp"
#include "rmpp/sender.hpp"
#include "testing.hpp"

namespace madbind::test::other_stacks {

using rmpp::packet_type;

struct habits {
  std::string_view name;
  std::uint32_t window;
  duration ack_timeout;
  bool acks_every_segment = false;
  bool keeps_what_follows_a_gap = false;
  bool acks_a_gap = false;
  bool duplicate_ack_restarts_timer = false;
  bool duplicate_ack_rewinds = false;
  bool mid_window_ack_rewinds = false;
  bool aborts_if_window_shrinks = false;
  bool lingers = true;
};

const std::array stacks{habits{.name = "Linux", .window = 64, .ack_timeout = 2s, .keeps_what_follows_a_gap = true},
                        habits{.name = "illumos",
                               .window = 5,
                               .ack_timeout = 4100ms,
                               .acks_a_gap = true,
                               .duplicate_ack_restarts_timer = true,
                               .mid_window_ack_rewinds = true,
                               .aborts_if_window_shrinks = true},
                        habits{.name = "Intel",
                               .window = 1,
                               .ack_timeout = 4200ms,
                               .acks_every_segment = true,
                               .acks_a_gap = true,
                               .aborts_if_window_shrinks = true},
                        habits{.name = "WinOF",
                               .window = 16,
                               .ack_timeout = 5s,
                               .duplicate_ack_rewinds = true,
                               .mid_window_ack_rewinds = true,
                               .lingers = false}};

constexpr std::uint32_t segments = 600;
constexpr std::size_t segment_data = 200;

message table() {
  message made{mgmt_class::subnet_admin, method::get_table_response, attribute{0x35}};
  made.set_data(pattern(segments * segment_data));
  return made;
}

/// Both ends send through it. `loses` decides about each packet.
struct line {
  void send(bool to_us, const wire::mad& packet) {
    if (packet.rmpp.type == packet_type::data) ++data_packets;
    if (packet.rmpp.type > packet_type::ack)
      BOOST_FAIL("the transfer was ended with status " << +raw(packet.rmpp.status));
    if (loses(packet)) return void(++losses);
    flights.emplace(now + 5us, std::pair{to_us, packet});
  }

  /// Moves on to the next packet, or to `timer` if that comes first.
  std::optional<std::pair<bool, wire::mad>> next(time_point timer) {
    const bool lands = !flights.empty() && flights.begin()->first <= timer;
    if (!lands && timer == never) BOOST_FAIL("both ends wait for ever");
    now = lands ? flights.begin()->first : std::max(now, timer);
    return lands ? std::optional{flights.extract(flights.begin()).mapped()} : std::nullopt;
  }

  std::function<bool(const wire::mad&)> loses;
  time_point now = t0;
  std::multimap<time_point, std::pair<bool, wire::mad>> flights{};
  std::size_t data_packets = 0;
  std::size_t losses = 0;
};

class their_receiver {
public:
  their_receiver(const habits& stack, line& cable) : stack_{stack}, cable_{cable} {}

  void hear(const wire::mad& packet) {
    const std::uint32_t segment = packet.rmpp.segment;
    if (complete() && !stack_.lingers) return;
    if (segment > window_last_) BOOST_FAIL("a segment was sent past the window");
    if (segment <= in_order_) return acknowledge(packet);
    if (segment > in_order_ + 1 && !stack_.keeps_what_follows_a_gap)
      return stack_.acks_a_gap ? acknowledge(packet) : void();
    std::ranges::copy(wire::bytes_of(packet).last(segment_data), &data[(segment - 1) * segment_data]);
    for (kept_.insert(segment); kept_.contains(in_order_ + 1);) ++in_order_;
    const bool window_ends = in_order_ == window_last_;
    if (window_ends) window_last_ += stack_.window;
    if (window_ends || complete() || stack_.acks_every_segment) acknowledge(packet);
  }
  [[nodiscard]] bool complete() const { return in_order_ == segments; }

  std::vector<std::byte> data = std::vector<std::byte>(segments * segment_data);

private:
  void acknowledge(const wire::mad& packet) {
    cable_.send(true, rmpp::make_ack(wire::bytes_of(packet), rmpp::role::data_receiver, in_order_, window_last_));
  }

  const habits& stack_;
  line& cable_;
  std::set<std::uint32_t> kept_;
  std::uint32_t in_order_ = 0;
  std::uint32_t window_last_ = 1;
};

class their_sender {
public:
  their_sender(const habits& stack, line& cable) : stack_{stack}, cable_{cable} { send_from(1); }

  void hear(const wire::mad& ack) {
    const std::uint32_t segment = ack.rmpp.segment;
    if (segment > sent_) BOOST_FAIL("a segment was acknowledged that was never sent");
    if (segment < acked_) return;
    if (ack.rmpp.length_or_window < window_last_ && stack_.aborts_if_window_shrinks) BOOST_FAIL("the window shrank");
    window_last_ = std::max(window_last_, ack.rmpp.length_or_window.value());
    const bool duplicate = std::exchange(acked_, segment) == segment;
    if (!duplicate) retries_ = 0;
    if (!duplicate || stack_.duplicate_ack_restarts_timer) due = cable_.now + stack_.ack_timeout;
    send_from((duplicate ? stack_.duplicate_ack_rewinds : stack_.mid_window_ack_rewinds) ? segment + 1 : sent_ + 1);
  }
  void time_out() {
    if (++retries_ > 5) BOOST_FAIL("their sender ran out of retries");
    send_from(acked_ + 1);
  }
  [[nodiscard]] bool finished() const { return acked_ == segments; }

  time_point due = never;

private:
  void send_from(std::uint32_t first) {
    for (std::uint32_t segment = first; segment <= std::min(window_last_, segments); ++segment) {
      wire::mad packet = whole_.headers<wire::mad>();
      std::ranges::copy(whole_.data().subspan((segment - 1) * segment_data, segment_data),
                        wire::bytes_of(packet).last(segment_data).begin());
      const auto flags = static_cast<std::uint8_t>(1 | (segment == 1 ? 2 : 0) | (segment == segments ? 4 : 0));
      packet.rmpp = {1,       packet_type::data,
                     flags,   rmpp::status::normal,
                     segment, segment == 1 ? segments * 220 : segment == segments ? 220 : 0};
      cable_.send(true, packet);
      sent_ = std::max(sent_, segment);
      due = cable_.now + stack_.ack_timeout;
    }
  }

  const habits& stack_;
  line& cable_;
  message whole_ = table();
  std::uint32_t acked_ = 0;
  std::uint32_t sent_ = 0;
  std::uint32_t window_last_ = 1;
  unsigned retries_ = 0;
};

void send_to(const habits& stack, line& cable) {
  const message whole = table();
  rmpp::sender ours{whole.bytes(), {2s, 3, 1, false}};
  their_receiver theirs{stack, cable};
  // One that does not linger cannot repeat a lost final ACK.
  while (!ours.finished() && (stack.lingers || !theirs.complete())) {
    for (wire::mad packet{}; ours.poll(packet, cable.now);) cable.send(false, packet);
    const auto landed = cable.next(ours.deadline());
    if (!landed) ours.handle_timeout(cable.now);
    if (landed) landed->first ? ours.handle(landed->second, cable.now) : theirs.hear(landed->second);
  }
  BOOST_TEST(same(theirs.data, whole.data()));
}

void receive_from(const habits& stack, line& cable) {
  their_sender theirs{stack, cable};
  std::optional<rmpp::receiver> ours;
  while (!theirs.finished()) {
    const auto landed = cable.next(std::min(theirs.due, ours && !ours->complete() ? ours->deadline() : never));
    if (landed && landed->first) {
      if (!ours) ours.emplace(landed->second, rmpp_timing{}, cable.now);
      ours->handle(landed->second, {.bytes = 1 << 20, .window = 64}, cable.now);
    } else if (landed) {
      theirs.hear(landed->second);
    } else if (cable.now >= theirs.due) {
      theirs.time_out();
    } else {
      ours->handle_timeout(cable.now);
    }
    for (wire::mad packet{}; ours && ours->poll(packet);) cable.send(false, packet);
  }
  const detail::buffer got = ours->take_message();
  BOOST_TEST(same(got.bytes().subspan(56), table().data()));
}

BOOST_AUTO_TEST_SUITE(other_stacks_habits)

BOOST_AUTO_TEST_CASE(one_loss_costs_at_most_a_window_and_traffic_does_not_stay_doubled) {
  for (const habits& stack : stacks) {
    for (const auto transfer : {send_to, receive_from}) {
      for (std::size_t lost = 0; lost < 80; ++lost) {
        BOOST_TEST_INFO_SCOPE(stack.name << (transfer == send_to ? " receives" : " sends") << ", and packet " << lost
                                         << " is lost");
        line cable{[lost, count = std::size_t{}](const wire::mad&) mutable { return count++ == lost; }};
        transfer(stack, cable);
        BOOST_TEST(cable.data_packets <= segments + 1 + (transfer == send_to ? stack.window : 64));
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(under_loss_no_transfer_is_aborted_and_each_loss_costs_at_most_a_window) {
  for (const habits& stack : stacks) {
    for (const auto transfer : {send_to, receive_from}) {
      for (std::uint64_t seed = 1; seed <= 25; ++seed) {
        BOOST_TEST_INFO_SCOPE(stack.name << (transfer == send_to ? " receives" : " sends") << ", seed " << seed);
        line cable{[random = std::mt19937_64{seed}](const wire::mad&) mutable { return random() % 100 < 2; }};
        transfer(stack, cable);
        BOOST_TEST(cable.data_packets <= segments + (cable.losses * (1 + (transfer == send_to ? stack.window : 64))));
      }
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace madbind::test::other_stacks
