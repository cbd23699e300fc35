#pragma once

#include <deque>

#include <madbind/wire/sa.hpp>

#include "testing.hpp"
#include "txn/engine.hpp"
#include "txn/message_access.hpp"

namespace madbind::test {

inline constexpr agent_id only_agent{1};

inline std::optional<message> received_by(txn::engine& engine) {
  message next;
  return engine.poll_received(only_agent, next, {}) ? std::optional{std::move(next)} : std::nullopt;
}
inline constexpr address peer_address{.lid = lid{7}};

/// An engine with one agent that takes every request, and a clock that the test moves.
struct station {
  explicit station(const txn::settings& chosen = {}) : engine{chosen} {
    engine.open_agent(only_agent, {method::get, method::set, method::send, method::get_table, method::get_multi});
    engine.handle_port({.pkeys = {default_pkey, pkey{0x8005}}}, now);
  }

  txn::operation& submit(txn::operation_kind kind, message outgoing, const address& to,
                         const request_options& options = {}) {
    txn::operation& op = operations.emplace_back();
    op.agent = only_agent;
    op.kind = kind;
    op.policy = op.policy.with(options);
    op.message = std::move(outgoing);
    detail::message_access::peer(op.message) = to;
    engine.submit(op, now);
    return op;
  }
  txn::operation& ask(message request, const request_options& options = {}, const address& to = peer_address) {
    return submit(txn::operation_kind::request, std::move(request), to, options);
  }
  txn::operation& reply(message answer) {
    const address to = answer.peer();
    return submit(txn::operation_kind::reply, std::move(answer), to);
  }

  /// Everything that the engine wants to send, each with its destination as peer().
  std::vector<message> sent() {
    std::vector<message> all;
    for (auto batch = engine.poll_packets(now); !batch.empty(); batch = engine.poll_packets(now)) {
      for (const txn::packet& next : batch) {
        all.push_back(detail::message_access::adopt(next.bytes, next.peer));
        last_reply_timeout = next.reply_timeout;
      }
      engine.packets_sent(batch.size(), now);
    }
    return all;
  }
  message sent_one() {
    std::vector<message> all = sent();
    BOOST_TEST_REQUIRE(all.size() == 1U);
    return std::move(all.front());
  }

  void hear(const message& packet, const address& from = peer_address) {
    engine.handle_packet(only_agent, from, packet.bytes(), now);
  }

  void pass(duration span) {
    now += span;
    engine.handle_time(now);
  }

  std::size_t finished() {
    std::size_t count = 0;
    while (engine.poll_finished() != nullptr) ++count;
    return count;
  }
  [[nodiscard]] const madbind::counters& counters() const { return engine.counters(); }

  time_point now = t0;
  duration last_reply_timeout{};
  std::deque<txn::operation> operations;
  txn::engine engine;
};

inline bool pending(const txn::operation& op) { return !op.is(txn::operation::stage::idle); }
inline bool succeeded(const txn::operation& op) { return !pending(op) && op.outcome == txn::outcome::success; }
inline bool failed_with(const txn::operation& op, errc code) {
  BOOST_TEST_INFO("outcome " << +raw(op.outcome) << ", error " << make_error_code(op.error).message());
  return !pending(op) && op.outcome == txn::outcome::failed && op.error == code;
}

inline message sa_message(method verb, std::size_t size = 200, std::size_t salt = 0) {
  message made{mgmt_class::subnet_admin, verb, sa_attribute::path_record};
  made.set_data(pattern(size, salt));
  return made;
}

}  // namespace madbind::test
