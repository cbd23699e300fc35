// A simulator test. It needs no `madbind run`, and its timeouts pass at once.
#define BOOST_TEST_MODULE link_cut
#include <boost/test/unit_test.hpp>

#include <madbind/sim.hpp>
#include <madbind/vendor.hpp>

using namespace madbind;
using namespace std::chrono_literals;

BOOST_AUTO_TEST_CASE(a_request_times_out_while_its_link_is_cut) {
  const sim::fabric fabric = sim::fabric::open("fat-tree:36", {.simulated_time = true}).value();
  fabric.bring_up().value();  // LIDs and routes, with no subnet manager.
  const vendor near = vendor::open({.custom_transport = fabric.attach("host1").value()}).value();
  const vendor far = vendor::open({.custom_transport = fabric.attach("host36").value()}).value();
  bind_handle smi = near.bind({.mgmt_class = mgmt_class::subnet, .requests = {.timeout = 10s, .retries = 1}}).value();
  const address there{.lid = far.port().lid};
  const message question{mgmt_class::subnet, method::get, smp_attribute::node_info};
  BOOST_TEST(smi.request(there, question).has_value());

  fabric.unlink("host36", 1).value();
  const time_point cut = fabric.now();
  BOOST_TEST(smi.request(there, question).error().code() == make_error_code(errc::timed_out));
  BOOST_TEST((fabric.now() - cut) / 1s == 30);  // Ten seconds, and then twice that.

  fabric.relink("host36", 1).value();
  fabric.bring_up().value();
  BOOST_TEST(smi.request(there, question).has_value());
}

BOOST_AUTO_TEST_CASE(retries_get_every_request_through_a_lossy_fabric) {
  const sim::fabric fabric = sim::fabric::open("fat-tree:36", {.simulated_time = true, .seed = 7}).value();
  const vendor near = vendor::open({.custom_transport = fabric.attach("host1").value()}).value();
  bind_handle smi = near.bind({.mgmt_class = mgmt_class::subnet_directed, .requests = {.retries = 10}}).value();
  message question{mgmt_class::subnet_directed, method::get, smp_attribute::node_info};
  question.set_route({1});  // Out of our port 1, to the nearest switch.

  fabric.set_loss(0.1).value();
  for (int count = 0; count < 1000; ++count) BOOST_TEST(smi.request(directed, question).has_value());
  BOOST_TEST(smi.counters().retries > 0U);
  BOOST_TEST(smi.counters().retries == fabric.statistics().value().dropped(sim::drop_cause::loss));
}
