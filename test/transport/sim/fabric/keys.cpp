// M_Keys, P_Keys, LMC and routers, and the traps that go with them.
#include "bench_fabric.hpp"

namespace madbind::test {
namespace {

using sim::drop_cause;
using keys = std::array<wire::be16, 32>;

const route to_b{1, 3, 2};

unsigned trap_number(const message& trap) { return wire::view<wire::be16>(trap.data().subspan(4)); }

struct guarded_fabric : bench_fabric {
  guarded_fabric() { bring_up(); }

  void protect_b(unsigned level, std::uint16_t lease_seconds = 0) {
    update_port(to_b, 1, [=](wire::port_info& info) {
      info.m_key = 0x5ec;
      info.m_key_lease_period = lease_seconds;
      info.m_key_protection_lmc = static_cast<std::uint8_t>(level << 6);
    });
  }
  std::optional<message> ask_b(method verb, attribute about, std::uint64_t key) {
    message request = smp(verb, about, to_b);
    request.headers<wire::smp>().m_key = key;
    return sm.ask(request);
  }
  void set_keys(const route& path, std::uint32_t port, std::uint16_t second) {
    update<keys>(smp_attribute::pkey_table, path, port << 16, [second](keys& table) { table[1] = second; });
  }

  probe traps{fabric, "a", {mgmt_class::subnet, 1, {method::trap}}};
  probe client{fabric, "a", vendor_client};
  probe server{fabric, "b", vendor_server};
};

BOOST_FIXTURE_TEST_SUITE(simulated_keys, guarded_fabric)

BOOST_AUTO_TEST_CASE(each_level_of_m_key_protection_hides_more) {
  for (const unsigned level : {0U, 1U, 2U, 3U}) {
    guarded_fabric fresh;
    fresh.protect_b(level);
    BOOST_TEST(!fresh.ask_b(method::set, smp_attribute::guid_info, 1));
    const auto seen = fresh.ask_b(method::get, smp_attribute::port_info, 1);
    BOOST_TEST(seen.has_value() == (level < 2));
    if (seen) BOOST_TEST(seen->data_as<wire::port_info>().m_key == (level == 0 ? 0x5ecU : 0U));
    const auto info = must(fresh.ask_b(method::get, smp_attribute::port_info, 0x5ec)).data_as<wire::port_info>();
    BOOST_TEST(info.m_key_violations == (level < 2 ? 1 : 2));
    BOOST_TEST(fresh.traps.inbox.size() == 1U);
    BOOST_TEST(trap_number(must(fresh.traps.take())) == 256U);
  }
}

BOOST_AUTO_TEST_CASE(the_lease_runs_from_a_violation_until_the_right_key_is_shown) {
  protect_b(2, 10);
  fabric.advance(t0);
  BOOST_TEST(!ask_b(method::get, smp_attribute::node_info, 1));
  fabric.advance(t0 + 9s);
  BOOST_TEST(ask_b(method::get, smp_attribute::node_info, 0x5ec).has_value());
  fabric.advance(t0 + 11s);
  BOOST_TEST(!ask_b(method::get, smp_attribute::node_info, 1));
  fabric.advance(t0 + 21s);
  BOOST_TEST(must(ask_b(method::get, smp_attribute::port_info, 1)).data_as<wire::port_info>().m_key == 0x5ecU);
}

BOOST_AUTO_TEST_CASE(a_trap_is_repeated_until_it_is_repressed_and_not_for_ever) {
  fabric.apply(sim::faults::pull_cable{"b", 1}).value();
  const message first = must(traps.take());
  fabric.advance(fabric.next_deadline());
  BOOST_TEST(must(traps.take()).tid() == first.tid());
  traps.send(make_reply(first), first.peer());
  BOOST_TEST(fabric.next_deadline() == never);

  fabric.apply(sim::faults::pull_cable{"b", 1, false}).value();
  fabric.advance(t0);
  BOOST_TEST(traps.inbox.size() == 61U);
  BOOST_TEST(fabric.next_deadline() == never);
}

BOOST_AUTO_TEST_CASE(an_end_port_counts_and_reports_a_wrong_p_key) {
  set_keys({}, 0, 0x0005);
  set_keys(to_b, 0, 0x0005);
  client.send(vendor_get(), {.lid = lid{2}, .pkey_index = 1});
  BOOST_TEST(server.inbox.empty(), "two limited members have talked");
  BOOST_TEST(get(smp_attribute::port_info, to_b).data_as<wire::port_info>().pkey_violations == 1);
  BOOST_TEST(trap_number(must(traps.take())) == 257U);
}

BOOST_AUTO_TEST_CASE(a_switch_enforces_p_keys_only_when_told_to) {
  set_keys({}, 0, 0x8005);
  set_keys(to_b, 0, 0x8005);
  const auto passes = [this] {
    client.send(vendor_get(), {.lid = lid{2}, .pkey_index = 1});
    return server.take().has_value();
  };
  BOOST_TEST(passes());
  update_port({1}, 1, [](wire::port_info& info) { info.operational_vls_enforcement |= 0x8; });
  BOOST_TEST(!passes());
  set_keys({1}, 1, 0x0005);
  BOOST_TEST(!passes(), "a limited member has claimed to be a full one");
  set_keys({1}, 1, 0x8005);
  BOOST_TEST(passes());
  update_port({1, 3}, 2, [](wire::port_info& info) { info.operational_vls_enforcement |= 0x4; });
  BOOST_TEST(!passes());
  BOOST_TEST(dropped(drop_cause::wrong_partition) == 3U);
}

BOOST_AUTO_TEST_CASE(with_an_lmc_a_port_answers_from_the_lid_that_it_was_asked_by) {
  update_port(to_b, 1, [](wire::port_info& info) {
    info.lid = 8;
    info.m_key_protection_lmc = 2;
  });
  set_routes({1}, {1, 3, 0, 3, 3, 3, 3, 3, 3, 3, 3, 3});
  set_routes({1, 3}, {4, 2, 4, 0, 2, 2, 2, 2, 2, 2, 2, 2});
  client.send(vendor_get(), {.lid = lid{11}});
  const message request = must(server.take());
  server.send(make_reply(request), request.peer());
  BOOST_TEST(must(client.take()).peer().lid == lid{11});
  client.send(vendor_get(), {.lid = lid{12}});
  BOOST_TEST(dropped(drop_cause::wrong_destination) == 1U);
}

BOOST_AUTO_TEST_CASE(a_router_joins_two_subnets_and_passes_no_smp) {
  constexpr std::string_view text =
      "Hca 1 \"a\"\n[1] \"r\"[1]\nHca 1 \"b\"\n[1] \"r\"[2]\nRt 2 \"r\"\n[1] \"a\"[1]\n[2] \"b\"[1]\n";
  sim::model routed{sim::parse_topology(std::string{text}, "routed", {}).value(), 1};
  routed.apply(sim::faults::bring_up{}).value();
  probe near{routed, "a", vendor_client};
  probe far{routed, "b", vendor_server};
  far.end.info.subnet_prefix = far.end.peer->info.subnet_prefix = 0xfec0'0000'0000'0002;
  const global_route across{.gid = sim::gid_at(far.end, 0)};
  near.send(vendor_get(), {.lid = near.end.peer->lid(), .grh = across});
  const message request = must(far.take());
  BOOST_TEST(request.peer().lid == far.end.peer->lid());
  far.send(make_reply(request), request.peer());
  BOOST_TEST(must(must(near.take()).peer().grh).gid == across.gid);
  probe smi{routed, "a"};
  BOOST_TEST(must(smi.ask(smp(method::get, smp_attribute::node_info, {1}))).data_as<wire::node_info>().type ==
             node_type::router);
  BOOST_TEST(!smi.ask(smp(method::get, smp_attribute::node_info, {1, 2})));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
