// The targets that take MADs.
#include <sys/socket.h>

#include <deque>

#include "targets.hpp"
#include "transport/sim/served/call_handler.hpp"
#include "transport/sim/served/codec.hpp"
#include "transport/sim/topology/read.hpp"
#include "transport/sim/topology/saved_format.hpp"
#include "txn/engine.hpp"
#include "txn/message_access.hpp"

namespace madbind::fuzz {
namespace {

/// Its first bytes, since those are the ones that decide anything.
template <std::size_t Size>
wire::mad take_mad(input& bytes) {
  wire::mad mad{};
  std::ranges::copy(bytes.take<std::array<std::byte, Size>>(), wire::bytes_of(mad).begin());
  return mad;
}

sim::topology small_fabric() {
  static const sim::topology layout = sim::load_topology("fat-tree:4,radix=4", {}).value();
  return layout;
}

struct deaf_client final : sim::client {
  bool deliver(agent_id /*agent*/, const address& /*source*/, const wire::mad& /*mad*/) override { return true; }
  void port_changed(bool /*reregister*/) override {}
};

}  // namespace

void engine(input bytes) {
  constexpr agent_id agent{1};
  const auto mode = bytes.take<std::uint8_t>();
  std::deque<txn::operation> operations;
  txn::engine under_test{{.limits = {.reply_bytes = 1 << 16, .unsolicited_bytes = 1 << 16, .unsolicited_transfers = 4},
                          .holds_tids = (mode & 1) != 0,
                          .whole_messages = (mode & 2) != 0}};
  under_test.open_agent(agent, {method::get, method::set, method::send, method::get_table}, (mode & 4) != 0);
  if ((mode & 12) == 8) under_test.admit_queries(agent, {{.places = 2}});
  time_point now{std::chrono::hours{1}};
  std::size_t finished = 0;
  const auto submit = [&](txn::operation_kind kind, message outgoing, std::size_t size) {
    txn::operation& op = operations.emplace_back();
    op.agent = agent;
    op.kind = kind;
    op.policy.keep_tid = true;
    op.message = std::move(outgoing);
    if (has_rmpp(op.message.mgmt_class())) op.message.resize_data(size);
    detail::message_access::peer(op.message).lid = lid{7};
    under_test.submit(op, now);
  };
  while (!bytes.rest.empty()) {
    const auto action = bytes.take<std::uint8_t>();
    const auto amount = static_cast<std::size_t>(action >> 3);
    if (action % 8 == 0) {
      now += std::chrono::microseconds{std::uint64_t{1} << amount};
      under_test.handle_time(now);
    } else if (action % 8 == 1 && !operations.empty()) {
      under_test.cancel(operations[amount % operations.size()], now);
    } else if (const wire::mad mad = take_mad<72>(bytes); action % 8 < 4) {
      submit(action % 2 == 0 ? txn::operation_kind::request : txn::operation_kind::one_way,
             message{wire::bytes_of(mad)}, amount * 100);
    } else if (action % 8 == 4) {
      under_test.handle_expired(agent, mad.header, now);
    } else {
      under_test.handle_packet(agent, {.lid = lid{7}}, wire::bytes_of(mad).first(wire::mad_size - (amount * 8)), now);
    }
    for (message request; under_test.poll_received(agent, request, now);)
      submit(txn::operation_kind::reply, make_reply(request), 500);
    while (const std::size_t count = under_test.poll_packets(now).size()) under_test.packets_sent(count, now);
    while (under_test.poll_finished() != nullptr) ++finished;
  }
  under_test.close_agent(agent, errc::unbound, now);
  while (under_test.poll_finished() != nullptr) ++finished;
  check(finished == operations.size());
}

void agents(input bytes) {
  sim::model fabric{small_fabric(), 1};
  check(fabric.apply(sim::faults::bring_up{}).has_value());
  deaf_client sender;
  check(fabric.agents().attach(sender, *fabric.hardware().end_port({0, 1}), {}, 1).has_value());
  const agent_id agent = fabric.agents().add(sender, {mgmt_class::subnet_directed, 1}).value();
  const agent_id general_agent = fabric.agents().add(sender, {mgmt_class::performance, 1}).value();
  check(fabric.apply(sim::faults::check_loops{}).has_value());
  for (time_point now{}; !bytes.rest.empty(); fabric.advance(now += std::chrono::milliseconds{300})) {
    const lid to{bytes.take<wire::be16>().value()};
    const wire::mad mad = take_mad<136>(bytes);
    const bool on_qp0 = is_smp(mad.header.mgmt_class);
    fabric.send(sender, on_qp0 ? agent : general_agent, {.lid = to, .qp = queue_pair{on_qp0 ? 0U : 1U}}, mad);
    (void)fabric.readiness(0);
  }
  for (const sim::violation& kind : fabric.violations().value()) check(!kind.first.empty());
  fabric.detach(sender);
  (void)fabric.apply(sim::faults::bring_up{});  // From whatever state the Sets have left.
}

void channel(input bytes) {
  using namespace sim::protocol;
  sim::model fabric{small_fabric(), 1};
  std::vector<sim::session*> unflushed;
  sim::session client{fabric, {}, 1, unflushed};
  sim::call_handler calls{fabric, {}, [] { return sim::fabric_report{}; }};
  base::mapping<ring_pair> rings;
  while (!bytes.rest.empty()) {
    if (bytes.take<std::uint8_t>() % 2 == 0) {
      const auto size = bytes.take<std::uint8_t>();
      const std::string_view encoded = bytes.rest.substr(0, size);
      bytes.rest.remove_prefix(encoded.size());
      std::optional<call> question = decode<call>(encoded);
      if (!question) continue;
      check(encode(*question) == encoded);
      if (auto* const addition = std::get_if<add>(&*question)) addition->most_nodes = 64;
      base::unique_fd memory;
      if (calls.serve(client, *question, memory) && memory) rings = base::map_shared<ring_pair>(memory.get());
    } else if (rings) {
      rings->to_fabric.slots[rings->to_fabric.written % ring::capacity] = bytes.take<slot>();
      rings->to_fabric.written += bytes.take<std::uint8_t>();
      rings->to_client.read += bytes.take<std::uint8_t>();
      client.drain(64);
    }
    for (sim::session* next : std::exchange(unflushed, {})) next->flush();
  }
}

void topology(input text) {
  if (text.rest.find("include") != std::string_view::npos) return;  // It must not read this machine's files.
  if (const auto part =
          sim::parse_topology(std::string{text.rest}, "input", {.topology_nodes = 64}, sim::extent::part)) {
    sim::model grown{small_fabric(), 1};
    const std::string before = sim::saved_text(grown.snapshot());
    const bool added = grown.add(*part, 128).has_value();
    const std::string after = sim::saved_text(grown.snapshot());
    check(added ? sim::parse_saved(after, "grown", {}).has_value() : after == before);
    (void)grown.apply(sim::faults::bring_up{});
    (void)grown.readiness(0);
  }
  auto layout = sim::parse_topology(std::string{text.rest}, "input", {.topology_nodes = 64});
  if (!layout) return;
  for (const sim::topology::node& node : layout->nodes) {
    for (const sim::topology::port& end : node.ports)
      check(!end.linked() || &layout->at(layout->at(end.peer).peer) == &end);
  }
  sim::model fabric{std::move(*layout), 1};
  (void)fabric.apply(sim::faults::bring_up{});
}

}  // namespace madbind::fuzz
