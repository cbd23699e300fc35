// Run with odd_machine.cpp in the place of libibumad.
#include <madbind/survey.hpp>

#include "two_hosts.hpp"

namespace madbind::test {
namespace {

result<vendor> open_umad(const std::string& device = "") {
  return vendor::open({.transport = "umad", .device = device});
}

result<message> ask(vendor& ports, mgmt_class of, const address& to = to_host2, guid port = {}) {
  auto bound = ports.bind({.port = port, .mgmt_class = of, .requests = {.timeout = 1min}});
  return bound ? bound->request(to, {of, method::get, attribute{1}}) : bound.error();
}

std::string path_of(const result<message>& reply) { return reinterpret_cast<const char*>(&reply.value().bytes()[64]); }

BOOST_AUTO_TEST_SUITE(on_odd_machine)

BOOST_AUTO_TEST_CASE(a_split_adapter_is_one_port_whose_smps_take_a_plane_that_is_up) {
  vendor ports = open_umad().value();
  BOOST_TEST(ports.port().device == "xdr0");
  BOOST_TEST(std::ranges::count(ports.ports().value(), guid{9}, &port_info::guid) == 1);
  BOOST_TEST(path_of(ask(ports, mgmt_class::subnet_directed, directed)) == "smi1/0");
  BOOST_TEST(path_of(ask(ports, mgmt_class::subnet_admin)) == "xdr0/0");
}

BOOST_AUTO_TEST_CASE(the_last_of_300_devices_is_listed_and_bound_by_guid) {
  vendor ports = open_umad().value();
  BOOST_TEST(ports.ports().value().size() == 305U);
  BOOST_TEST(path_of(ask(ports, mgmt_class::subnet, to_host2, guid{1299})) == "mlx5_299/0");
}

BOOST_AUTO_TEST_CASE(ports_are_listed_as_libibumad_lists_them) {
  const std::vector<port_info> ports = local_ports({.transport = "umad"}).value();
  BOOST_TEST(std::ranges::is_sorted(ports, {}, &port_info::device));  // So mlx5_10 comes before mlx5_2.
  BOOST_TEST(std::ranges::count(ports, "c_unreadable", &port_info::device) == 0);
}

BOOST_AUTO_TEST_CASE(a_p_key_index_and_a_grh_pass_both_ways) {
  vendor ports = open_umad().value();
  const address to{.lid = lid{0x1234},
                   .qp = queue_pair{0x56},
                   .pkey_index = 3,
                   .service_level = 2,
                   .path_bits = 1,
                   .grh = global_route{{default_subnet_prefix, guid{7}}, 0xabcde, 8, 9, 4}};
  const result<message> reply = ask(ports, mgmt_class::performance, to);
  BOOST_TEST(path_of(reply) == "xdr0/3");
  BOOST_TEST(reply->peer() == to);
}

BOOST_AUTO_TEST_CASE(a_port_without_an_smi_gives_device_errno_and_cause_and_still_binds_the_rest) {
  vendor ports = open_umad("d_no_smi").value();
  BOOST_TEST(mentions(ask(ports, mgmt_class::subnet_directed).error().message(),
                      "d_no_smi port 1: Protocol not supported (errno 93); the device has no queue pair"));
  BOOST_TEST(ask(ports, mgmt_class::subnet_admin).has_value());
}

BOOST_AUTO_TEST_CASE(an_unreadable_device_says_so_and_one_whose_reads_fail_is_gone) {
  BOOST_TEST(mentions(open_umad("c_unreadable").error().message(), "cannot read its attributes"));
  vendor ports = open_umad("e_failing").value();
  BOOST_TEST(ask(ports, mgmt_class::subnet_admin).error().code() == errc::port_gone);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
