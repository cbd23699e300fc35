// What a kernel, firmware or a switch would not let through. guest/umad_rules.cpp tries the kernel's share on Linux.
#include <madbind/wire/notice.hpp>

#include "bench_fabric.hpp"

namespace madbind::test {
namespace {

using sim::drop_cause;

struct strict_fabric : bench_fabric {
  strict_fabric() { bring_up(); }

  void map_level_1(const route& path, std::uint32_t modifier, std::uint8_t lane) {
    update<std::array<std::uint8_t, 8>>(smp_attribute::sl_to_vl_table, path, modifier,
                                        [lane](auto& table) { table[0] = lane; });
  }

  static constexpr address to_b{.lid = lid{2}};
};

BOOST_FIXTURE_TEST_SUITE(strictness, strict_fabric)

BOOST_AUTO_TEST_CASE(a_reply_needs_a_grh_just_if_its_request_had_one_but_a_segment_passes) {
  probe asker{fabric, "a", vendor_client};
  probe server{fabric, "b", vendor_server};
  const address plain_way_back{.lid = lid{1}};
  const address global_way_back{.lid = lid{1}, .grh = global_route{sim::gid_at(asker.end, 0)}};
  for (const bool with_grh : {true, false}) {
    address there = to_b;
    if (with_grh) there.grh = global_route{sim::gid_at(server.end, 0)};
    asker.send(vendor_get(), there);
    message reply = make_reply(must(server.take()));
    server.send(reply, with_grh ? plain_way_back : global_way_back);
    BOOST_TEST(!asker.take());
    server.send(reply, reply.peer());
    BOOST_TEST(asker.take().has_value());
    reply.set_rmpp(true);
    server.send(reply, with_grh ? plain_way_back : global_way_back);
    BOOST_TEST(asker.take().has_value());
  }
  BOOST_TEST(dropped(drop_cause::wrong_grh) == 2U);
}

BOOST_AUTO_TEST_CASE(firmware_takes_the_gets_and_sets_of_its_classes_and_claims_no_vendor_class) {
  for (const mgmt_class of : {mgmt_class{0x09}, mgmt_class{0x0a}, mgmt_class::congestion_control}) {
    probe asker{fabric, "a", {of, usual_version(of)}};
    const probe server{fabric, "b", {of, usual_version(of), {method::get, method::send}}};
    BOOST_TEST(must(asker.ask({of, method::get, attribute{0x7f}}, to_b)).status() == mad_status::unsupported_attribute);
    BOOST_TEST(server.inbox.empty());
    asker.send({of, method::send, attribute{0x17}}, to_b);
    BOOST_TEST(server.inbox.size() == 1U);
  }
  BOOST_TEST((sm.end.info.capabilities & wire::capability::vendor_classes) == 0U);
}

BOOST_AUTO_TEST_CASE(the_connection_manager_owns_sends_and_its_class_has_no_other_method_but_for_class_port_info) {
  constexpr mgmt_class cm = mgmt_class::communication;
  probe asker{fabric, "a", {cm, 2}};
  BOOST_TEST(fabric.agents().add(asker, {cm, 2, {method::send}}).error().code() == errc::in_use);
  const probe server{fabric, "b", {cm, 2, {method::get}}};
  asker.send({cm, method::get, attribute{0x10}}, to_b);
  BOOST_TEST(dropped(drop_cause::malformed) == 1U);
  asker.send({cm, method::get, attribute::class_port_info}, to_b);
  BOOST_TEST(server.inbox.size() == 1U);
}

BOOST_AUTO_TEST_CASE(a_mad_leaves_by_the_queue_pair_of_its_agent) {
  probe on_qp1{fabric, "a", vendor_client};
  BOOST_TEST(!on_qp1.ask({mgmt_class::subnet, method::get, smp_attribute::node_info}, to_b));
  BOOST_TEST(!sm.ask({mgmt_class::performance, method::get, attribute::class_port_info}, to_b));
  BOOST_TEST(dropped(drop_cause::malformed) == 2U);
  BOOST_TEST(on_qp1.ask(smp(method::get, smp_attribute::node_info, {})).has_value());
}

BOOST_AUTO_TEST_CASE(sm_info_with_no_sm_is_refused_only_if_it_comes_off_the_wire) {
  BOOST_TEST(!sm.ask(smp(method::get, smp_attribute::sm_info, {})));
  BOOST_TEST(get(smp_attribute::sm_info, {1, 3, 2}).status() == mad_status::unsupported_attribute);
}

BOOST_AUTO_TEST_CASE(a_trap_repress_needs_the_m_key_and_reaches_no_program) {
  probe listener{fabric, "a", {mgmt_class::subnet, 1, {method::trap}}};
  probe issuer{fabric, "b", {mgmt_class::subnet, 1}};
  issuer.send({mgmt_class::subnet, method::trap, attribute::notice}, {.lid = lid{1}});
  listener.send(make_reply(must(listener.take())), to_b);
  BOOST_TEST(issuer.inbox.empty());

  update_port({1, 3, 2}, 0, [](wire::port_info& info) { info.m_key = 0x77; });
  fabric.apply(sim::faults::raise_trap{"b", 144}).value();
  message repress = make_reply(must(listener.take()));
  listener.send(repress, to_b);
  BOOST_TEST(issuer.end.info.m_key_violations == 1);
  BOOST_TEST(must(listener.take()).data_as<wire::notice>().trap_number == 256);
  fabric.advance(time_point{100ms});
  BOOST_TEST(std::exchange(listener.inbox, {}).size() == 2U);
  repress.headers<wire::smp>().m_key = 0x77;
  listener.send(repress, to_b);
  fabric.advance(time_point{200ms});
  BOOST_TEST(listener.inbox.size() == 1U);
}

BOOST_AUTO_TEST_CASE(a_level_needs_a_lane_that_is_in_operation_at_every_hop) {
  probe asker{fabric, "a", vendor_client};
  const probe server{fabric, "b", vendor_server};
  const auto arrives = [&](std::uint8_t level) {
    const std::size_t before = server.inbox.size();
    asker.send(vendor_get(), {.lid = lid{2}, .service_level = level});
    return server.inbox.size() > before;
  };
  map_level_1({1}, 0x0203, 15);  // From port 2, by which nothing comes.
  BOOST_TEST(arrives(1));
  map_level_1({1}, 0x0103, 15);
  BOOST_TEST(!arrives(1));
  BOOST_TEST(arrives(2));
  map_level_1({1}, 0x0103, 1);
  map_level_1({}, 0, 8);
  BOOST_TEST(!arrives(1));
  update_port({1, 3, 2}, 1, [](wire::port_info& info) { wire::port_bits::operational_vls.set(info, 2); });
  BOOST_TEST(!arrives(2));
  BOOST_TEST(arrives(0));
  BOOST_TEST(dropped(drop_cause::no_lane) == 3U);
  BOOST_TEST(sm.ask({mgmt_class::subnet, method::get, smp_attribute::node_info}, {.lid = lid{2}, .service_level = 1})
                 .has_value());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
