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
  BOOST_CHECK(smi.request(there, question).error().code() == errc::timed_out);
  BOOST_CHECK(fabric.now() - cut == 30s);  // Ten seconds, and then twice that.

  fabric.relink("host36", 1).value();
  fabric.bring_up().value();
  BOOST_TEST(smi.request(there, question).has_value());
}
