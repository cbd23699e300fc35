// Offsets are those of the specification's PortCounters and PortCountersExtended.
#include "bench_fabric.hpp"

namespace madbind::test {
namespace {

constexpr attribute basic{0x12};
constexpr attribute extended{0x1d};

struct counting_fabric : bench_fabric {
  counting_fabric() { bring_up(); }

  /// Asks `left`, so that the question does not cross the link between the switches.
  message ask(attribute about, std::uint8_t port, method verb = method::get, const bytes& rest = {}) {
    message request{mgmt_class::performance, verb, about};
    request.data()[1] = std::byte{port};
    std::ranges::copy(rest, request.data().begin() + 2);
    return must(client.ask(request, {.lid = lid{3}}));
  }
  template <class Field>
  std::uint64_t read(attribute about, std::uint8_t port, std::size_t offset) {
    return wire::view<Field>(ask(about, port).data().subspan(offset));
  }

  probe client{fabric, "a", vendor_client};
  probe server{fabric, "b", vendor_server};
};

BOOST_FIXTURE_TEST_SUITE(simulated_counters, counting_fabric)

BOOST_AUTO_TEST_CASE(they_count_what_passed_and_each_attribute_is_reset_by_itself) {
  const std::uint64_t before = read<wire::be64>(extended, 3, 24);
  ask(basic, 3, method::set, from_numbers({0xff, 0xff}));
  for (int count = 0; count < 5; ++count) client.send(vendor_get(), {.lid = lid{2}, .service_level = 2});
  BOOST_TEST(read<wire::be32>(basic, 3, 32) == 5U);
  BOOST_TEST(read<wire::be32>(basic, 3, 24) == 5U * (8 + 12 + 8 + 256 + 4) / 4);
  BOOST_TEST(read<wire::be32>(basic, 3, 36) == 0U);
  BOOST_TEST(read<wire::be32>(attribute{0x36}, 3, 12) == 360U);
  BOOST_TEST(read<wire::be64>(extended, 3, 24) == before + 5);
}

BOOST_AUTO_TEST_CASE(a_set_takes_the_selected_values_and_a_counter_stops_at_its_top) {
  ask(basic, 3, method::set, from_numbers({0, 1, 0x12, 0x34, 0x56}));
  BOOST_TEST(read<wire::be32>(basic, 3, 4) == 0x1234'0000U);
  fabric.apply(sim::faults::set_counter{"left", 1, sim::port_counter::local_link_integrity_errors, 99}).value();
  BOOST_TEST(read<std::uint8_t>(basic, 1, 19) == 0xf0U);
  BOOST_TEST(read<wire::be16>(basic, 0xff, 4) == 0x1234U);
}

BOOST_AUTO_TEST_CASE(a_packet_with_no_route_is_a_relay_error_where_it_came_in) {
  client.send(vendor_get(), {.lid = lid{999}});
  BOOST_TEST(read<wire::be16>(basic, 1, 12) == 1U);
  BOOST_TEST(read<wire::be16>(attribute{0x15}, 1, 10) == 1U);
}

BOOST_AUTO_TEST_CASE(what_the_agent_cannot_serve_gets_the_proper_status) {
  BOOST_TEST(ask(attribute{0x77}, 1).status() == mad_status::unsupported_attribute);
  BOOST_TEST(ask(basic, 5).status() == mad_status::invalid_value);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
