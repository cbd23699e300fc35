// Thousands of transfers between three engines, over links that lose, duplicate and reorder.
#include <map>
#include <random>

#include "station.hpp"

namespace madbind::test {
namespace {

struct weather {
  unsigned loss;  ///< All in hundredths.
  unsigned duplication;
  unsigned reordering;
};

enum class kind : std::uint8_t { sender_initiated, receiver_initiated, double_sided };

class world {
public:
  world(std::uint64_t seed, weather faults) : random_{seed}, faults_{faults} {}

  void run(std::uint32_t transfers) {
    for (std::uint32_t started = 0; started < transfers || busy();) {
      for (; started < transfers && open_ < 24; ++started) start(started);
      for (std::size_t at = 0; at < stations_.size(); ++at) serve(at);
      step();
    }
  }

  std::array<unsigned, 3> whole{};
  unsigned failed = 0;

private:
  struct job {
    test::kind kind;
    std::size_t request_size;
    std::size_t reply_size;
    unsigned deliveries = 0;
    unsigned completions = 0;
  };
  struct flight {
    std::size_t from;
    message packet;
  };

  bool chance(unsigned hundredths) { return random_() % 100 < hundredths; }

  std::size_t any_size() {
    constexpr std::array<std::size_t, 8> edges{0, 192, 200, 216, 400, 13'000, 14'040, 30'000};
    return chance(50) ? edges.at(random_() % edges.size()) + (random_() % 2) : random_() % 3000;
  }

  void start(std::uint32_t number) {
    const auto chosen = static_cast<kind>(random_() % 3);
    const job& next = jobs_.emplace_back(job{chosen, chosen == kind::receiver_initiated ? 0 : any_size(), any_size()});
    constexpr std::array classes{mgmt_class::subnet_admin, mgmt_class::device, mgmt_class{0x3e}};
    message request{classes.at(random_() % 3), chosen == kind::sender_initiated ? method::send : method::set,
                    attribute{0x20}, number};
    request.set_data(pattern(next.request_size, number));
    request.set_rmpp(chosen != kind::receiver_initiated);
    const std::size_t from = random_() % 3;
    const address to{.lid = lid(1 + ((from + 1 + (random_() % 2)) % 3))};
    stations_.at(from).submit(
        chosen == kind::sender_initiated ? txn::operation_kind::one_way : txn::operation_kind::request,
        std::move(request), to, {.timeout = 50ms, .retries = 5});
    ++open_;
  }

  void receive(station& here, const message& request) {
    job& asked = jobs_.at(request.modifier());
    if (asked.kind != kind::receiver_initiated) {
      if (++asked.deliveries > 1) BOOST_FAIL("a message was delivered twice");
      if (!same(request.data(), pattern(asked.request_size, request.modifier()))) BOOST_FAIL("a request was damaged");
    }
    if (asked.kind == kind::sender_initiated) return;
    message reply = make_reply(request);
    reply.set_data(pattern(asked.reply_size, ~request.modifier()));
    reply.set_rmpp(true);
    here.reply(std::move(reply));
  }

  void complete(const txn::operation& op) {
    job& asked = jobs_.at(op.message.modifier());
    if (++asked.completions > 1) BOOST_FAIL("an operation completed twice");
    --open_;
    if (op.outcome != txn::outcome::success) {
      ++failed;
      return;
    }
    ++whole.at(raw(asked.kind));
    const bool arrived = asked.kind == kind::sender_initiated
                             ? asked.deliveries == 1
                             : same(op.message.data(), pattern(asked.reply_size, ~op.message.modifier()));
    if (!arrived) BOOST_FAIL("a success without the whole message");
  }

  void serve(std::size_t at) {
    station& here = stations_.at(at);
    while (const auto request = received_by(here.engine)) receive(here, *request);
    for (const message& packet : here.sent()) {
      for (int copies = chance(faults_.duplication) ? 2 : 1; copies > 0; --copies) {
        const duration delay = chance(faults_.reordering) ? 10us * static_cast<int>(1 + (random_() % 100)) : 10us;
        if (!chance(faults_.loss)) flights_.emplace(here.now + delay, flight{at, packet});
      }
    }
    while (const txn::operation* op = here.engine.poll_finished()) {
      if (op->kind != txn::operation_kind::reply) complete(*op);
    }
  }

  time_point next_event() {
    time_point next = flights_.empty() ? never : flights_.begin()->first;
    for (station& each : stations_) next = std::min(next, each.engine.next_deadline());
    return next;
  }

  bool busy() { return open_ > 0 || next_event() != never || unserved_; }

  void step() {
    const time_point now = next_event();
    unserved_ = now != never;
    if (now == never && open_ > 0) BOOST_FAIL("operations are pending with nothing left to happen");
    if (now == never) return;
    for (station& each : stations_) each.now = std::max(each.now, now);
    while (!flights_.empty() && flights_.begin()->first <= now) {
      const auto landed = flights_.extract(flights_.begin());
      const auto& [from, packet] = landed.mapped();
      stations_.at(raw(packet.peer().lid) - 1U).hear(packet, {.lid = lid(from + 1)});
    }
    for (station& each : stations_) each.pass(0s);
  }

  std::mt19937_64 random_;
  weather faults_;
  std::array<station, 3> stations_{station{}, station{}, station{}};
  std::multimap<time_point, flight> flights_;
  std::vector<job> jobs_;
  unsigned open_ = 0;
  bool unserved_ = false;
};

BOOST_AUTO_TEST_SUITE(random_transfers)

BOOST_AUTO_TEST_CASE(under_moderate_faults_every_transfer_arrives_whole) {
  std::uint64_t seed = 0;
  for (const weather faults : {weather{0, 0, 0}, {2, 0, 0}, {0, 20, 30}, {5, 5, 10}}) {
    BOOST_TEST_INFO_SCOPE("seed " << ++seed);
    world fabric{seed, faults};
    fabric.run(750);
    BOOST_TEST(fabric.failed == 0U);
    BOOST_TEST(std::ranges::min(fabric.whole) > 200U);
  }
}

BOOST_AUTO_TEST_CASE(under_severe_faults_each_completes_once_whole_or_with_an_error) {
  std::uint64_t seed = 100;
  for (const weather faults : {weather{30, 10, 30}, {60, 30, 50}}) {
    BOOST_TEST_INFO_SCOPE("seed " << ++seed);
    world fabric{seed, faults};
    fabric.run(750);
    BOOST_TEST(fabric.whole[0] + fabric.whole[1] + fabric.whole[2] + fabric.failed == 750U);
    BOOST_TEST(std::ranges::min(fabric.whole) > 100U);
    if (faults.loss == 60) BOOST_TEST(fabric.failed > 0U);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
