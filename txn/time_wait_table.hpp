#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <memory>

#include "txn/context.hpp"
#include "txn/reception.hpp"

namespace madbind::txn {

/// Transactions that have ended but whose packets may still come: a whole message lingers to repeat its final ACK,
/// a failed transfer drains, and a TID that the transport still holds stays out of use.
class time_wait_table {
public:
  explicit time_wait_table(context& shared) noexcept : shared_{shared} {}

  /// Takes over a reception that is complete or has failed.
  void keep(std::unique_ptr<reception> ended, time_point now);
  /// Swallows the transaction's packets for that long, unless it has an entry already.
  void block(const transaction_key& key, agent_id agent, time_point until);

  [[nodiscard]] reception* find(const transaction_key& key) noexcept;
  void erase(const reception& entry) noexcept;
  void erase_agent(agent_id agent) noexcept;

  void handle(reception& entry, const wire::mad& mad, time_point now);
  void handle_time(time_point now) noexcept;
  [[nodiscard]] time_point next_deadline(time_point known) noexcept { return timers_.next_deadline(known); }
  [[nodiscard]] bool empty() const noexcept { return time_waits_.empty(); }

private:
  /// Returns false if the usual repeat of the final ACK will do.
  bool dismiss_second_reply(const reception& entry, const wire::mad& first);
  void insert(std::unique_ptr<reception> entry, time_point until);
  [[nodiscard]] time_point expiry_of(const reception& entry, time_point now) const noexcept;

  context& shared_;
  timer_wheel timers_;
  hooked_list<reception, &reception::age_hook> by_age_;
  boost::unordered_flat_map<transaction_key, std::unique_ptr<reception>> time_waits_;
};

}  // namespace madbind::txn
