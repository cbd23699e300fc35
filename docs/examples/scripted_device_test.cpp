// Simulator tests that script a device. Their fabric is in this file, and runs in simulated time.
#define BOOST_TEST_MODULE scripted_device
#include <boost/test/unit_test.hpp>

#include <madbind/sim.hpp>
#include <madbind/smp/request.hpp>
#include <madbind/vendor.hpp>

using namespace madbind;

struct small_fabric {
  sim::fabric fabric = sim::fabric::open(R"(
    Hca 1 "host"
    [1] "edge"[1]

    mtu=2048
    linear_table=128
    Switch 8 "edge"
    [1] "host"[1]
  )",
                                         {.simulated_time = true})
                           .value();
  vendor ports = vendor::open({.custom_transport = fabric.attach("host").value()}).value();
  bind_handle smi = ports.bind({.mgmt_class = mgmt_class::subnet_directed}).value();
};

BOOST_FIXTURE_TEST_CASE(the_third_set_to_a_switch_is_lost, small_fabric) {
  fabric.set_loss(1, {.node = "edge", .method = method::set, .skip = 2, .count = 1}).value();
  for (const unsigned retries : {0U, 0U, 1U, 1U}) {
    smp::set(smi, {1}, smp::linear_block{}).value();
    BOOST_TEST(smi.counters().retries == retries);
  }
}

BOOST_FIXTURE_TEST_CASE(a_switch_refuses_its_routes, small_fabric) {
  const auto refuse_routes = [](sim::sighting& seen) {
    if (seen.is_leaving || seen.mad.attribute() != smp_attribute::linear_forwarding_table) return;
    seen.answer = make_reply(seen.mad, mad_status::invalid_value);
  };
  fabric.set_hook(refuse_routes, "edge").value();
  BOOST_TEST(smp::set(smi, {1}, smp::linear_block{}).error().code() == make_error_code(errc::refused));
}

BOOST_FIXTURE_TEST_CASE(the_card_is_swapped_between_two_requests, small_fabric) {
  const auto swap_card = [this](sim::sighting& seen) {
    if (seen.mad.attribute() != smp_attribute::switch_info) return;
    fabric.set_guid("edge", guid{0x1234}).value();
    fabric.set_hook({}, "edge").value();
  };
  fabric.set_hook(swap_card, "edge").value();
  BOOST_TEST(raw(smp::get(smi, {1}, smp::node_info{}).value().node_guid) != 0x1234U);
  smp::get(smi, {1}, smp::switch_info{}).value();
  BOOST_TEST(raw(smp::get(smi, {1}, smp::node_info{}).value().node_guid) == 0x1234U);
}

BOOST_FIXTURE_TEST_CASE(a_write_past_the_table_is_a_violation, small_fabric) {
  BOOST_TEST(smp::set(smi, {1}, smp::linear_block{.block = 2}).has_error());
  const std::vector<sim::violation> found = fabric.violations().value();
  BOOST_TEST(to_string(found.at(0).kind) == "table_overflow");
}
