// What only a real kernel's InfiniBand port shows. Run by infiniband.sh, which says how the guest is set up.
#include <fstream>

#include <madbind/wire/sa.hpp>

#include "shell.hpp"
#include "two_ports.hpp"

namespace madbind::test {
namespace {

constexpr pkey blue{0x8005};

void control(const std::string& name, const std::string& value) {
  std::ofstream file{"/sys/module/vib/parameters/" + name};
  BOOST_TEST_REQUIRE((file << value << std::flush).good());
}

unsigned driver_queries() {
  unsigned count = 0;
  std::ifstream{"/sys/module/vib/parameters/queries"} >> count;
  return count;
}

struct infiniband_ports : two_ports {
  /// Runs the context until the client's port has raised an event with that flag.
  void await_event(bool port_event::* flag) {
    for (port_event seen; !(seen.*flag);) {
      bool woken = false;
      client.async_port_event([&](error_code, port_event event) { woken = true, seen = event; });
      run_until([&woken] { return woken; });
    }
  }

  /// Sets an attribute of the client's own port, as an SM would.
  template <class Change>
  void change(attribute about, std::uint32_t modifier, Change edit) {
    bind_handle smi =
        vendor::open({.device = "vib0"}).value().bind({.mgmt_class = mgmt_class::subnet_directed}).value();
    const message before = smi.request(directed, {mgmt_class::subnet_directed, method::get, about, modifier}).value();
    message smp{mgmt_class::subnet_directed, method::set, about, modifier};
    smp.set_data(before.data());
    edit(smp);
    BOOST_TEST_REQUIRE(smi.request(directed, smp).value().status() == mad_status::ok);
  }
  void set_second_pkey(pkey value) {
    change(smp_attribute::pkey_table, 0,
           [value](message& smp) { smp.data_as<std::array<wire::be16, 2>>()[1] = raw(value); });
  }
  void set_sm_lid(lid value) {
    change(smp_attribute::port_info, 1, [value](message& smp) {
      auto& info = smp.data_as<wire::port_info>();
      info.sm_lid = raw(value);
      info.speed_supported_state = 0;
      smp.data()[33] = {};  // No change of the physical state.
    });
  }
};

// The SM is stopped for these, so that it undoes nothing.
BOOST_FIXTURE_TEST_SUITE(infiniband, infiniband_ports)

BOOST_AUTO_TEST_CASE(an_idle_port_costs_the_driver_one_query_for_each_look) {
  echo(server);
  io.run_for(1s);  // The first look reads the whole port.
  const unsigned before = driver_queries();
  const time_point start = client.now();
  io.run_for(2s);
  const auto looks = static_cast<unsigned>((client.now() - start) / 500ms) + 1;
  BOOST_TEST(driver_queries() - before <= 2 * looks);
}

// A real adapter raises no event for it.
BOOST_AUTO_TEST_CASE(a_new_sm_is_seen_at_the_next_look) {
  const lid real = client.port().sm_lid;
  echo(server);    // With nothing pending, the context would not wait.
  io.run_for(1s);  // Past the first look of each port, which would be counted too.
  for (const lid next : {lid{0x777}, real}) {
    set_sm_lid(next);
    const unsigned before = driver_queries();
    await_event(&port_event::sm_changed);
    BOOST_TEST(client.port().sm_lid == next);
    BOOST_TEST(driver_queries() - before < 100U);  // The whole port was read once.
  }
}

BOOST_AUTO_TEST_CASE(traffic_goes_on_while_the_driver_is_slow_over_its_port) {
  echo(server);
  BOOST_TEST(ask(request_of(8)).is({}));
  control("query_delay_ms", "3000");
  const unsigned before = driver_queries();
  // Both ports' looks are now stuck in the driver, so the count stands still.
  while (driver_queries() < before + 2) BOOST_TEST_REQUIRE(ask(request_of(8)).is({}));
  for (int count = 0; count < 20; ++count) BOOST_TEST_REQUIRE(ask(request_of(8)).is({}));
  BOOST_TEST(driver_queries() == before + 2);
  control("query_delay_ms", "0");
}

BOOST_AUTO_TEST_CASE(a_bind_may_send_a_class_that_differs_from_its_own_in_having_rmpp) {
  bind_handle sa = client_side.bind({.mgmt_class = mgmt_class::subnet_admin}).value();
  bind_handle performance = client_side.bind({.mgmt_class = mgmt_class::performance}).value();
  bind_handle counting = server_side.bind({.mgmt_class = mgmt_class::baseboard, .methods = {method::get}}).value();
  echo(counting);
  echo(server);
  std::array<outcome, 2> asked;
  sa.async_request(to_server, {mgmt_class::baseboard, method::get, attribute{0x12}}, {.timeout = 20s},
                   asked[0].handler());
  message large = request_of(5000);
  large.headers<wire::vendor_header>().oui = as_server.oui;
  performance.async_request(to_server, large, {.timeout = 20s}, asked[1].handler());
  BOOST_TEST(await(asked[0]).is({}));
  BOOST_TEST(same(await(asked[1]).value.data(), pattern(5000)));
}

BOOST_AUTO_TEST_CASE(a_removed_device_and_a_cut_cable_each_raise_their_event) {
  outcome doomed;
  client.async_request(to_server, request_of(8), {.timeout = 1min}, doomed.handler());
  next_request();
  control("remove", "vib0");
  await_event(&port_event::gone);
  BOOST_TEST(await(doomed).is(errc::port_gone));
  control("add", "vib0");
  client = client_side.bind(as_client).value();
  echo(server);
  BOOST_TEST(ask(request_of(5000)).is({}));

  shell("madbind fault --attach guest unlink host1 1");
  await_event(&port_event::went_down);
  shell(
      "madbind fault --attach guest relink host1 1 && opensm --once --guid 0x0200000001000003 -P partitions -f "
      "once.log >/dev/null");
  await_event(&port_event::came_up);
  BOOST_TEST(ask(request_of(5000)).is({}));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(infiniband_umad, infiniband_ports)

BOOST_AUTO_TEST_CASE(reports_to_a_live_subscriber_survive_a_backlog_of_those_to_silent_ones) {
  bind_handle sa = client_side.bind({.mgmt_class = mgmt_class::subnet_admin}).value();
  bind_handle subscriber =
      server_side.bind({.mgmt_class = mgmt_class::subnet_admin, .methods = {method::report}}).value();
  echo(subscriber);
  const message report{mgmt_class::subnet_admin, method::report, attribute::notice};
  const request_options options{.timeout = 100ms, .retries = 0};
  for (int round = 0; round < 64; ++round) {
    for (std::uint16_t silent = 0x100; silent < 0x108; ++silent)
      sa.async_request({.lid = lid{silent}}, report, options, ignore);
  }
  const time_point start = sa.now();
  std::array<outcome, 64> live;
  for (outcome& each : live) sa.async_request(to_server, report, options, each.handler());
  run_until([&sa] { return sa.counters().requests_pending == 0; });
  BOOST_TEST((sa.now() - start > 3s), "this kernel held nothing back");
  BOOST_TEST(sa.counters().requests_answered == live.size());
  BOOST_TEST(subscriber.counters().packets_received == live.size());
}

BOOST_AUTO_TEST_CASE(a_reply_from_another_lid_is_taken) {
  outcome asked;
  address other = to_server;
  other.lid = lid{static_cast<std::uint16_t>(raw(to_server.lid) + 3)};
  client.async_request(other, request_of(8), {.timeout = 20s}, asked.handler());
  const message request = next_request();
  BOOST_TEST(request.peer().path_bits == 3);
  address back = request.peer();
  back.path_bits = 0;
  server.async_send(back, make_reply(request), ignore);
  BOOST_TEST(await(asked).is({}));
  BOOST_TEST(asked.value.peer().lid == to_server.lid);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(infiniband_verbs, infiniband_ports)

BOOST_AUTO_TEST_CASE(a_queue_pair_is_down_while_its_partition_is_missing_and_sends_in_no_other) {
  BOOST_TEST_REQUIRE(partition() == blue);
  bind_handle bystander = vendor::open(io.get_executor(), {.device = "vib1"}).value().bind(as_server).value();
  echo(server);
  set_second_pkey({});
  await_event(&port_event::went_down);
  to_server.pkey_index = 0;
  BOOST_TEST(ask(request_of(8)).is(errc::port_down));
  outcome sent;
  client.async_send({.lid = to_server.lid}, request_of(8), sent.handler());
  BOOST_TEST(await(sent).is(errc::port_down));
  set_second_pkey(blue);
  await_event(&port_event::came_up);
  BOOST_TEST(ask(request_of(8)).is({}));
  BOOST_TEST(bystander.counters().packets_received == 0U);
}

BOOST_AUTO_TEST_SUITE_END()

// With the SM running.
BOOST_FIXTURE_TEST_CASE(infiniband_multicast, infiniband_ports) {
  const sa::member_query group = sa::new_group({0xff12'0000'ffff'0000, guid{0x77}});
  bind_options own = as_server;
  own.private_qp = default_pkey;
  const vendor near = vendor::open({.device = "vib0"}).value();
  const vendor far = vendor::open({.device = "vib1"}).value();
  bind_handle sender = near.bind(own).value();
  bind_handle receiver = far.bind(own).value();
  sa::membership sending = sa::membership::open(sa::client::open(near).value(), group).value();
  sa::membership receiving = sa::membership::open(sa::client::open(far).value(), group, &receiver).value();
  blocking<sa::member_record>(sender, [&](const auto& done) { sending.async_joined(done); }).value();
  blocking<sa::member_record>(receiver, [&](const auto& done) { receiving.async_joined(done); }).value();
  // The SM programs the switches after it has answered.
  result<message> heard = receiver.receive(10ms);
  for (; !heard; heard = receiver.receive(10ms))
    sender.send(sending.group_address(), request_of(216, method::send)).value();
  BOOST_TEST(same(heard->data(), pattern(216)));
  BOOST_TEST(must(heard->peer().grh).gid == near.port().gid);
}

}  // namespace
}  // namespace madbind::test
