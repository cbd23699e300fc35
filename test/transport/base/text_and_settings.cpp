#include <cstdlib>

#include "testing.hpp"
#include "transport/base/environment.hpp"
#include "transport/base/log_throttle.hpp"
#include "transport/base/text.hpp"

namespace madbind::test {
namespace {

result<limits> limits_with(const char* settings) {
  ::setenv(base::limits_variable, settings, 1);
  auto chosen = base::effective_limits({});
  ::unsetenv(base::limits_variable);
  return chosen;
}

BOOST_AUTO_TEST_SUITE(helpers)

BOOST_AUTO_TEST_CASE(guids_are_read_as_people_type_them) {
  for (const char* text :
       {"0x0002c90300a1b2c3", "2c90300a1b2c3", "0X2C90300A1B2C3", "0002:c903:00a1:b2c3", "00:02:c9:03:00:a1:b2:c3"}) {
    BOOST_TEST(must(base::parse_guid_digits(text)) == 0x0002c90300a1b2c3U);
  }
  for (const char* text : {"", "0x", "-1", "10002c90300a1b2c3", "1:2:3", "1:2:3:10000", "1::3:4", "host"}) {
    BOOST_TEST(!base::parse_guid_digits(text), text);
  }
}

BOOST_AUTO_TEST_CASE(text_from_a_fabric_cannot_drive_a_terminal_or_break_json) {
  BOOST_TEST(base::printable("a\x1b[2J\n\xc2\x9b\xff \xc3\xa9") == "a\\x1b[2J\\x0a\\xc2\\x9b\\xff \xc3\xa9");
  BOOST_TEST(base::valid_utf8("\xc3\xa9\xc3") == "\xc3\xa9\xef\xbf\xbd");
  BOOST_TEST(base::valid_utf8("\xed\xa0\x80").size() == 9U);
}

BOOST_AUTO_TEST_CASE(limits_come_from_the_environment_and_are_checked) {
  const limits chosen = limits_with("gmp_window=16, reply_bytes=4G").value();
  BOOST_TEST(chosen.gmp_window == 16U);
  BOOST_TEST(chosen.reply_bytes == std::size_t{4} << 30);
  BOOST_TEST(mentions(limits_with("window=1").error().message(), "smp_window"));
  BOOST_TEST(mentions(limits_with("gmp_window=-1").error().message(), "whole number"));
  BOOST_TEST(mentions(limits_with("rmpp_window=257").error().message(), "from 1 to 256"));
}

BOOST_AUTO_TEST_CASE(a_lasting_fault_is_logged_once_a_second) {
  base::log_throttle throttle;
  int admitted = 0;
  for (duration passed{}; passed < 60s; passed += 1ms) admitted += throttle.admits(t0 + passed) ? 1 : 0;
  BOOST_TEST(admitted == 160);
  BOOST_TEST(mentions(throttle.note(), "59840 more"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
