// Two vendors that can reach each other, over whichever transports the environment names.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <functional>

#include <madbind/detail/pkeys.hpp>

#include "two_hosts.hpp"

namespace madbind::test {

/// MADBIND_TEST_CLIENT and MADBIND_TEST_SERVER are umad, kernel (umad with the kernel's RMPP) or verbs, on the
/// guest's first two devices. Inside `madbind run` both use its node. Unset or sim_qp, they are on a fabric of their
/// own, in real time like the others. MADBIND_TEST_PKEY names a partition in hexadecimal, and MADBIND_TEST_GRH asks
/// for a GRH on InfiniBand.
struct two_ports : two_hosts {
  two_ports() : two_hosts{false} {}

  static std::string choice(const char* variable) {
    const char* value = std::getenv(variable);
    return value == nullptr ? "sim" : value;
  }
  static pkey partition() {
    const char* value = std::getenv("MADBIND_TEST_PKEY");
    return value == nullptr ? default_pkey : pkey{static_cast<std::uint16_t>(std::stoul(value, nullptr, 16))};
  }
  [[nodiscard]] vendor_options options_for(const std::string& kind, int index) const {
    const std::string node = "host" + std::to_string(index + 1);
    if (kind == "sim") return at(node);
    if (kind == "sim_qp") return {.custom_transport = fabric.attach(node).value(), .needs = {.private_qp = true}};
    const std::string device = (::access("/sys/module/vib", F_OK) == 0 ? "vib" : "rxe") + std::to_string(index);
    return {.transport = kind == "kernel" ? "umad" : kind,
            .kernel_rmpp = kind == "kernel",
            .partition = partition(),
            .device = std::getenv("MADBIND_FABRIC") == nullptr ? device : ""};
  }
  static address address_of(const port_info& port, const port_info& from) {
    address to{.lid = port.lid, .qp = port.qp, .pkey_index = must(detail::pkey_index(from.pkeys, partition()))};
    if (port.link_layer == link_layer::ethernet || std::getenv("MADBIND_TEST_GRH") != nullptr)
      to.grh = {.gid = port.gid};
    return to;
  }

  void run_until(const std::function<bool()>& done) {
    const auto keep_running = asio::make_work_guard(io);
    const auto patience_ends = std::chrono::steady_clock::now() + 2min;
    for (io.restart(); !done();) BOOST_TEST_REQUIRE(io.run_one_until(patience_ends) != 0U, "it never happened");
  }
  outcome& await(outcome& awaited) {
    run_until([&awaited] { return awaited.calls > 0; });
    return awaited;
  }
  outcome ask(message request, const request_options& options = {.timeout = 20s}) {
    outcome asked;
    client.async_request(to_server, std::move(request), options, asked.handler());
    return await(asked);
  }
  message next_request() {
    outcome received;
    server.async_receive(received.handler());
    return await(received).value;
  }

  std::string client_kind = choice("MADBIND_TEST_CLIENT");
  std::string server_kind = choice("MADBIND_TEST_SERVER");
  vendor client_side = vendor::open(io.get_executor(), options_for(client_kind, 0)).value();
  vendor server_side = vendor::open(io.get_executor(), options_for(server_kind, 1)).value();
  bind_handle client = client_side.bind(as_client).value();
  bind_handle server = server_side.bind(as_server).value();
  address to_server = address_of(server.port(), client.port());
};

inline const auto ignore = [](error_code, const message&) {};

}  // namespace madbind::test
