// Run under ibsim's preload library, at host4 of two leaves with two hosts each, once opensm has brought them up.
#include "two_hosts.hpp"

namespace madbind::test {
namespace {

struct at_host4 {
  std::string description_by(const address& to, message smp) {
    smp.header().attribute = raw(smp_attribute::node_description);
    return smi.request(to, smp).value().data_as<wire::node_description>().text.data();
  }

  vendor ports = vendor::open({.transport = "umad"}).value();
  bind_handle smi = ports.bind({.mgmt_class = mgmt_class::subnet_directed, .requests = {.timeout = 10s}}).value();
};

BOOST_FIXTURE_TEST_SUITE(on_ibsim, at_host4)

BOOST_AUTO_TEST_CASE(directed_routes_and_lids_reach_the_same_nodes) {
  BOOST_TEST(description_by(directed, node_info_at({})) == "host4");
  message port_of_host2 = node_info_at({1, 3, 1, 2});
  BOOST_TEST(description_by(directed, port_of_host2) == "host2");
  port_of_host2.header().attribute = raw(smp_attribute::port_info);
  const lid found{smi.request(directed, port_of_host2).value().data_as<wire::port_info>().lid.value()};
  const message by_lid{mgmt_class::subnet, method::get, smp_attribute::node_description};
  BOOST_TEST(description_by({.lid = found}, by_lid) == "host2");
  BOOST_TEST(description_by({.lid = ports.port().lid}, by_lid) == "host4");
  BOOST_TEST(description_by({.lid = ports.port().sm_lid}, by_lid) == "host1");
}

BOOST_AUTO_TEST_CASE(a_dead_end_times_out_although_ibsim_has_no_timers) {
  BOOST_TEST(mentions(smi.request(directed, node_info_at({1, 3, 4}), {.timeout = 5ms}).error().message(),
                      "no reply after 4 tries"));
}

BOOST_AUTO_TEST_CASE(the_sa_answers_on_qp1) {
  bind_handle sa = ports.bind({.mgmt_class = mgmt_class::subnet_admin}).value();
  message query{mgmt_class::subnet_admin, method::get, sa_attribute::node_record};
  query.headers<wire::sa_header>().component_mask = 1;
  sa::encode(sa::node_query{.lid = ports.port().lid}, query.data());
  const message reply = sa.request(ports.port().sm_address(), query, {.timeout = 2s}).value();
  BOOST_TEST(sa::decode<sa::node_record>(reply.data()).port_guid == ports.port().guid);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
