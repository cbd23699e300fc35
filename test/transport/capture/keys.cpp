// The offsets are written out as the specification has them.
#include <madbind/message.hpp>
#include <madbind/wire/sa.hpp>

#include "testing.hpp"
#include "transport/capture/keys.hpp"

namespace madbind::test {
namespace {

wire::mad filled_mad(std::uint8_t of, std::uint16_t about) {
  wire::mad mad{};
  std::ranges::fill(wire::bytes_of(mad).subspan(sizeof(wire::mad_header)), std::byte{0xee});
  mad.header.mgmt_class = mgmt_class{of};
  mad.header.attribute = about;
  return mad;
}

wire::mad sa_segment(std::uint16_t about, std::uint16_t record_words, std::uint32_t number) {
  wire::mad mad = filled_mad(0x03, about);
  mad.rmpp.type = wire::rmpp_type::data;
  wire::bytes_of(mad)[26] = std::byte{0x01};  // The Active flag.
  mad.rmpp.segment = number;
  wire::view<wire::sa_header>(wire::bytes_of(mad)).attribute_offset = record_words;
  return mad;
}

wire::mad with_trap_number(wire::mad mad, std::size_t data_offset, std::uint16_t number) {
  wire::view<wire::be16>(wire::bytes_of(mad).subspan(data_offset + 4)) = number;
  return mad;
}

/// The bytes that are blanked, as in "24-31 64-71".
std::string blanked(const wire::mad& before) {
  wire::mad after = before;
  capture::blank_keys(after);
  const auto differs = [&](std::size_t at) {
    return at < wire::mad_size && wire::bytes_of(before)[at] != wire::bytes_of(after)[at];
  };
  std::string ranges;
  for (std::size_t at = 1; at < wire::mad_size; ++at) {
    if (differs(at) && !differs(at - 1)) ranges += (ranges.empty() ? "" : " ") + std::to_string(at);
    if (differs(at) && !differs(at + 1)) ranges += '-' + std::to_string(at);
  }
  return ranges;
}

BOOST_AUTO_TEST_SUITE(keys_in_captures)

BOOST_AUTO_TEST_CASE(those_of_headers_and_attributes_are_blanked_and_nothing_else) {
  BOOST_TEST(blanked(filled_mad(0x81, 0x0011)) == "24-31");
  BOOST_TEST(blanked(filled_mad(0x01, 0x0015)) == "24-31 64-71");
  BOOST_TEST(blanked(filled_mad(0x81, 0x0020)) == "24-31 72-79");
  BOOST_TEST(blanked(filled_mad(0x21, 0x0012)) == "24-31 64-71");
  BOOST_TEST(blanked(filled_mad(0x04, 0x0012)) == "24-31");
  BOOST_TEST(blanked(sa_segment(0x0035, 8, 1)) == "36-43");
  BOOST_TEST(blanked(filled_mad(0x3e, 0x0015)).empty());
}

BOOST_AUTO_TEST_CASE(the_key_that_a_trap_quotes_is_blanked) {
  BOOST_TEST(blanked(with_trap_number(filled_mad(0x01, 0x0002), 64, 256)) == "24-31 88-95");
  BOOST_TEST(blanked(with_trap_number(filled_mad(0x01, 0x0002), 64, 257)) == "24-31");
  BOOST_TEST(blanked(with_trap_number(sa_segment(0x0002, 10, 1), 56, 256)) == "36-43 80-87");
}

BOOST_AUTO_TEST_CASE(each_record_of_a_table_loses_its_key_in_whichever_segment) {
  BOOST_TEST(blanked(sa_segment(0x0012, 9, 1)) == "36-43 60-67 132-139 204-211");
  BOOST_TEST(blanked(sa_segment(0x0012, 9, 2)) == "36-43 76-83 148-155 220-227");
  BOOST_TEST(blanked(sa_segment(0x0012, 0, 2)) == "36-43 76-83 148-155 220-227");
  // The key of the twelfth record begins in the fourth segment, and ends in the fifth.
  BOOST_TEST(blanked(sa_segment(0x0012, 9, 4)) == "36-43 108-115 180-187 252-255");
  BOOST_TEST(blanked(sa_segment(0x0012, 9, 5)) == "36-43 56-59 124-131 196-203");
  BOOST_TEST(blanked(sa_segment(0x0031, 22, 1)) == "36-43 88-103");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
