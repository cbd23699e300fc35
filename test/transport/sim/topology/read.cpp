#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "testing.hpp"
#include "transport/sim/fabric/inventory.hpp"
#include "transport/sim/topology/read.hpp"

namespace madbind::test {
namespace {

using sim::topology;

constexpr std::string_view discovered = R"(#
# Initiated from node 0002c90300000020 port 0002c90300000022

Non-Chassis Nodes

vendid=0x2c9
devid=0xd2f0
sysimgguid=0x2c90300000001
switchguid=0x2c90300000010(2c90300000010)
Switch	41 "S-0002c90300000010"		# "MF0;core #1 "row=0 w=9":U1" enhanced port 0 lid 12 lmc 0
[1]	"H-0002c90300000020"[2](2c90300000022) 		# "old  host " lid 4 4xFDR10 s=4 w=2 v=4
[7][ext 3]	"H-0002c90300000030"[1](2c90300000030) 		# "new host" lid 65535 2xNDR s=0 w=16 v=4 e=8
[8]	"S-0002c90300000010"[9]		# "self" lid 12 4xXDR
[9]	"S-0002c90300000010"[8]		# "self" lid 12 4xXDR

caguid=0x2c90300000020
Ca	2 "H-0002c90300000020"		# "old  host "
[2](2c90300000022) 	"S-0002c90300000010"[1]		# lid 4 lmc 1 "core" lid 12 4xFDR10

Ca	1 "H-0002c90300000030"		# "new host"
[1](2c90300000030) 	"S-0002c90300000010"[7][ext 3]		# lid 65535 lmc 0 "core" lid 12 1xNDR
)";

constexpr std::string_view net_file = R"(Switch 8 "Switch1"
[1] "Hca1"
[2] "Hca2" [2] w=8 s=4

Hca 2 "Hca1" # the first host
[1] "Switch1"[1] 4xEDR
Hca 2 "Hca2"
[2] "Switch1"[2]
)";

result<topology> parse(std::string_view text, const limits& bounds = {}) {
  return sim::parse_topology(std::string{text}, "my.topo", bounds);
}

std::string replaced(std::string_view original, std::string_view from, std::string_view to) {
  std::string text{original};
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

std::string summary(const topology& fabric) {
  std::ostringstream text;
  for (std::size_t index = 0; const topology::node& node : fabric.nodes) {
    const sim::node_notes& notes = fabric.notes.at(index++);
    text << notes.name << '|' << node.description << '|' << raw(node.guid) << '|' << node.vendor_id << '\n';
    for (std::size_t number = 0; const topology::port& port : node.ports) {
      text << raw(port.guid) << ' ' << raw(port.lid) << ' ' << port.peer.node << ' ' << +port.peer.number
           << notes.ports.at(number++).ability << '\n';
    }
  }
  return text.str();
}

struct scratch_folder {
  scratch_folder() { std::filesystem::create_directories(path); }
  scratch_folder(const scratch_folder&) = delete;
  scratch_folder& operator=(const scratch_folder&) = delete;
  ~scratch_folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }
  std::string write(const std::string& name, std::string_view text) const {
    std::ofstream{path / name} << text;
    return path / name;
  }

  std::filesystem::path path = std::filesystem::temp_directory_path() / ("madbind-test-" + std::to_string(::getpid()));
};

BOOST_AUTO_TEST_SUITE(topologies)

BOOST_AUTO_TEST_CASE(the_output_of_ibnetdiscover_keeps_guids_descriptions_lids_and_rates) {
  const topology fabric = parse(discovered).value();
  BOOST_TEST_REQUIRE(fabric.nodes.size() == 3U);
  const topology::node& core = fabric.nodes[0];
  BOOST_TEST(core.description == R"(MF0;core #1 "row=0 w=9":U1)");
  BOOST_TEST(core.enhanced_port0);
  BOOST_TEST(core.port_count() == 41U);
  BOOST_TEST(core.vendor_id == 0x2c9);
  BOOST_TEST(core.device_id == 0xd2f0);
  BOOST_TEST(core.system_guid == guid{0x2c90300000001});
  BOOST_TEST(core.ports[0].lid == lid{12});
  BOOST_TEST(to_string(fabric.notes[0].ports[1].ability) == "4xFDR10");
  BOOST_TEST(to_string(fabric.notes[0].ports[8].ability) == "4xXDR");
  BOOST_TEST(core.ports[8].peer == (sim::port_ref{0, 9}));
  BOOST_TEST(fabric.nodes[1].ports[2].guid == guid{0x2c90300000022});
  BOOST_TEST(fabric.nodes[1].ports[2].lid == lid{4});
  BOOST_TEST(fabric.nodes[1].ports[2].lmc == 1);
  BOOST_TEST(fabric.nodes[2].ports[1].guid == fabric.nodes[2].guid);
  BOOST_TEST(fabric.vantage == (sim::port_ref{1, 2}));
}

