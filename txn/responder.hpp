#pragma once

#include <algorithm>
#include <boost/circular_buffer.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "txn/agent.hpp"
#include "txn/context.hpp"
#include "txn/operation.hpp"
#include "txn/time_wait_table.hpp"

namespace madbind::txn {

/// With repeats. An attribute that the SA cannot have counts as zero.
using request_counts = std::map<std::pair<method, attribute>, std::uint64_t>;

/// The transactions that peers start: their requests coming in, and our replies going out.
class responder {
public:
  responder(context& shared, time_wait_table& time_waits) noexcept : shared_{shared}, time_waits_{time_waits} {}

  void submit(operation& reply);
  /// Writes the reply's next packet. False if it has none after all.
  [[gnu::noinline]] bool emit(operation& reply, packet& out, time_point now);
  void end(operation& reply, outcome result, errc error, time_point now);
  void handle_timeout(operation& reply, time_point now);

  /// `bytes` is at least one MAD long.
  void handle(agent& owner, const address& source, std::span<const std::byte> bytes, std::size_t size, time_point now);
  /// Gives the agent a segment as it is.
  void pass_on(agent& owner, const address& source, const wire::mad& segment);
  void handle_time(time_point now);
  [[nodiscard]] time_point next_deadline(time_point known) noexcept;

  void admit_queries(agent& owner, const admission::policy& chosen);
  void release(const admission::ending& of, time_point now);
  [[nodiscard]] std::span<admission::controller* const> admissions() const noexcept { return admissions_; }
  [[nodiscard]] const request_counts& sa_requests() const noexcept { return sa_requests_; }

  bool take_received(agent& owner, message& into, time_point now);
  [[nodiscard]] bool has_received() const noexcept {
    return in_inboxes_ != 0 || std::ranges::any_of(admissions_, [](auto* of) { return of->next() != nullptr; });
  }
  /// Stops the agent's incoming transfers and forgets its messages.
  void close(agent& owner, time_point now);

private:
  struct usage {
    std::size_t bytes = 0;
    std::size_t transfers = 0;
  };

  void handle_whole(agent& owner, const address& source, std::span<const std::byte> bytes, std::size_t size,
                    time_point now);
  void handle_segment(agent& owner, const address& source, const wire::mad& mad, time_point now);
  void start_transfer(agent& owner, const address& source, const wire::mad& mad, time_point now);
  void feed(agent& owner, reception& transfer, const wire::mad& mad, time_point now);
  void retire(reception& transfer, time_point now);
  void refuse_unclaimed(const agent& owner, const address& source, const wire::mad& mad);
  bool finds_place(agent& owner, const address& source, const wire::mad& first);
  void accept(agent& owner, message&& request, time_point now);
  void count_request(const wire::mad_header& header);
  /// A new last place in the inbox, for a message of that size.
  message& enter_inbox(agent& owner, const address& source, std::size_t size);
  void follow_sender(operation& reply, time_point now);

  context& shared_;
  time_wait_table& time_waits_;
  timer_wheel timers_;
  boost::unordered_flat_map<transaction_key, operation*> replies_;
  boost::unordered_flat_map<transaction_key, std::unique_ptr<reception>> transfers_;
  boost::unordered_flat_map<peer_key, usage> usage_by_peer_;
  boost::circular_buffer_space_optimized<transaction_key> lately_answered_{{4096, 1}};
  std::list<message> spare_places_;
  std::size_t in_inboxes_ = 0;
  std::vector<admission::controller*> admissions_;
  request_counts sa_requests_;
  message arrival_;
};

}  // namespace madbind::txn
