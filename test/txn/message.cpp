#include <madbind/wire/sa.hpp>
#include <madbind/wire/smp.hpp>

#include "testing.hpp"

namespace madbind::test {
namespace {

BOOST_AUTO_TEST_SUITE(messages)

BOOST_AUTO_TEST_CASE(data_starts_where_its_class_says) {
  for (const auto& [of, offset, size] : {std::tuple{0x01, 64, 64U},
                                         {0x81, 64, 64U},
                                         {0x03, 56, 200U},
                                         {0x04, 64, 192U},
                                         {0x06, 64, 192U},
                                         {0x07, 24, 232U},
                                         {0x09, 24, 232U},
                                         {0x3e, 40, 216U}}) {
    const message made{mgmt_class(of), method::get, attribute{1}};
    BOOST_TEST(made.data().data() - made.bytes().data() == offset);
    BOOST_TEST(made.data().size() == size);
  }
}

BOOST_AUTO_TEST_CASE(only_an_rmpp_class_grows_past_one_mad) {
  message table{mgmt_class::subnet_admin, method::set, attribute{1}};
  table.set_data(pattern(200));
  BOOST_TEST(!table.is_rmpp());
  table.set_data(pattern(201));
  BOOST_TEST(table.is_rmpp());
  BOOST_CHECK_THROW(message(mgmt_class::performance, method::set, attribute{1}).resize_data(193), std::length_error);
  BOOST_CHECK_THROW(message(mgmt_class::subnet, method::set, attribute{1}).resize_data(65), std::length_error);
}

BOOST_AUTO_TEST_CASE(copies_moves_and_shrinking_keep_the_bytes_and_zero_the_rest) {
  message original{mgmt_class{0x30}, method::send, attribute{1}};
  original.set_data(pattern(5000));
  message copy = original;
  const message moved = std::move(original);
  BOOST_TEST(same(moved.data(), pattern(5000)));
  copy.set_data(copy.data().subspan(1, 2));
  BOOST_TEST(same(copy.data(), std::span{moved.data()}.subspan(1, 2)));
  BOOST_TEST(copy.data_as<wire::be32>() == 0x080f0000U);
}

BOOST_AUTO_TEST_CASE(a_route_is_written_from_index_1_and_survives_new_data) {
  message smp{mgmt_class::subnet_directed, method::set, smp_attribute::port_info};
  smp.set_route({1, 7, 3});
  smp.set_data(pattern(8));
  BOOST_TEST(std::to_integer<int>(smp.bytes()[7]) == 3);
  BOOST_TEST(std::to_integer<int>(smp.bytes()[130]) == 7);
  BOOST_TEST(std::to_integer<int>(smp.bytes()[32] & smp.bytes()[35]) == 0xff);
  BOOST_CHECK_THROW(smp.set_route(std::vector<std::uint8_t>(64, 1)), std::length_error);
}

BOOST_AUTO_TEST_CASE(a_reply_has_the_method_that_answers_its_request) {
  for (const auto& [of, asked, answer, rmpp] : {std::tuple{0x03, 0x01, 0x81, false},
                                                {0x03, 0x02, 0x81, false},
                                                {0x03, 0x06, 0x86, false},
                                                {0x03, 0x12, 0x92, true},
                                                {0x03, 0x13, 0x92, true},
                                                {0x03, 0x14, 0x94, true},
                                                {0x03, 0x15, 0x95, false},
                                                {0x01, 0x05, 0x07, false},
                                                {0x05, 0x03, 0x03, false}}) {
    const message reply = make_reply({mgmt_class(of), method(asked), attribute{2}});
    BOOST_TEST(raw(reply.method()) == answer);
    BOOST_TEST(reply.is_rmpp() == rmpp);
    BOOST_TEST(wire::is_response(reply.header()));
  }
}

BOOST_AUTO_TEST_CASE(a_directed_reply_is_marked_as_returning_but_that_is_no_status) {
  const message reply =
      make_reply({mgmt_class::subnet_directed, method::get, smp_attribute::sm_info}, mad_status::invalid_value);
  BOOST_TEST(reply.header().status == 0x801c);
  BOOST_TEST(reply.status() == mad_status::invalid_value);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