BOOST_AUTO_TEST_CASE(ends_that_disagree_each_keep_their_rate_and_say_so) {
  const topology fabric = parse(discovered).value();
  const topology::port& near = fabric.nodes[0].ports[7];
  BOOST_TEST(to_string(must(near.rate)) == "2xNDR");
  BOOST_TEST(to_string(must(fabric.at(near.peer).rate)) == "1xNDR");
  BOOST_TEST_REQUIRE(fabric.warnings.size() == 1U);
  BOOST_TEST(mentions(fabric.warnings[0], "my.topo:21: this link is 1xNDR here and 2xNDR"));
}

BOOST_AUTO_TEST_CASE(a_net_file_gets_ibsims_guids_and_defaults) {
  const topology fabric = parse(net_file).value();
  BOOST_TEST(fabric.nodes[0].guid == guid{0x200000});
  BOOST_TEST(fabric.nodes[1].guid == guid{0x100000});
  BOOST_TEST(fabric.nodes[2].ports[2].guid == guid{0x100005});
  BOOST_TEST(fabric.nodes[1].description == "the first host");
  BOOST_TEST(fabric.nodes[2].description == "Hca2");
  BOOST_TEST(to_string(fabric.notes[0].ports[1].ability) == "4xEDR");
  BOOST_TEST(to_string(fabric.notes[2].ports[2].ability) == "12xQDR");
}

BOOST_AUTO_TEST_CASE(a_ports_report_gives_a_node_for_each_switch_and_ca_port) {
  constexpr std::string_view report =
      R"(DR path slid 0; dlid 0; 0,1 -> new Switch {0000000000000010} portnum 0 lid 0-0 ""
SW     2  8 0x0000000000000010 4x ???                                    'it's a' - 'switch'
SW     2  1 0x0000000000000010 4x FDR10 - CA     7  2 0x0000000000000022 ( 'it's a' - 'switch' - 'host' )
CA     7  2 0x0000000000000022 4x FDR10 - SW     2  1 0x0000000000000010 ( 'host' - 'switch' )
)";
  const topology fabric = parse(report).value();
  BOOST_TEST_REQUIRE(fabric.nodes.size() == 2U);
  BOOST_TEST(fabric.nodes[0].description == "it's a' - 'switch");
  BOOST_TEST(fabric.nodes[0].port_count() == 8U);
  BOOST_TEST(fabric.nodes[0].ports[1].peer == (sim::port_ref{1, 2}));
  BOOST_TEST(fabric.nodes[1].ports[2].guid == guid{0x22});
  BOOST_TEST(fabric.nodes[1].ports[2].lid == lid{7});
  BOOST_TEST(to_string(fabric.notes[1].ports[2].ability) == "4xFDR10");
  BOOST_TEST(fabric.warnings.empty());
  BOOST_TEST(mentions(parse(replaced(report, "FDR10", "ZDR")).value().warnings.at(0),
                      "my.topo:3: \"4xZDR\" is not a known rate"));
  BOOST_TEST(
      mentions(parse(report.substr(0, report.size() - 5)).error().message(), "my.topo:4: expected 'DESCRIPTION'"));
  BOOST_TEST(
      mentions(parse(replaced(report, "( 'host'", "( 'a' - 'b'")).error().message(), "my.topo:4: a description has"));
}

BOOST_AUTO_TEST_CASE(directives_modules_and_aliases_apply) {
  const topology fabric = parse(R"(width=2
extspeed=4
module="rack"
switchguid=0x500
Switch 2 "leaf"
@[1] "uplink"
module=""
switchguid+0x10
Switch 2 "leaf"
[2] "rack@uplink"
)")
                              .value();
  BOOST_TEST(fabric.notes[0].name == "rack#leaf");
  BOOST_TEST(fabric.nodes[1].guid == guid{0x510});
  BOOST_TEST(fabric.nodes[0].ports[1].peer == (sim::port_ref{1, 2}));
  BOOST_TEST(to_string(fabric.notes[0].ports[1].ability) == "4xHDR");
}

