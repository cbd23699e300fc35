#pragma once

#include <deque>

#include "testing.hpp"
#include "transport/sim/fabric/model.hpp"
#include "transport/sim/topology/read.hpp"
#include "txn/message_access.hpp"

namespace madbind::test {

/// A client of the model that keeps what it gets.
class probe final : public sim::client {
public:
  probe(sim::model& fabric, std::string_view node, const agent_spec& spec = {mgmt_class::subnet_directed, 1},
        const sim::opening& as = {})
      : fabric_{fabric}, end{*fabric.hardware().end_port(fabric.hardware().find(node).value())} {
    fabric_.agents().attach(*this, end, as, 0).value();
    agent = fabric_.agents().add(*this, spec).value();
  }
  probe(const probe&) = delete;
  probe& operator=(const probe&) = delete;
  ~probe() { fabric_.detach(*this); }

  void send(const message& outgoing, const address& to) {
    BOOST_TEST_REQUIRE(fabric_.send(*this, agent, to, outgoing.headers<wire::mad>()));
  }

  std::optional<message> take() {
    if (inbox.empty()) return std::nullopt;
    message first = std::move(inbox.front());
    inbox.pop_front();
    return first;
  }
  std::optional<message> ask(const message& request, const address& to = directed) {
    send(request, to);
    return take();
  }

  bool deliver(agent_id /*agent*/, const address& source, const wire::mad& mad) override {
    inbox.push_back(detail::message_access::adopt(detail::buffer{wire::bytes_of(mad)}, source));
    return true;
  }
  void port_changed(bool /*reregister*/) override { ++changes; }

private:
  sim::model& fabric_;

public:
  sim::port& end;
  agent_id agent{};
  std::deque<message> inbox;
  unsigned changes = 0;
};

using route = std::vector<std::uint8_t>;

inline message smp(method verb, attribute about, const route& path, std::uint32_t modifier = 0) {
  message made{mgmt_class::subnet_directed, verb, about, modifier};
  made.set_route(path);
  return made;
}

inline message vendor_get() {
  message made{mgmt_class{0x32}, method::get, attribute{1}};
  made.headers<wire::vendor_header>().oui = 0x1405;
  return made;
}
inline const agent_spec vendor_client{mgmt_class{0x32}, 1, {}, 0x1405};
inline const agent_spec vendor_server{mgmt_class{0x32}, 1, {method::get}, 0x1405};

/// a(LID 1) - [1]left(3)[3] - [4]right(4)[2] - b(LID 2), with a probe at a that can bring them up.
struct bench_fabric {
  static constexpr std::string_view layout = R"(Hca 2 "a"
[1] "left"[1] 4xHDR
Hca 1 "b"
[1] "right"[2] 4xFDR10
Switch 4 "left"
[1] "a"[1]
[3] "right"[4] 4xQDR
Switch 4 "right"
[2] "b"[1]
[4] "left"[3]
)";

  message get(attribute about, const route& path, std::uint32_t modifier = 0) {
    return must(sm.ask(smp(method::get, about, path, modifier)));
  }

  /// Gets the attribute, changes it and sets it.
  template <class Layout, class Change>
  message update(attribute about, const route& path, std::uint32_t modifier, Change change) {
    message request = smp(method::set, about, path, modifier);
    request.set_data(get(about, path, modifier).data());
    change(request.data_as<Layout>());
    return must(sm.ask(request));
  }
  template <class Change>
  message update_port(const route& path, std::uint32_t number, Change change) {
    return update<wire::port_info>(smp_attribute::port_info, path, number, [&change](wire::port_info& info) {
      info.speed_supported_state &= 0xf0;
      info.physical_state_down_default &= 0x0f;
      change(info);
    });
  }
  mad_status set_state(const route& path, std::uint32_t number, port_state state) {
    return update_port(path, number, [state](wire::port_info& info) { info.speed_supported_state |= raw(state); })
        .status();
  }
  void set_routes(const route& path, const route& ports_by_lid) {
    update<wire::switch_info>(smp_attribute::switch_info, path, 0,
                              [](wire::switch_info& info) { info.linear_top = 63; });
    update<std::array<std::uint8_t, 64>>(smp_attribute::linear_forwarding_table, path, 0, [&ports_by_lid](auto& block) {
      std::ranges::copy(ports_by_lid, block.begin() + 1);
    });
  }
  void assign_lids_and_routes() {
    std::uint16_t next = 1;
    for (const route& path : {route{}, {1, 3, 2}, {1}, {1, 3}}) {
      update_port(path, 0, [&next](wire::port_info& info) {
        info.lid = next++;
        info.sm_lid = 1;
      });
    }
    set_routes({1}, {1, 3, 0, 3});
    set_routes({1, 3}, {4, 2, 4, 0});
  }
  void bring_up() {
    assign_lids_and_routes();
    for (const port_state state : {port_state::armed, port_state::active}) {
      for (const auto& [path, number] :
           {std::pair<route, unsigned>{{}, 1}, {{1}, 1}, {{1}, 3}, {{1, 3}, 4}, {{1, 3}, 2}, {{1, 3, 2}, 1}}) {
        BOOST_TEST_REQUIRE(set_state(path, number, state) == mad_status::ok);
      }
    }
  }
  [[nodiscard]] std::uint64_t dropped(sim::drop_cause cause) const { return fabric.stats().dropped(cause); }

  sim::model fabric{sim::parse_topology(std::string{layout}, "bench", {}).value(), 1};
  probe sm{fabric, "a"};
};

}  // namespace madbind::test
