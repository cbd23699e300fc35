// What only a real device shows. These run in the guest alone.
#include <arpa/inet.h>
#include <infiniband/verbs.h>
#include <net/if.h>

#include <fstream>
#include <future>

#include "shell.hpp"
#include "two_ports.hpp"

namespace madbind::test {
namespace {

/// How many handlers a context runs while nothing happens. A port that spins runs thousands.
std::size_t handlers_while_idle(asio::io_context& io) {
  const auto keep_running = asio::make_work_guard(io);
  io.restart();
  return io.run_for(1s);
}

/// From a queue pair of its own: more than a MAD, and so more than a receive buffer holds.
void send_oversized(const address& to) {
  ibv_device** devices = ibv_get_device_list(nullptr);
  ibv_context* device = ibv_open_device(std::string_view{devices[0]->name} == "rxe0" ? devices[0] : devices[1]);
  ibv_pd* domain = ibv_alloc_pd(device);
  std::vector<std::byte> payload(600);
  ibv_mr* region = ibv_reg_mr(domain, payload.data(), payload.size(), 0);
  ibv_cq* done = ibv_create_cq(device, 4, nullptr, nullptr, 0);
  ibv_qp_init_attr shape{nullptr, done, done, nullptr, {1, 1, 1, 1, 0}, IBV_QPT_UD, 1};
  ibv_qp* qp = ibv_create_qp(domain, &shape);
  ibv_qp_attr setting{};
  setting.port_num = 1;
  for (const auto& [state, fields] :
       {std::pair<ibv_qp_state, int>{IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
        {IBV_QPS_RTR, 0},
        {IBV_QPS_RTS, IBV_QP_SQ_PSN}}) {
    setting.qp_state = state;
    setting.qkey = general_services_qkey;
    BOOST_TEST_REQUIRE(ibv_modify_qp(qp, &setting, IBV_QP_STATE | fields) == 0);
  }
  ibv_ah_attr route{};
  route.is_global = route.port_num = route.grh.hop_limit = 1;
  ::inet_pton(AF_INET6, to_string(must(to.grh).gid).c_str(), &route.grh.dgid);
  ibv_sge part{reinterpret_cast<std::uintptr_t>(payload.data()), 600, region->lkey};
  ibv_send_wr request{};
  request.sg_list = &part;
  request.num_sge = 1;
  request.opcode = IBV_WR_SEND;
  request.wr.ud = {ibv_create_ah(domain, &route), raw(to.qp), general_services_qkey};
  ibv_send_wr* refused = nullptr;
  BOOST_TEST_REQUIRE(ibv_post_send(qp, &request, &refused) == 0);
  for (ibv_wc completion{}; ibv_poll_cq(done, 1, &completion) == 0;) std::this_thread::yield();
  ibv_destroy_qp(qp);
  ibv_destroy_ah(request.wr.ud.ah);
  ibv_destroy_cq(done);
  ibv_dereg_mr(region);
  ibv_dealloc_pd(domain);
  ibv_close_device(device);
  ibv_free_device_list(devices);
}

BOOST_FIXTURE_TEST_SUITE(devices, two_ports)

BOOST_AUTO_TEST_CASE(smps_are_refused_clearly_on_a_port_without_qp0) {
  BOOST_TEST(mentions(client_side.bind({.mgmt_class = mgmt_class::subnet_directed}).error().message(),
                      "rxe0 port 1: SMPs need QP0"));
}

BOOST_AUTO_TEST_CASE(an_address_that_the_device_refuses_fails_that_request_alone) {
  echo(server);
  outcome without_grh;
  client.async_request({.lid = lid{1}}, request_of(8), without_grh.handler());
  BOOST_TEST(ask(request_of(8)).is({}));
  BOOST_TEST(await(without_grh).is({EINVAL, boost::system::system_category()}));
}

BOOST_AUTO_TEST_CASE(a_link_that_goes_down_raises_one_event_and_works_again) {
  std::vector<port_event> events;
  const auto next_event = [&] {
    const std::size_t before = events.size();
    client.async_port_event([&events](error_code, port_event event) { events.push_back(event); });
    run_until([&] { return events.size() > before; });
  };
  outcome doomed;
  client.async_request(to_server, request_of(8), {.timeout = 1min}, doomed.handler());
  next_request();
  shell("ip link set veth1 down");
  next_event();
  BOOST_TEST(events.back().went_down);
  BOOST_TEST(await(doomed).is(errc::port_down));
  BOOST_TEST(handlers_while_idle(io) < 50U);
  shell(
      "ip link set veth1 up; for i in 0 1; do ip neigh replace fe80::ff:fe00:$((2-i)) lladdr 02:00:00:00:00:0$((2-i)) "
      "dev veth$i nud permanent; done");
  while (!events.back().came_up) next_event();
  BOOST_TEST(std::ranges::count(events, true, &port_event::went_down) == 1);
  run_until(
      [this] { return server.port().state == port_state::active && server.port().gid == must(to_server.grh).gid; });
  echo(server);
  BOOST_TEST(ask(request_of(8), {.timeout = 200ms, .retries = 8}).is({}));
}

BOOST_AUTO_TEST_CASE(deleting_the_device_under_load_fails_every_request_once_and_a_new_bind_works_when_it_is_back) {
  echo(server);
  // Each success is replaced by a new request, so 200 are pending until the end.
  unsigned answered = 0;
  std::vector<error_code> failures;
  const std::function<void()> keep_asking = [&] {
    client.async_request(to_server, request_of(answered % 8 == 0 ? 2000 : 8), {.timeout = 1min},
                         [&](error_code code, const message&) {
                           if (code) return failures.push_back(code);
                           ++answered;
                           keep_asking();
                         });
  };
  for (int count = 0; count < 200; ++count) keep_asking();
  run_until([&answered] { return answered > 200; });
  // On a thread, since the kernel may wait for the device's users to leave.
  std::future<void> deletion = std::async(std::launch::async, shell, "rdma link delete rxe0");
  bool gone = false;
  while (!gone) {
    bool woken = false;
    client.async_port_event([&](error_code, port_event event) { woken = true, gone = event.gone; });
    run_until([&woken] { return woken; });
  }
  deletion.get();
  BOOST_TEST(failures.size() == 200U);
  BOOST_TEST(client.counters().requests_pending == 0U);
  BOOST_TEST(client.counters().requests_answered == answered);
  server.unbind();
  handlers_while_idle(io);
  BOOST_TEST(handlers_while_idle(io) < 50U);

  BOOST_TEST(client_side.bind(as_client).has_error());
  shell("rdma link add rxe0 type rxe netdev veth0");
  client = client_side.bind(as_client).value();
  server = server_side.bind(as_server).value();
  echo(server);
  BOOST_TEST(ask(request_of(5000), {.timeout = 1s}).is({}));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(umad_only, two_ports)

BOOST_AUTO_TEST_CASE(the_sm_bit_is_the_kernels_and_has_one_holder) {
  BOOST_TEST(client.set_sm(true).has_value());
  bind_handle rival = vendor::open({.transport = "umad", .device = "rxe0"}).value().bind(as_client).value();
  BOOST_TEST(rival.set_sm(true).error().code() == errc::in_use);
  client.unbind();
  BOOST_TEST(rival.set_sm(true).has_value());
}

BOOST_AUTO_TEST_CASE(auto_passes_over_a_transport_that_lacks_what_is_needed_and_says_why) {
  std::string logged;
  const vendor chosen = vendor::open({.needs = {.multicast = true},
                                      .log = [&logged](log_level, std::string_view line) { logged += line; }})
                            .value();
  BOOST_TEST(chosen.transport_name() == "verbs");
  BOOST_TEST(mentions(logged, "umad was passed over for verbs: the umad transport has no multicast"));
  BOOST_TEST(vendor::open().value().transport_name() == "umad");
  BOOST_TEST(vendor::open({.transport = "verbs,umad"}).value().transport_name() == "verbs");
  BOOST_TEST(vendor::open({.transport = "verbs,umad", .partition = pkey{0x8123}}).value().transport_name() == "umad");
  BOOST_TEST(
      mentions(vendor::open({.needs = {.qp0 = true}}).error().message(), "verbs: the verbs transport has no QP0"));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(verbs_only, two_ports)

BOOST_AUTO_TEST_CASE(failed_completions_lose_no_buffer_and_no_credit) {
  echo(server);
  for (std::uint64_t round = 1; round <= 3; ++round) {
    send_oversized(to_server);
    run_until([&] { return server.counters().dropped_malformed == round; });
    BOOST_TEST(same(ask(request_of(150'000)).value.data(), pattern(150'000)));
  }
}

BOOST_AUTO_TEST_CASE(more_destinations_than_the_cache_of_address_handles_holds) {
  echo(server);
  std::vector<outcome> all(1500);
  for (outcome& each : all) {
    to_server.grh = {.gid = server.port().gid, .flow_label = static_cast<std::uint32_t>(&each - all.data())};
    client.async_request(to_server, request_of(8), {.timeout = 20s}, each.handler());
  }
  run_until([this] { return client.counters().requests_pending == 0; });
  BOOST_TEST(client.counters().requests_answered == all.size());
}

BOOST_AUTO_TEST_CASE(a_group_is_received_once_it_is_attached) {
  const gid group = must(parse_gid("ff0e::1:4d"));
  // Soft-RoCE gets a group's packets only if the network device has joined it too.
  const int member = ::socket(AF_INET6, SOCK_DGRAM, 0);
  ipv6_mreq membership{{}, ::if_nametoindex("veth1")};
  ::inet_pton(AF_INET6, to_string(group).c_str(), &membership.ipv6mr_multiaddr);
  BOOST_TEST_REQUIRE(::setsockopt(member, IPPROTO_IPV6, IPV6_JOIN_GROUP, &membership, sizeof(membership)) == 0);
  BOOST_TEST(server.attach_group(group, lid{0}).has_value());
  client.async_send({.grh = global_route{.gid = group}}, request_of(216, method::send), ignore);
  const message received = next_request();
  BOOST_TEST(same(received.data(), pattern(216)));
  BOOST_TEST(must(received.peer().grh).gid == client.port().gid);

  server.detach_group(group, lid{0});
  client.async_send({.grh = global_route{.gid = group}}, request_of(216, method::send), ignore);
  client.async_send(to_server, request_of(216), ignore);
  BOOST_TEST(next_request().method() == method::set);
  ::close(member);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
