// What no stock tool sets: the LED, the modes of error correction, and the lease of a CC_Key.
#include "bench_fabric.hpp"

namespace madbind::test {
namespace {

BOOST_FIXTURE_TEST_SUITE(optional_attributes, bench_fabric)

BOOST_AUTO_TEST_CASE(the_led_stays_as_it_is_set_until_a_reset) {
  constexpr attribute led{0x31};
  BOOST_TEST(get(led, {}).data()[0] == std::byte{0});
  update<std::uint8_t>(led, {}, 0, [](std::uint8_t& mask) { mask = 0xff; });
  BOOST_TEST(get(led, {}).data()[0] == std::byte{0x80});
  fabric.apply(sim::faults::reset{"a"}).value();
  BOOST_TEST(get(led, {}).data()[0] == std::byte{0});
}

BOOST_AUTO_TEST_CASE(only_a_supported_mode_of_error_correction_can_be_enabled) {
  constexpr attribute extended{0x33};
  constexpr std::size_t active = 2;
  constexpr std::size_t edr_enabled = 6;
  using words = std::array<wire::be16, 32>;
  sim::model fast{sim::load_topology("fat-tree:2", {}).value(), 1};
  probe asker{fast, "host1"};
  const auto enable = [&](std::uint16_t modes) {
    message request = smp(method::set, extended, {}, 1);
    request.data_as<words>()[edr_enabled] = modes;
    return must(asker.ask(request));
  };
  BOOST_TEST(enable(0).data_as<words>()[active] == 2);
  BOOST_TEST(enable(3).data_as<words>()[active] == 1);
  BOOST_TEST(enable(8).status() == mad_status::invalid_value);
  BOOST_TEST(must(asker.ask(smp(method::get, extended, {}, 1))).data_as<words>()[edr_enabled] == 3);
}

BOOST_AUTO_TEST_CASE(a_cc_key_protects_until_its_lease_runs_out) {
  bring_up();
  probe asker{fabric, "a", vendor_client};
  message request{mgmt_class::congestion_control, method::set, attribute{0x12}};
  request.header().class_version = 2;
  wire::view<std::array<wire::be16, 6>>(request.bytes().subspan(64)) = {0, 0, 0, 7, 0x8000, 5};
  BOOST_TEST(must(asker.ask(request, {.lid = lid{2}})).status() == mad_status::ok);
  request.header().method = method::get;
  BOOST_TEST(!asker.ask(request, {.lid = lid{2}}));
  fabric.advance(t0 + 1h);
  BOOST_TEST(asker.ask(request, {.lid = lid{2}}).has_value());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