BOOST_AUTO_TEST_CASE(it_reads_the_same_however_the_file_was_saved) {
  const std::string text{discovered};
  std::string utf16 = "\xff\xfe";
  for (const char letter : text) utf16 += {letter, '\0'};
  for (const std::string& saved :
       {replaced(text, "\n", "\r\n"), replaced(text, "\n", "\r\r\n"), replaced(text, "\n[", "\r["),
        replaced(text, "\n", "\r"), "\xef\xbb\xbf" + text, utf16, replaced(text, "\t", "    "),
        replaced(text, "\t", ""), replaced(text, "\n", " \n  \n  "), text + "[root@head ~]# ",
        "=~=~= PuTTY log =~=~=\n[root@head ~]# ibnetdiscover\nibwarn: [123] mad_rpc: failed\n" + text}) {
    BOOST_TEST(summary(parse(saved).value()) == summary(parse(text).value()));
  }
}

BOOST_AUTO_TEST_CASE(colour_codes_and_no_break_spaces_count_only_inside_quotes) {
  const topology fabric = parse(
                              "\x1b[1;32mHca\u00a0"
                              "1 \"a\" # \"x\u00a0\x1b[0m\"\x1b[0m\n")
                              .value();
  BOOST_TEST(fabric.nodes.at(0).description == "x\u00a0\x1b[0m");
}

BOOST_AUTO_TEST_CASE(what_is_broken_gets_its_file_line_and_cause) {
  struct damage {
    std::string_view from;
    std::string_view to;
    std::string_view message;
  };
  for (const auto& [from, to, expected] : std::initializer_list<damage>{
           {"[1] \"Hca1\"", "[1] \"Hca9\"", "my.topo:2: the peer \"Hca9\" is not defined"},
           {"[1] \"Hca1\"", "[9] \"Hca1\"", "my.topo:2: \"Switch1\" has ports 1 to 8"},
           {"[1] \"Hca1\"", "[1] \"Hca1\"[3]", "my.topo:2: the peer \"Hca1\" has ports 1 to 2"},
           {"[1] \"Hca1\"", "[1] Hca1", "my.topo:2: expected the peer's name in double quotes"},
           {"[2] \"Hca2\"", "[1] \"Hca2\"", "my.topo:3: \"Switch1\"[1] is listed twice"},
           {"[1] \"Hca1\"\n", "", "my.topo:5: \"Switch1\"[1] does not list this link"},
           {"[2] \"Switch1\"[2]", "[2] \"Switch1\"[1]",
            "my.topo:3: \"Hca2\"[2] says that it is linked to \"Switch1\"[1]"},
           {"s=4", "s=64", "my.topo:3: 64 is not a PortInfo code"},
           {"Hca 2 \"Hca2\"", "Hca 2 \"Hca1\"", "my.topo:7: \"Hca1\" is already defined on line 5"},
           {"Hca 2 \"Hca2\"", "Hac 2 \"Hca2\"", "my.topo:3: the peer \"Hca2\" is not defined anywhere; line 7 is not"},
           {"Hca 2 \"Hca2\"", "Hca 256 \"Hca2\"", "my.topo:7: expected the number of ports"},
           {"Hca 2 \"Hca2\"", "caguid=0x100000\nHca 2 \"Hca2\"",
            "my.topo:8: the node GUID 0x0000000000100000 is also"}}) {
    const auto outcome = parse(replaced(net_file, from, to));
    BOOST_TEST_REQUIRE(outcome.has_error(), expected);
    BOOST_TEST(mentions(outcome.error().message(), expected));
  }
  BOOST_TEST(mentions(parse("").error().message(), "no nodes found"));
  BOOST_TEST(mentions(parse({"ELF\0", 4}).error().message(), "not a text file"));
}

