// Regression tests for three of OpenSM's own fixes. Each runs an unmodified opensm on a fabric that the test scripts.
// All three fail on Debian 12's opensm 3.3.23, which lacks the fixes. OPENSM names another build to test.
#define BOOST_TEST_MODULE opensm_regressions
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <boost/test/unit_test.hpp>
#include <csignal>
#include <filesystem>
#include <fstream>

#include <madbind/madbind.hpp>

using namespace madbind;
using namespace std::chrono_literals;

struct opensm_on_fabric {
  opensm_on_fabric() { std::filesystem::create_directory(folder); }
  opensm_on_fabric(const opensm_on_fabric&) = delete;
  opensm_on_fabric& operator=(const opensm_on_fabric&) = delete;
  ~opensm_on_fabric() {
    if (opensm != 0 && ::kill(opensm, SIGTERM) == 0) ::waitpid(opensm, nullptr, 0);
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  void start_opensm(const std::string& settings) {
    std::ofstream{folder / "opensm.conf"} << settings;
    std::array<std::string, 3> words{"sh", "-c",
                                     "cd '" + folder.native() +
                                         "' && OSM_CACHE_DIR=. OSM_TMP_DIR=. exec madbind run --attach " + name +
                                         " -- ${OPENSM:-opensm} -F opensm.conf -f opensm.log >/dev/null"};
    const std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data(), nullptr};
    BOOST_TEST_REQUIRE(::posix_spawnp(&opensm, "sh", nullptr, nullptr, arguments.data(), environ) == 0);
  }

  std::string name = "regression-" + std::to_string(::getpid());
  std::filesystem::path folder = std::filesystem::temp_directory_path() / name;
  sim::fabric fabric =
      sim::fabric::open("fat-tree:12,rate=4xHDR", {.hosts = sim::host_stack::ipoib, .name = name}).value();
  vendor ports = vendor::open({.custom_transport = fabric.attach("host1").value()}).value();
  pid_t opensm = 0;
};

// 9b3e8604: OpenSM looked for a switch's support of 2x links in each port, and only port 0 has it.
BOOST_FIXTURE_TEST_CASE(force_link_width_reaches_the_ports_of_a_switch, opensm_on_fabric) {
  constexpr std::uint8_t only_2x_and_4x = 0x12;
  start_opensm("force_link_width 18\n");
  fabric.wait().value();
  bind_handle smi = ports.bind({.mgmt_class = mgmt_class::subnet_directed}).value();
  BOOST_TEST(smp::get(smi, {1}, smp::port_info{.port = 2}).value().width_enabled == only_2x_and_4x);
}

// 0a8d9392: OpenSM refused a host that joins under the default prefix when the subnet has another.
BOOST_FIXTURE_TEST_CASE(a_host_may_join_with_the_default_prefix, opensm_on_fabric) {
  const auto use_default_prefix = [](sim::sighting& seen) {
    if (!seen.is_leaving || seen.mad.attribute() != sa::member_record::attribute ||
        seen.mad.mgmt_class() != mgmt_class::subnet_admin)
      return;
    auto join = sa::decode<sa::member_record>(seen.mad.data());
    join.port_gid.prefix = default_subnet_prefix;
    sa::encode(join, seen.mad.data());
  };
  fabric.set_hook(use_default_prefix, "host2").value();
  start_opensm("subnet_prefix 0xfec0000000000001\n");
  // Once the others have joined and this one has been answered, there is nothing more to wait for.
  result<void> up = fabric.wait(0s);
  for (int seconds = 0; !up && seconds < 120 && up.error().message().find("refused") == std::string::npos; ++seconds)
    up = fabric.wait(1s);
  BOOST_TEST(up.has_value(), (up ? "" : up.error().message()));
}

// a58c675e: OpenSM believed a port that leaves its extended speeds out unless it is asked with bit 31.
BOOST_FIXTURE_TEST_CASE(a_path_keeps_its_rate_when_a_port_hides_its_speed, opensm_on_fabric) {
  fabric.hide_extended_speeds("host2").value();
  start_opensm("");
  fabric.wait().value();
  // The first sweep ends with a Set, whose reply has the speeds. A later one only reads.
  fabric.unlink("host12").value();
  fabric.wait(2min, 1s).value();
  const inspect::snapshot now = fabric.snapshot().value();
  const sa::path_query to_host2{.dlid = now.at(now.find("host2").value()).lid, .slid = ports.port().lid};
  BOOST_TEST(sa::gigabits(sa::client::open(ports).value().get(to_host2).value().rate) == 200);
}
