#include "bench_fabric.hpp"

namespace madbind::test {
namespace {

using sim::drop_cause;

message by_lid(attribute about) { return {mgmt_class::subnet, method::get, about}; }
std::string description_in(const message& reply) { return reply.data_as<wire::node_description>().text.data(); }

BOOST_FIXTURE_TEST_SUITE(simulated_fabric, bench_fabric)

BOOST_AUTO_TEST_CASE(a_directed_route_works_with_no_set_up_and_records_its_way_back) {
  BOOST_TEST(description_in(get(smp_attribute::node_description, {})) == "a");
  const message reply = get(smp_attribute::node_info, {1, 3, 2});
  BOOST_TEST(reply.header().status == 0x8000);
  BOOST_TEST(reply.header().hop_pointer == 0);
  BOOST_TEST(same(reply.bytes().subspan(193, 3), bytes{std::byte{1}, std::byte{4}, std::byte{1}}));
  BOOST_TEST(reply.data_as<wire::node_info>().port_guid == 0x100004U);
  BOOST_TEST(get(smp_attribute::node_info, {1, 3}).data_as<wire::node_info>().local_port == 4);
}

BOOST_AUTO_TEST_CASE(a_route_that_cannot_be_followed_is_a_counted_drop) {
  for (const route& path : {route{2}, {1, 5}, {1, 0}, {1, 3, 2, 1}})
    BOOST_TEST(!sm.ask(smp(method::get, smp_attribute::node_info, path)));
  BOOST_TEST(dropped(drop_cause::bad_directed_route) == 4U);
  BOOST_TEST(!sm.ask(smp(method::get, smp_attribute::node_info, {1, 2})));
  BOOST_TEST(dropped(drop_cause::link_down) == 1U);
}

BOOST_AUTO_TEST_CASE(lid_routing_follows_the_programmed_tables_and_nothing_else) {
  BOOST_TEST(!sm.ask(by_lid(smp_attribute::node_description), {.lid = lid{2}}));
  BOOST_TEST(dropped(drop_cause::no_route) == 1U);
  assign_lids_and_routes();
  const message reply = must(sm.ask(by_lid(smp_attribute::node_description), {.lid = lid{2}}));
  BOOST_TEST(description_in(reply) == "b");
  BOOST_TEST(reply.peer().lid == lid{2});
  BOOST_TEST(description_in(must(sm.ask(by_lid(smp_attribute::node_description), {.lid = lid{4}}))) == "right");

  set_routes({1, 3}, {4, 4, 4, 2});
  BOOST_TEST(!sm.ask(by_lid(smp_attribute::node_description), {.lid = lid{2}}));
  BOOST_TEST(dropped(drop_cause::routing_loop) == 1U);
  BOOST_TEST(!sm.ask(by_lid(smp_attribute::node_description), {.lid = lid{4}}));
  BOOST_TEST(dropped(drop_cause::wrong_destination) == 1U);
}

BOOST_AUTO_TEST_CASE(a_directed_part_may_have_a_lid_routed_leg_before_or_after_it) {
  assign_lids_and_routes();
  message before = smp(method::get, smp_attribute::node_description, {2});
  before.headers<wire::smp>().dr_slid = 1;
  BOOST_TEST(description_in(must(sm.ask(before, {.lid = lid{4}}))) == "b");
  message after = smp(method::get, smp_attribute::node_description, {1});
  after.headers<wire::smp>().dr_dlid = 2;
  BOOST_TEST(description_in(must(sm.ask(after))) == "b");
}

BOOST_AUTO_TEST_CASE(only_smps_pass_until_the_ports_are_active) {
  probe client{fabric, "a", vendor_client};
  probe server{fabric, "b", vendor_server};
  assign_lids_and_routes();
  client.send(vendor_get(), {.lid = lid{2}});
  BOOST_TEST(dropped(drop_cause::port_not_active) == 1U);
  bring_up();
  client.send(vendor_get(), {.lid = lid{2}});
  BOOST_TEST(must(server.take()).peer().lid == lid{1});
  BOOST_TEST(server.changes > 0U);
}

BOOST_AUTO_TEST_CASE(port_states_follow_the_state_machine) {
  BOOST_TEST(set_state({1}, 3, port_state::active) == mad_status::invalid_value);
  BOOST_TEST(set_state({1}, 2, port_state::armed) == mad_status::invalid_value);
  bring_up();
  BOOST_TEST(set_state({1}, 3, port_state::down) == mad_status::ok);
  BOOST_TEST((get(smp_attribute::port_info, {1, 3}, 4).data_as<wire::port_info>().speed_supported_state & 0xf) ==
             raw(port_state::init));
}

BOOST_AUTO_TEST_CASE(disabling_a_port_takes_its_link_down_and_the_switch_sends_trap_128) {
  bring_up();
  probe traps{fabric, "a", {mgmt_class::subnet, 1, {method::trap}}};
  update_port({1, 3}, 2, [](wire::port_info& info) { info.physical_state_down_default |= 0x30; });
  BOOST_TEST(!sm.ask(smp(method::get, smp_attribute::node_info, {1, 3, 2})));
  BOOST_TEST(same(must(traps.take()).data().first(12), from_numbers({0x81, 0, 0, 2, 0, 128, 0, 4, 0, 0, 0, 4})));
  update_port({1, 3}, 2, [](wire::port_info& info) { info.physical_state_down_default |= 0x20; });
  BOOST_TEST(description_in(get(smp_attribute::node_description, {1, 3, 2})) == "b");
}

BOOST_AUTO_TEST_CASE(ports_report_the_rate_of_their_link) {
  const auto hdr = get(smp_attribute::port_info, {}, 1).data_as<wire::port_info>();
  BOOST_TEST(hdr.width_active == 2);
  BOOST_TEST(hdr.speed_ext_active_supported == 0x47);
  BOOST_TEST((hdr.capabilities2 & 0x20) != 0);
  const auto qdr = get(smp_attribute::port_info, {1}, 3).data_as<wire::port_info>();
  BOOST_TEST(qdr.speed_active_enabled == 0x47);
  BOOST_TEST(qdr.speed_ext_active_supported == 0);
  BOOST_TEST(std::to_integer<int>(get(attribute{0xff90}, {1, 3}, 2).data()[15]) == 1);
  BOOST_TEST(std::to_integer<int>(get(attribute{0xff90}, {1, 3}, 4).data()[15]) == 0);
}

BOOST_AUTO_TEST_CASE(tables_remember_what_is_set_and_grow_on_demand) {
  for (const auto& [table, modifier, size] : {std::tuple{smp_attribute::linear_forwarding_table, 767U, 64U},
                                              {smp_attribute::multicast_forwarding_table, 511U, 64U},
                                              {smp_attribute::pkey_table, 3U << 16, 64U},
                                              {smp_attribute::guid_info, 1U, 64U},
                                              {smp_attribute::sl_to_vl_table, 0x0103U, 8U},
                                              {smp_attribute::vl_arbitration_table, 0x10003U, 64U}}) {
    message request = smp(method::set, table, {1}, modifier);
    request.set_data(pattern(size));
    BOOST_TEST(must(sm.ask(request)).status() == mad_status::ok);
    BOOST_TEST(same(get(table, {1}, modifier).data().first(size), pattern(size)));
    BOOST_TEST(!same(get(table, {1, 3}, modifier).data().first(size), pattern(size)));
  }
}

BOOST_AUTO_TEST_CASE(what_an_agent_cannot_serve_gets_the_proper_status) {
  BOOST_TEST(get(attribute{0x7777}, {1}).status() == mad_status::unsupported_attribute);
  BOOST_TEST(get(smp_attribute::switch_info, {}).status() == mad_status::unsupported_attribute);
  BOOST_TEST(get(smp_attribute::sm_info, {1}).status() == mad_status::unsupported_attribute);
  BOOST_TEST(get(smp_attribute::port_info, {1}, 5).status() == mad_status::invalid_value);
  BOOST_TEST(get(smp_attribute::linear_forwarding_table, {1}, 768).status() == mad_status::invalid_value);
  message future = smp(method::get, smp_attribute::node_info, {1});
  future.header().class_version = 9;
  BOOST_TEST(must(sm.ask(future)).status() == mad_status::bad_version);
}

BOOST_AUTO_TEST_CASE(requests_go_to_the_owner_of_their_method_and_replies_to_the_agent_in_their_tid) {
  bring_up();
  probe first{fabric, "a", vendor_client};
  probe second{fabric, "a", vendor_client};
  BOOST_TEST(must(first.ask(vendor_get(), {.lid = lid{2}})).status() == mad_status::unsupported_attribute);
  probe server{fabric, "b", vendor_server};
  BOOST_TEST(fabric.agents().add(server, vendor_server).error().code() == errc::in_use);
  BOOST_TEST(fabric.agents().add(server, {mgmt_class{0x32}, 1, {method::get}, 0x2c9}).has_value());
  second.send(vendor_get(), {.lid = lid{2}});
  const message request = must(server.take());
  BOOST_TEST((raw(request.tid()) >> 32) == raw(second.agent));
  server.send(make_reply(request), request.peer());
  BOOST_TEST(first.inbox.empty());
  BOOST_TEST(second.inbox.size() == 1U);
  BOOST_TEST(!fabric.send(first, second.agent, {.lid = lid{2}}, vendor_get().headers<wire::mad>()));
}

BOOST_AUTO_TEST_CASE(a_p_key_index_and_an_alias_gid_reach_the_receiver_in_its_own_terms) {
  bring_up();
  using keys = std::array<wire::be16, 32>;
  update<keys>(smp_attribute::pkey_table, {}, 0, [](keys& table) { table[1] = 0x8005, table[2] = 0x8006; });
  update<keys>(smp_attribute::pkey_table, {1, 3, 2}, 0, [](keys& table) { table[3] = 0x0005; });
  update<std::array<wire::be64, 8>>(smp_attribute::guid_info, {1, 3, 2}, 0, [](auto& table) { table[2] = 0xa11a5; });
  probe client{fabric, "a", vendor_client};
  probe server{fabric, "b", vendor_server};
  const global_route alias{.gid = {default_subnet_prefix, guid{0xa11a5}}};
  client.send(vendor_get(), {.lid = lid{2}, .pkey_index = 1, .grh = alias});
  const message request = must(server.take());
  BOOST_TEST(request.peer().pkey_index == 3);
  server.send(make_reply(request), request.peer());
  const address back = must(client.take()).peer();
  BOOST_TEST(back.pkey_index == 1);
  BOOST_TEST(must(back.grh).gid == alias.gid);

  client.send(vendor_get(), {.lid = lid{2}, .pkey_index = 2});
  client.send(vendor_get(), {.lid = lid{2}, .qkey = 1});
  BOOST_TEST(dropped(drop_cause::wrong_partition) == 1U);
  BOOST_TEST(dropped(drop_cause::wrong_qkey) == 1U);
}

BOOST_AUTO_TEST_CASE(is_sm_has_one_holder_is_announced_by_trap_144_and_goes_with_its_client) {
  bring_up();
  probe traps{fabric, "a", {mgmt_class::subnet, 1, {method::trap}}};
  const auto is_sm = [this] {
    return (get(smp_attribute::port_info, {1, 3, 2}).data_as<wire::port_info>().capabilities & 2U) != 0;
  };
  {
    probe standby{fabric, "b"};
    probe rival{fabric, "b"};
    BOOST_TEST(fabric.set_sm(standby, true).has_value());
    BOOST_TEST(fabric.set_sm(rival, true).error().code() == errc::in_use);
    BOOST_TEST(is_sm());
    BOOST_TEST(std::to_integer<int>(must(traps.take()).data()[5]) == 144);
  }
  BOOST_TEST(!is_sm());
}

BOOST_AUTO_TEST_CASE(loss_is_once_for_a_whole_path_and_a_seed_repeats_it) {
  const auto answered = [](std::uint64_t seed) {
    sim::model lossy{sim::parse_topology(std::string{layout}, "bench", {}).value(), seed};
    BOOST_TEST(lossy.apply(sim::faults::chance{sim::packet_fault::loss, 0.1}).has_value());
    probe asker{lossy, "a"};
    std::vector<bool> outcomes(2000);
    std::generate(outcomes.begin(), outcomes.end(),
                  [&asker] { return asker.ask(smp(method::get, smp_attribute::node_info, {1, 3, 2})).has_value(); });
    return outcomes;
  };
  BOOST_TEST(answered(1) == answered(1));
  BOOST_TEST(answered(1) != answered(2));
  const auto count = std::ranges::count(answered(1), true);
  BOOST_TEST(count > 1550);
  BOOST_TEST(count < 1690);  // Two packets each: 81%.
  BOOST_TEST(fabric.apply(sim::faults::chance{sim::packet_fault::loss, 1.5}).has_error());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
