#pragma once

#include <boost/asio/io_context.hpp>
#include <optional>

#include <madbind/madbind.hpp>

#include "testing.hpp"

namespace madbind::test {

namespace asio = boost::asio;

inline constexpr mgmt_class test_class{0x3e};
inline const bind_options as_client{.mgmt_class = test_class, .oui = 0x1405};
inline const bind_options as_server{.mgmt_class = test_class, .methods = {method::set, method::send}, .oui = 0x1405};
inline constexpr address to_host2{.lid = lid{2}};

inline message request_of(std::size_t size, method verb = method::set) {
  message made{test_class, verb, attribute{0xff10}};
  made.set_data(pattern(size));
  return made;
}

inline message node_info_at(std::initializer_list<std::uint8_t> route) {
  message smp{mgmt_class::subnet_directed, method::get, smp_attribute::node_info};
  smp.set_route(route);
  return smp;
}

/// What a handler was called with, and how often.
struct outcome {
  auto handler() {
    return [this](error_code ended_with, message result) {
      ++calls;
      code = ended_with;
      value = std::move(result);
    };
  }
  [[nodiscard]] bool is(error_code expected) const {
    BOOST_TEST_INFO(calls << " calls, the last with: " << code.message());
    return calls == 1 && code == expected;
  }

  int calls = 0;
  error_code code;
  message value;
};

/// Answers each request with its own data, until the bind ends.
inline void echo(bind_handle& server) {
  server.async_receive([&server](error_code code, const message& request) {
    if (code) return;
    message reply = make_reply(request);
    reply.set_data(request.data());
    server.async_reply(std::move(reply), [](error_code, const message&) {});
    echo(server);
  });
}

/// host1 (LID 1) and host2 (LID 2) on one switch, brought up through the public API.
struct two_hosts {
  explicit two_hosts(bool simulated_time = true)
      : fabric{sim::fabric::open("fat-tree:2", {.simulated_time = simulated_time}).value()} {
    set_port({}, 1, 1, port_state::armed);
    set_port({1, 2}, 1, 2, port_state::armed);
    set_port({1}, 1, 0, port_state::armed);
    set_port({1}, 2, 0, port_state::armed);
    set({1}, smp_attribute::switch_info, 0, from_numbers({0, 0, 0, 0, 0, 0, 0, 2}));
    set({1}, smp_attribute::linear_forwarding_table, 0, from_numbers({255, 1, 2}));
    set_port({}, 1, 1, port_state::active);
    set_port({1, 2}, 1, 2, port_state::active);
    set_port({1}, 1, 0, port_state::active);
    set_port({1}, 2, 0, port_state::active);
  }

  [[nodiscard]] vendor_options at(std::string_view node) const {
    return {.custom_transport = fabric.attach(node).value()};
  }
  bind_handle bind_at(std::string_view node, const bind_options& options) {
    return vendor::open(io.get_executor(), at(node)).value().bind(options).value();
  }
  void run() { fabric.run(io); }
  void run_for(duration span) { fabric.run_for(io, span); }

  void set(std::initializer_list<std::uint8_t> route, attribute about, std::uint32_t modifier,
           std::span<const std::byte> data) {
    message smp{mgmt_class::subnet_directed, method::set, about, modifier};
    smp.set_route(route);
    smp.set_data(data);
    BOOST_TEST_REQUIRE(manager.request(directed, smp).value().status() == mad_status::ok);
  }
  void set_port(std::initializer_list<std::uint8_t> route, std::uint32_t number, std::uint16_t own_lid,
                port_state state) {
    wire::port_info info{};
    info.subnet_prefix = default_subnet_prefix;
    info.lid = own_lid;
    info.sm_lid = 1;
    info.speed_supported_state = raw(state);
    set(route, smp_attribute::port_info, number, wire::bytes_of(info));
  }

  sim::fabric fabric;
  bind_handle manager = vendor::open(at("host1")).value().bind({.mgmt_class = mgmt_class::subnet_directed}).value();
  asio::io_context io;
};

}  // namespace madbind::test