BOOST_AUTO_TEST_CASE(what_ibsim_passes_over_gets_a_warning_and_changes_nothing) {
  struct oddity {
    std::string_view from;
    std::string_view to;
    std::string_view warning;
  };
  const std::string clean = summary(parse(net_file).value());
  for (const auto& [from, to, expected] : std::initializer_list<oddity>{
           {"Switch 8", "switch 1 is the top one\nSwitch 8", "my.topo:1: skipped"},
           {"Switch 8", "Width=4x\nSwitch 8", "my.topo:1: skipped"},
           {"Switch 8", "Include \"it\" in the report\nSwitch 8", "my.topo:1: skipped"},
           {"4xEDR", "4xEDR fast", "my.topo:6: \"fast\" is left out"},
           {"4xEDR", "4xEDR w=wide", "my.topo:6: \"w=wide\" is left out"},
           {"4xEDR", "4xEDR # lid 70000 lmc 0", "my.topo:6: \"70000\" is left out"},
           {"4xEDR", "4xEDR # \"cut sho", "my.topo:6: the description has no closing quote"},
           {"[1] \"Hca1\"", "[1] \"Hca1\" 4x???", "my.topo:2: \"4x???\" is not a known rate"},
           {"[1] \"Hca1\"", "[1] \"Hca1\"\n[1] \"Hca1\"", "my.topo:2: skipped, as line 3 lists"},
           {"[1] \"Hca1\"", "[1] \"Hcibwarn: [7] mad_rpc: failed\na1\"", "my.topo:2: skipped"},
           {"[2] \"Switch1\"", "[2](host2) \"Switch1\"", "my.topo:8: \"host2\" is left out"},
           {"Hca 2 \"Hca2\"", "Hca 2 \"Hca2\" spare", "my.topo:7: \"spare\" is left out"},
           {"Hca 2 \"Hca2\"", "caguid=0xzz\nHca 2 \"Hca2\"", "my.topo:7: \"0xzz\" is not a GUID"},
           {"Hca 2 \"Hca2\"", "vendid=0x1000000\nHca 2 \"Hca2\"", "my.topo:7: \"0x1000000\" is left out"},
           {"Hca 2 \"Hca1\"", "#Hca 1 \"old\"\n[1] \"Switch1\"[3]\nHca 2 \"Hca1\"",
            "my.topo:6: skipped, as no node's"}}) {
    const topology fabric = parse(replaced(net_file, from, to)).value();
    BOOST_TEST(summary(fabric) == clean, expected);
    BOOST_TEST_REQUIRE(fabric.warnings.size() == 1U, expected);
    BOOST_TEST(mentions(fabric.warnings[0], expected));
  }
}

BOOST_AUTO_TEST_CASE(a_comment_changes_nothing_whatever_it_looks_like) {
  const std::string clean = summary(parse(net_file).value());
  BOOST_TEST(summary(parse(replaced(net_file, "Hca 2", "# ibwarn: [7] failed\nHca 2")).value()) == clean);
  BOOST_TEST(summary(parse(replaced(net_file, "[2] \"Hca2", "\n# rack 12 \"east\"\n[2] \"Hca2")).value()) == clean);
  BOOST_TEST(parse(replaced(net_file, "first", "LID test")).value().nodes[1].description == "the LID test host");
}

BOOST_AUTO_TEST_CASE(of_an_unknown_rate_the_known_part_counts_and_a_repeated_port_guid_is_replaced) {
  BOOST_TEST(to_string(parse(replaced(net_file, "4xEDR", "12x???")).value().notes[0].ports[1].ability) == "12xSDR");
  BOOST_TEST(to_string(parse(replaced(net_file, "4xEDR", "??xEDR")).value().notes[0].ports[1].ability) == "4xEDR");
  const topology fabric = parse(replaced(net_file, "] \"Switch1\"", "](77) \"Switch1\"")).value();
  BOOST_TEST(fabric.nodes[1].ports[1].guid == guid{0x77});
  BOOST_TEST(fabric.nodes[2].ports[2].guid == guid{0x100005});
  BOOST_TEST(mentions(fabric.warnings.at(0), "my.topo:7: the port GUID"));
}

