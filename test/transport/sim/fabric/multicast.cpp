// Private queue pairs and multicast.
#include "bench_fabric.hpp"

namespace madbind::test {
namespace {

using sim::drop_cause;

constexpr gid group{0xff15'4001'ffff'0003, guid{1}};
constexpr lid group_lid{0xc021};
constexpr address to_group{.lid = group_lid, .qp = multicast_qp, .grh = global_route{.gid = group}};
constexpr sim::opening own_qp{.private_partition = default_pkey};

struct group_fabric : bench_fabric {
  group_fabric() {
    bring_up();
    sim::agent_table::attach_group(member, group, group_lid).value();
  }
  void set_exits(const route& path, std::uint16_t mask) {
    update<std::array<wire::be16, 32>>(smp_attribute::multicast_forwarding_table, path, 1,
                                       [mask](auto& block) { block[1] = mask; });
  }

  probe sender{fabric, "a", vendor_client, own_qp};
  probe member{fabric, "b", vendor_server, own_qp};
  probe outsider{fabric, "b", vendor_server, own_qp};
};

BOOST_FIXTURE_TEST_SUITE(simulated_multicast, group_fabric)

BOOST_AUTO_TEST_CASE(each_queue_pair_has_its_own_methods_and_partition) {
  probe shared{fabric, "b", vendor_server};
  sender.send(vendor_get(), {.lid = lid{2}, .qp = outsider.seat.qp});
  BOOST_TEST(member.inbox.empty());
  BOOST_TEST(shared.inbox.empty());
  BOOST_TEST(must(outsider.take()).peer().qp == sender.seat.qp);
  sender.send(vendor_get(), {.lid = lid{2}, .qp = queue_pair{0x7777}});
  BOOST_TEST(dropped(drop_cause::unclaimed) == 1U);
  BOOST_CHECK_THROW(probe(fabric, "b", vendor_client, {.private_partition = pkey{0x8009}}), failure);
}

BOOST_AUTO_TEST_CASE(a_group_gets_what_the_programmed_tables_carry_to_it) {
  sender.send(vendor_get(), to_group);
  BOOST_TEST(dropped(drop_cause::no_route) == 1U);
  set_exits({1}, 0b01010);
  set_exits({1, 3}, 0b10100);
  probe neighbour{fabric, "a", vendor_server, own_qp};
  sim::agent_table::attach_group(neighbour, group, group_lid).value();
  sender.send(vendor_get(), to_group);
  BOOST_TEST(member.inbox.size() == 1U);
  BOOST_TEST(neighbour.inbox.size() == 1U);
  BOOST_TEST(outsider.inbox.empty());
  BOOST_TEST(sender.inbox.empty());

  sim::agent_table::detach_group(member, group, group_lid);
  sender.send(vendor_get(), to_group);
  BOOST_TEST(member.inbox.size() == 1U);
  BOOST_TEST(sender.inbox.empty());
}

BOOST_AUTO_TEST_CASE(a_loop_in_the_tables_of_wide_switches_is_cut_and_counted) {
  constexpr std::string_view text = R"(Hca 1 "a"
[1] "s"[1]
Hca 1 "b"
[1] "t"[65]
Switch 65 "s"
[1] "a"[1]
[17] "t"[17]
[64] "t"[64]
Switch 65 "t"
[17] "s"[17]
[64] "s"[64]
[65] "b"[1]
)";
  sim::model wide{sim::parse_topology(std::string{text}, "wide", {}).value(), 1};
  wide.apply(sim::faults::bring_up{}).value();
  probe manager{wide, "a"};
  for (const route& path : {route{1}, {1, 17}}) {
    for (const auto& [position, mask] : {std::pair<unsigned, std::uint16_t>{1, 0b10}, {4, 0b11}}) {
      message set = smp(method::set, smp_attribute::multicast_forwarding_table, path, position << 28 | 1);
      set.data_as<std::array<wire::be16, 32>>()[1] = mask;
      BOOST_TEST(must(manager.ask(set)).status() == mad_status::ok);
    }
  }
  probe from{wide, "a", vendor_client, own_qp};
  probe to{wide, "b", vendor_server, own_qp};
  sim::agent_table::attach_group(to, group, group_lid).value();
  from.send(vendor_get(), to_group);
  BOOST_TEST(to.inbox.size() == 1U);
  BOOST_TEST(wide.stats().dropped(drop_cause::routing_loop) == 2U);
}

BOOST_AUTO_TEST_CASE(the_last_lid_and_the_last_group_reach_port_65) {
  constexpr std::string_view text =
      "Hca 1 \"a\"\n[1] \"s\"[1]\nHca 1 \"b\"\n[1] \"s\"[65]\nSwitch 65 \"s\"\n[1] \"a\"[1]\n[65] \"b\"[1]\n";
  sim::model wide{sim::parse_topology(std::string{text}, "wide", {}).value(), 1};
  wide.apply(sim::faults::bring_up{}).value();
  probe manager{wide, "a"};
  message renumber = smp(method::set, smp_attribute::port_info, {1, 65}, 1);
  renumber.data_as<wire::port_info>().lid = 49151;
  renumber.data_as<wire::port_info>().sm_lid = 1;
  message top = smp(method::set, smp_attribute::switch_info, {1});
  top.data_as<wire::switch_info>().linear_top = 49151;
  message unicast = smp(method::set, smp_attribute::linear_forwarding_table, {1}, 767);
  unicast.data()[63] = std::byte{65};
  message multicast = smp(method::set, smp_attribute::multicast_forwarding_table, {1}, 4U << 28 | 511);
  multicast.data_as<std::array<wire::be16, 32>>()[30] = 0b10;
  for (const message& set : {renumber, top, unicast, multicast})
    BOOST_TEST(must(manager.ask(set)).status() == mad_status::ok);

  probe from{wide, "a", vendor_client, own_qp};
  probe to{wide, "b", vendor_server, own_qp};
  sim::agent_table::attach_group(to, group, lid{0xfffe}).value();
  from.send(vendor_get(), {.lid = lid{49151}, .qp = to.seat.qp});
  BOOST_TEST(to.inbox.size() == 1U);
  from.send(vendor_get(), {.lid = lid{0xfffe}, .qp = multicast_qp, .grh = to_group.grh});
  BOOST_TEST(to.inbox.size() == 2U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
