// A transport of one's own: a port that is cabled to itself. Retries and RMPP come with the library.
#include <boost/asio/io_context.hpp>
#include <deque>
#include <iostream>
#include <map>

#include <madbind/transport.hpp>
#include <madbind/vendor.hpp>

using namespace madbind;

port_info only_port() {
  return {.device = "loop0",
          .number = 1,
          .guid = guid{1},
          .state = port_state::active,
          .lid = lid{1},
          .pkeys = {default_pkey}};
}

class loop_channel final : public channel {
public:
  [[nodiscard]] madbind::capabilities capabilities() const override { return {.qp1 = true}; }
  [[nodiscard]] port_info port() const override { return only_port(); }
  result<void> set_sm(bool /*is_sm*/) override { return error{errc::unsupported, "the loop has no QP0"}; }

  result<agent_id> register_agent(const agent_spec& spec) override {
    for (const auto& [id, other] : agents_) {
      if (spec.conflicts_with(other)) return error{errc::in_use, "the method has an owner"};
    }
    return agents_.emplace(agent_id{++last_agent_}, spec).first->first;
  }
  void unregister_agent(agent_id agent) override { agents_.erase(agent); }

  send_result send(std::span<const outgoing_packet> packets) override {
    for (const outgoing_packet& next : packets) {
      wire::mad_header& header = cable_.emplace_back(wire::view<wire::mad>(next.bytes)).header;
      // The upper half of a request's TID brings the reply back to its agent.
      if (!wire::is_response(header)) header.tid = std::uint64_t{raw(next.agent)} << 32 | (header.tid & 0xffffffffU);
    }
    return {.accepted = packets.size()};
  }

  bool receive(channel_sink& sink) override {
    for (const wire::mad& mad : std::exchange(cable_, {})) {
      for (const auto& [id, spec] : agents_) {
        if (wire::is_response(mad.header) ? mad.header.tid >> 32 == raw(id) : spec.claims(mad))
          sink.on_packet(id, {.lid = only_port().lid}, wire::bytes_of(mad));
      }
    }
    return false;
  }

  // Packets come only from send(). One that gets them from elsewhere has a descriptor(), or calls `wake`.
  bool arm() override { return cable_.empty(); }

private:
  std::map<agent_id, agent_spec> agents_;
  std::uint32_t last_agent_ = 0;
  std::deque<wire::mad> cable_;
};

class loop final : public transport {
public:
  [[nodiscard]] std::string_view name() const override { return "loop"; }
  result<std::vector<port_info>> ports() override { return std::vector{only_port()}; }
  result<std::unique_ptr<channel>> open(const port_info& /*port*/, std::function<void()> /*wake*/) override {
    return std::make_unique<loop_channel>();
  }
};

int main() {
  constexpr mgmt_class our_class{0x31};
  boost::asio::io_context context;
  const vendor ports = vendor::open(context.get_executor(), {.custom_transport = std::make_shared<loop>()}).value();
  bind_handle bind = ports.bind({.mgmt_class = our_class, .methods = {method::send}, .oui = 0x001405}).value();

  message large{our_class, method::send, attribute{0xff00}};
  large.resize_data(100'000);
  bind.async_send({.lid = lid{1}}, std::move(large), [](error_code code, const message& /*handed_back*/) {
    if (code) std::cerr << code.message() << '\n';
  });
  bind.async_receive([](error_code code, const message& whole) {
    if (!code) std::cout << whole.data().size() << " bytes came round\n";
  });
  context.run();
}
