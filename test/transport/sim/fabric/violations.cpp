// What the fabric holds against an SM, and what it does not.
#include "bench_fabric.hpp"

namespace madbind::test {
namespace {

struct watched_fabric : bench_fabric {
  /// As in "duplicate_lid 1".
  [[nodiscard]] std::string counts() const {
    std::string all;
    for (const sim::violation& kind : fabric.violations().value())
      all += std::string{all.empty() ? "" : ", "}.append(to_string(kind.kind)) + ' ' + std::to_string(kind.count);
    return all;
  }
  [[nodiscard]] std::string first() const { return fabric.violations().value().at(0).first; }

  mad_status send_state(const route& path, std::uint8_t number, port_state state, std::uint32_t tid) {
    message request = smp(method::set, smp_attribute::port_info, path, number);
    request.header().tid = tid;
    wire::port_bits::state.set(request.data_as<wire::port_info>(), state);
    return must(sm.ask(request)).status();
  }
  void give_lid(const route& path, std::uint16_t own, std::uint8_t lmc = 0) {
    update_port(path, 0, [=](wire::port_info& info) {
      info.lid = own;
      wire::port_bits::lmc.set(info, lmc);
    });
  }
  mad_status write(attribute table, std::uint32_t modifier, std::size_t at = 0) {
    message request = smp(method::set, table, {1}, modifier);
    request.data()[at] = std::byte{1};
    return must(sm.ask(request)).status();
  }
};

BOOST_FIXTURE_TEST_SUITE(violations, watched_fabric)

BOOST_AUTO_TEST_CASE(a_proper_bring_up_has_none) {
  fabric.apply(sim::faults::check_loops{}).value();
  bring_up();
  BOOST_TEST(counts() == "");
}

BOOST_AUTO_TEST_CASE(a_state_change_that_is_not_allowed_counts_unless_the_sm_could_not_know) {
  BOOST_TEST(send_state({1}, 3, port_state::armed, 1) == mad_status::ok);
  BOOST_TEST(send_state({1}, 3, port_state::armed, 1) == mad_status::invalid_value);  // A retry.
  fabric.apply(sim::faults::pull_cable{"left", 3}).value();
  BOOST_TEST(send_state({1}, 3, port_state::active, 2) == mad_status::invalid_value);
  BOOST_TEST(counts() == "");
  BOOST_TEST(send_state({1}, 1, port_state::active, 3) == mad_status::invalid_value);
  BOOST_TEST(send_state({1}, 3, port_state::active, 4) == mad_status::invalid_value);
  BOOST_TEST(counts() == "illegal_state_change 2");
  BOOST_TEST(first() == R"("left" (0x0000000000200000) port 1 is set from Init to Active)");
}

BOOST_AUTO_TEST_CASE(active_before_the_neighbor_is_armed_passes_and_counts) {
  set_state({1}, 3, port_state::armed);
  BOOST_TEST(set_state({1}, 3, port_state::active) == mad_status::ok);
  set_state({1, 3}, 4, port_state::armed);
  set_state({1, 3}, 4, port_state::active);
  BOOST_TEST(counts() == "early_activation 1");
}

BOOST_AUTO_TEST_CASE(a_lid_that_is_given_twice_counts_once_and_stays_counted) {
  assign_lids_and_routes();
  give_lid({1, 3, 2}, 3);
  give_lid({1, 3, 2}, 3);
  BOOST_TEST(counts() == "duplicate_lid 1");
  BOOST_TEST(mentions(first(), "is given LID 3, which \"left\""));
  give_lid({1, 3, 2}, 2);
  give_lid({1, 3, 2}, 4, 2);
  BOOST_TEST(counts() == "duplicate_lid 2");
}

BOOST_AUTO_TEST_CASE(ports_may_swap_lids_and_the_lid_of_what_is_cut_off_is_free) {
  assign_lids_and_routes();
  give_lid({1}, 4);
  give_lid({1, 3}, 3);
  fabric.apply(sim::faults::pull_cable{"left", 3}).value();
  give_lid({}, 2);
  BOOST_TEST(counts() == "");
  fabric.apply(sim::faults::pull_cable{"left", 3, false}).value();
  fabric.apply(sim::faults::silence{"right"}).value();
  give_lid({}, 3);
  give_lid({}, 2);
  BOOST_TEST(counts() == "");
  give_lid({}, 4);
  fabric.advance(time_point{1min});
  give_lid({1}, 9);
  BOOST_TEST(counts() == "duplicate_lid 1");
}

BOOST_AUTO_TEST_CASE(a_write_past_any_table_counts_and_a_read_does_not) {
  fabric.apply(sim::faults::set_capacities{"left", {.pkeys = 8, .linear_table = 64, .multicast_table = 32}}).value();
  BOOST_TEST(get(smp_attribute::linear_forwarding_table, {1}, 1).status() == mad_status::invalid_value);
  BOOST_TEST(write(smp_attribute::linear_forwarding_table, 0) == mad_status::ok);
  BOOST_TEST(write(smp_attribute::multicast_forwarding_table, 0) == mad_status::ok);
  BOOST_TEST(write(smp_attribute::pkey_table, 0, 15) == mad_status::ok);
  BOOST_TEST(write(smp_attribute::vl_arbitration_table, 0x1'0001, 15) == mad_status::ok);
  BOOST_TEST(counts() == "");
  BOOST_TEST(write(smp_attribute::linear_forwarding_table, 1) == mad_status::invalid_value);
  BOOST_TEST(write(smp_attribute::multicast_forwarding_table, 1) == mad_status::invalid_value);
  BOOST_TEST(write(smp_attribute::pkey_table, 1) == mad_status::invalid_value);
  BOOST_TEST(write(smp_attribute::guid_info, 4) == mad_status::invalid_value);
  BOOST_TEST(write(smp_attribute::switch_info, 0, 6) == mad_status::invalid_value);
  BOOST_TEST(write(smp_attribute::pkey_table, 0, 17) == mad_status::ok);
  BOOST_TEST(get(smp_attribute::pkey_table, {1}).data()[17] == std::byte{0});
  BOOST_TEST(write(smp_attribute::vl_arbitration_table, 0x1'0001, 17) == mad_status::ok);
  BOOST_TEST(counts() == "table_overflow 7");
  BOOST_TEST(mentions(first(), "entry 64 of the linear table"));
}

BOOST_AUTO_TEST_CASE(a_setting_that_a_port_cannot_have_is_refused_and_counts) {
  fabric.apply(sim::faults::set_capacities{"left", {.mtu = 1024}}).value();
  const auto raise_mtu = [](wire::port_info& info) { wire::port_bits::neighbor_mtu.set(info, 5); };
  BOOST_TEST(update_port({1}, 1, raise_mtu).status() == mad_status::invalid_value);
  BOOST_TEST(counts() == "unsupported_setting 1");
  BOOST_TEST(mentions(first(), "an MTU"));
}

BOOST_AUTO_TEST_CASE(a_trap_counts_once_an_sm_has_ignored_it_three_times_and_until_it_is_repressed) {
  bring_up();
  probe listener{fabric, "a", {mgmt_class::subnet, 1, {method::trap}}};
  fabric.apply(sim::faults::raise_trap{"right", 129}).value();
  fabric.advance(time_point{1s});
  BOOST_TEST(counts() == "");  // There is no SM.
  fabric.set_sm(listener, true).value();
  listener.send(make_reply(listener.inbox.back()), listener.inbox.back().peer());  // Its own trap 144.
  fabric.advance(time_point{1250ms});
  BOOST_TEST(counts() == "");
  fabric.advance(time_point{1350ms});
  BOOST_TEST(counts() == "unrepressed_trap 1");
  BOOST_TEST(mentions(first(), "trap 129 of \"right\""));

  const message trap = listener.inbox.back();
  fabric.apply(sim::faults::chance{sim::packet_fault::loss, 1, {.method = method::trap_repress}}).value();
  listener.send(make_reply(trap), trap.peer());
  BOOST_TEST(counts() == "");  // It has done its part.
  fabric.advance(time_point{1min});
  fabric.apply(sim::faults::reset{"right"}).value();
  BOOST_TEST(counts() == "unrepressed_trap 1");
}

BOOST_AUTO_TEST_CASE(a_repress_that_is_held_up_is_enough_but_not_one_to_another_lid_or_with_another_key) {
  bring_up();
  probe listener{fabric, "a", {mgmt_class::subnet, 1, {method::trap}}};
  fabric.set_sm(listener, true).value();
  time_point now{};
  const auto repress_for_a_second = [&](std::optional<lid> to) {
    for (int round = 0; round < 10; ++round, fabric.advance(now += 100ms)) {
      for (const message& trap : std::exchange(listener.inbox, {}))
        listener.send(make_reply(trap), {.lid = to.value_or(trap.peer().lid)});
    }
  };
  fabric.apply(sim::faults::delay{1min, {.method = method::trap_repress}}).value();
  fabric.apply(sim::faults::raise_trap{"right", 129}).value();
  repress_for_a_second({});
  BOOST_TEST(counts() == "");
  fabric.apply(sim::faults::heal{}).value();
  repress_for_a_second({});
  fabric.apply(sim::faults::raise_trap{"right", 130}).value();
  repress_for_a_second(lid{3});
  BOOST_TEST(counts() == "unrepressed_trap 1");
  update_port({1, 3}, 0, [](wire::port_info& info) { info.m_key = 0x77; });
  repress_for_a_second({});
  BOOST_TEST(mentions(first(), "with the right M_Key"));
}

BOOST_AUTO_TEST_CASE(a_directed_route_to_another_lid_than_the_permissive_passes_and_counts) {
  BOOST_TEST(sm.ask(smp(method::get, smp_attribute::node_info, {1}), {.lid = lid{0}}).has_value());
  BOOST_TEST(counts() == "directed_route_dlid 1");
}

BOOST_AUTO_TEST_CASE(a_counter_that_is_set_to_a_value_takes_it_and_counts) {
  bring_up();
  probe asker{fabric, "a", {mgmt_class::performance, 1}};
  message request{mgmt_class::performance, method::set, attribute{0x12}};
  request.data()[1] = std::byte{1};
  request.data()[5] = std::byte{7};
  BOOST_TEST(must(asker.ask(request, {.lid = lid{2}})).data()[5] == std::byte{0});
  BOOST_TEST(counts() == "");
  request.data()[3] = std::byte{1};
  BOOST_TEST(must(asker.ask(request, {.lid = lid{2}})).data()[5] == std::byte{7});
  BOOST_TEST(counts() == "counter_value 1");
}

BOOST_AUTO_TEST_CASE(on_request_a_write_that_makes_a_route_loop_counts) {
  assign_lids_and_routes();
  set_routes({1, 3}, {4, 4});
  set_routes({1, 3}, {4, 2});
  BOOST_TEST(counts() == "");
  fabric.apply(sim::faults::check_loops{}).value();
  set_routes({1, 3}, {4, 4});
  set_routes({1, 3}, {4, 2});
  BOOST_TEST(counts() == "routing_loop 1");
  BOOST_TEST(mentions(first(), "LID 2 is routed to \"right\""));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
