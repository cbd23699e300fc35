#include "txn/timer_wheel.hpp"

#include <algorithm>
#include <random>

#include "testing.hpp"

namespace madbind::test {
namespace {

BOOST_AUTO_TEST_SUITE(timer_wheel)

BOOST_AUTO_TEST_CASE(a_timer_fires_once_exactly_on_its_deadline_wherever_the_clock_starts) {
  for (const duration start :
       {duration{0}, duration{2147483647ms}, duration{4294967295ms}, duration{(1LL << 62) - 5}}) {
    // With few timers it is a list, and with many a wheel.
    for (const std::size_t later_ones : {0U, 100U}) {
      txn::timer_wheel wheel;
      std::vector<txn::timer> others(later_ones);
      for (txn::timer& next : others) wheel.set(next, time_point{start + 1h});
      txn::timer entry;
      const time_point due{start + 200ms};
      wheel.set(entry, due);
      BOOST_TEST(wheel.next_deadline() == due);
      BOOST_TEST(wheel.pop_due(due - 1ns) == nullptr);
      BOOST_TEST(wheel.pop_due(due) == &entry);
      BOOST_TEST(wheel.pop_due(due) == nullptr);
      others.clear();
      BOOST_TEST(wheel.next_deadline() == never);
    }
  }
}

void compare_with_linear_search(std::size_t count) {
  std::mt19937_64 random{7};
  txn::timer_wheel wheel;
  std::vector<txn::timer> timers(count);
  std::vector<time_point> expected(timers.size(), never);
  const auto any_span = [&random] { return duration{static_cast<duration::rep>(random() >> (24 + (random() % 40)))}; };
  time_point now = t0;
  std::size_t fired = 0;
  for (int step = 0; step < 20000; ++step) {
    const std::size_t which = random() % timers.size();
    expected[which] = random() % 5 == 0 ? never : now + any_span();
    wheel.set(timers[which], expected[which]);
    if (wheel.next_deadline() > std::ranges::min(expected)) BOOST_FAIL("a deadline would be slept through");
    if (random() % 3 != 0) continue;
    now = random() % 2 == 0 && wheel.next_deadline() != never ? std::max(now, wheel.next_deadline())
                                                              : now + any_span() / 64;
    while (const txn::timer* due = wheel.pop_due(now)) {
      ++fired;
      time_point& when = expected.at(static_cast<std::size_t>(due - timers.data()));
      if (std::exchange(when, never) > now) BOOST_FAIL("a timer fired early, or after being cancelled");
    }
    if (std::ranges::min(expected) <= now || wheel.next_deadline() <= now)
      BOOST_FAIL("a timer was missed, or the caller would spin");
  }
  BOOST_TEST(fired > 5000U);
}

BOOST_AUTO_TEST_CASE(it_agrees_with_a_linear_search_under_random_use) {
  for (const std::size_t count : {20U, 200U}) compare_with_linear_search(count);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
