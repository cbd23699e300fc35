#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "txn/agent.hpp"
#include "txn/context.hpp"
#include "txn/operation.hpp"
#include "txn/requester.hpp"
#include "txn/responder.hpp"
#include "txn/time_wait_table.hpp"

namespace madbind::txn {

/// All transactions of one port. It does no I/O, reads no clock and calls nothing back.
///
/// Operations, packets and the time go in. After any of them, take what poll_packets, poll_finished and
/// poll_received have, and call handle_time again by next_deadline(). Time must not go backwards.
/// It is exported for the drop-ins, and is no part of the API.
class MADBIND_API engine {
public:
  explicit engine(const settings& chosen);
  engine(const engine&) = delete;
  engine& operator=(const engine&) = delete;
  ~engine();

  void open_agent(agent_id id, const method_set& methods, bool raw_segments = false);
  /// From now on, the agent's queries pass through admission.
  void admit_queries(agent_id id, const admission::policy& chosen);
  /// Its operations fail with `why`, and its peers are told. Send what poll_packets has before unregistering it.
  void close_agent(agent_id id, errc why, time_point now);

  /// The operation must stay in place until poll_finished returns it, which is also how a refusal is reported.
  void submit(operation& op, time_point now);
  /// Does nothing to an operation that has finished.
  void cancel(operation& op, time_point now);

  void handle_packet(agent_id id, const address& source, std::span<const std::byte> bytes, time_point now);
  void handle_expired(agent_id id, const wire::mad_header& sent, time_point now);
  void handle_port(port_facts facts, time_point now);
  void handle_time(time_point now);
  [[nodiscard]] time_point next_deadline() noexcept;

  /// The packets to send. They are offered again until they are reported as sent or failed.
  [[nodiscard]] std::span<const packet> poll_packets(time_point now);
  [[nodiscard]] bool has_packets() const noexcept {
    return shared_.batch_begin != shared_.batch_end || !shared_.outbox.empty() || requester_.pacer().has_work();
  }
  void packets_sent(std::size_t count, time_point now);
  /// The first packet on offer cannot be sent. Returns the operation that this has ended, if any.
  operation* packet_failed(time_point now);

  [[nodiscard]] operation* poll_finished() noexcept;
  /// False if no request waits for that agent.
  [[nodiscard]] bool poll_received(agent_id id, message& into, time_point now);
  /// For any agent.
  [[nodiscard]] bool has_received() const noexcept { return responder_.has_received(); }
  /// The program is done with a query that it has had since `received`. A reply says so too.
  void release(const message& query, time_point received, time_point now);

  /// For each agent that has admission, that of its queries and then any of its changes.
  [[nodiscard]] std::span<admission::controller* const> admissions() const noexcept { return responder_.admissions(); }
  /// Admission measures the program by such a reply, so submit() then needs the exact time.
  [[nodiscard]] bool is_reply_to_admitted(const operation& op) const noexcept {
    return op.kind == operation_kind::reply && op.message.mgmt_class() == mgmt_class::subnet_admin &&
           !admissions().empty();
  }
  [[nodiscard]] const request_counts& sa_requests() const noexcept { return responder_.sa_requests(); }
  [[nodiscard]] const madbind::counters& counters() const noexcept { return shared_.counters; }
  [[nodiscard]] std::vector<device_counters> devices() const { return requester_.pacer().report(); }

private:
  [[nodiscard]] errc check(operation& op) const noexcept;
  [[nodiscard]] const char* limit_in_way(const operation& op) const noexcept;
  bool emit(operation& op, packet& out, time_point now);
  [[gnu::noinline]] void end(operation& op, outcome result, errc error, time_point now);

  context shared_;
  time_wait_table time_waits_{shared_};
  requester requester_{shared_, time_waits_};
  responder responder_{shared_, time_waits_};
  std::map<agent_id, agent> agents_;
  std::vector<std::byte> padded_;  ///< A packet that came shorter than a MAD.
};

}  // namespace madbind::txn