BOOST_FIXTURE_TEST_CASE(includes_and_sizes_stop_at_their_limits, scratch_folder) {
  write("inner", net_file);
  const std::string outer = write("outer", "include \"inner\"\n");
  BOOST_TEST(sim::load_topology(outer, {.include_depth = 1}).value().nodes.size() == 3U);
  BOOST_TEST(mentions(sim::load_topology(write("loop", "include \"loop\"\n"), {}).error().message(),
                      "loop:1: includes go more than 16 deep"));
  BOOST_TEST(mentions(sim::load_topology(write("lost", "\ninclude \"none\"\n"), {}).error().message(),
                      "lost:2: cannot include"));
  BOOST_TEST(
      mentions(sim::load_topology("/dev/zero", {.topology_bytes = 100'000}).error().message(), "topology_bytes"));
  BOOST_TEST(sim::load_topology(path.native() + "/inner", {.topology_bytes = net_file.size(), .topology_nodes = 3})
                 .has_value());
  BOOST_TEST(mentions(parse(net_file, {.topology_nodes = 2}).error().message(), "my.topo:7: more than 2 nodes"));
  BOOST_TEST(mentions(sim::load_topology(path.native(), {}).error().message(), "directory"));
}

BOOST_FIXTURE_TEST_CASE(its_sources_give_the_same_topology_with_no_file_opened, scratch_folder) {
  write("inner", net_file);
  std::vector<sim::source_file> sources;
  const topology first =
      sim::load_topology(write("outer", "include \"inner\"\n"), {}, sim::extent::whole, &sources).value();
  write("inner", "Hca 1 \"other\"\n");
  BOOST_TEST(summary(sim::reload_topology(sources, {}, sim::extent::whole).value()) == summary(first));
  sources.pop_back();
  BOOST_TEST(
      mentions(sim::reload_topology(sources, {}, sim::extent::whole).error().message(), "has not been sent along"));
}

BOOST_AUTO_TEST_CASE(a_node_is_found_by_name_description_or_guid) {
  const auto inventory_of = [](std::string_view text) {
    sim::topology layout = parse(text).value();
    return sim::inventory{layout};
  };
  const sim::inventory fabric = inventory_of(discovered);
  for (const char* text : {"", "H-0002c90300000020", "old  host", "0x2c90300000020", "0002:c903:0000:0022"}) {
    BOOST_TEST((fabric.find(text).value() == sim::port_ref{1, 2}), text);
  }
  BOOST_TEST(fabric.find("nobody").error().code() == errc::no_such_node);
  BOOST_TEST(mentions(inventory_of(replaced(discovered, "old  host ", "new host")).find("new host").error().message(),
                      "2 nodes"));
  BOOST_TEST(inventory_of(net_file).find("").value() == (sim::port_ref{1, 1}));
}

BOOST_AUTO_TEST_CASE(generators_have_the_usual_shapes_and_every_link_has_two_ends) {
  for (const auto& [spec, hosts, switches, radix] : {std::tuple{"fat-tree:1", 1, 7, 12U},
                                                     {"fat-tree:36", 36, 12, 12U},
                                                     {"fat-tree:648", 648, 54, 36U},
                                                     {"dragonfly+:3", 48, 24, 6U},
                                                     {"dragonfly+:5,leaves=2,hosts=3", 30, 20, 6U},
                                                     {"torus:4x3x2,hosts=2", 48, 24, 8U},
                                                     {"torus:5x1", 5, 5, 5U},
                                                     {"fat-tree:3888", 3888, 756, 36U},
                                                     {"fat-tree:16,radix=4,rate=4xNDR", 16, 20, 4U}}) {
    const topology fabric = sim::load_topology(spec, {}).value();
    BOOST_TEST(std::ranges::count_if(fabric.nodes, &topology::node::is_switch) == switches);
    BOOST_TEST(std::ssize(fabric.nodes) == hosts + switches);
    BOOST_TEST(fabric.nodes.back().port_count() == radix);
    for (const topology::node& node : fabric.nodes) {
      for (const topology::port& port : node.ports) {
        if (!port.linked()) continue;
        const sim::port_ref back = fabric.nodes[port.peer.node].ports[port.peer.number].peer;
        if (&fabric.nodes[back.node].ports[back.number] != &port) BOOST_FAIL("a link has one end");
      }
    }
  }
  for (const char* spec :
       {"fat-tree:", "fat-tree:0", "fat-tree:-1", "fat-tree:4000000000", "fat-tree:199999", "fat-tree:9,radix=5",
        "fat-tree:99,radix=4", "fat-tree:9,colour=red", "fat-tree:9,", "fat-tree:9,rate=9"}) {
    BOOST_TEST(mentions(sim::load_topology(spec, {}).error().message(), "the form is fat-tree:HOSTS"));
  }
  for (const char* spec :
       {"torus:", "torus:4x", "torus:0x2", "torus:9999x9999", "torus:2,hosts=254", "dragonfly+:255", "dragonfly+:x"}) {
    BOOST_TEST(mentions(sim::load_topology(spec, {}).error().message(), "the form is"));
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace madbind::test
