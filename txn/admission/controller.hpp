#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "txn/admission/fair_queue.hpp"
#include "txn/admission/hold_list.hpp"
#include "txn/admission/overload_watch.hpp"
#include "txn/admission/sweep_gate.hpp"
#include "txn/context.hpp"

namespace madbind::txn::admission {

/// A *query* is an SA request that changes nothing, so that it may be reordered, and a repeat of it dropped.
inline constexpr std::array query_methods{method::get, method::get_table, method::get_trace_table, method::get_multi};

constexpr bool is_query(method asking) noexcept { return std::ranges::count(query_methods, asking) != 0; }

/// A *change* is a Set or a Delete.
constexpr bool is_change(method asking) noexcept { return asking == method::set || asking == method::remove; }

/// Decides which of an SA's waiting queries its program gets next, and when. docs/admission.md has the rules.
///
/// Queries leave in the order of their arrival until one has waited too long. The SA is then *behind*, and they leave
/// in the order of fairness until none is left. OpenSM's changes pass through a second controller, in the place of
/// queries.
class MADBIND_API controller {
public:
  controller(context& shared, const policy& chosen)
      : shared_{shared}, policy_{chosen}, held_{chosen, shared.settings.limits.receive_backlog} {}
  controller(const controller&) = delete;
  controller& operator=(const controller&) = delete;
  ~controller();

  /// `place` is kept for next().
  void offer(message&& request, position place, time_point now);
  /// The program has answered that query, or will not.
  void release(const ending& of, time_point now);
  void handle_time(time_point now);
  [[nodiscard]] time_point next_deadline(time_point known) noexcept;

  /// What the program may be given, as of the last call. Null if nothing.
  [[nodiscard]] const query* next() const noexcept { return next_; }
  bool take(message& into, time_point now);

  [[nodiscard]] bool is_behind() const noexcept { return is_behind_; }
  [[nodiscard]] bool is_full() const noexcept { return waiting_.size() >= shared_.settings.limits.receive_backlog; }
  std::optional<overload_news> poll_news() noexcept { return news_ ? std::exchange(news_, {}) : std::nullopt; }
  [[nodiscard]] report describe(time_point now) const;

private:
  [[nodiscard]] bool is_at_rest() const noexcept { return waiting_.size() == 0 && !watch_.is_overloaded(); }
  bool fold(const message& request, const transaction_key& key, const query_kind& kind);
  [[nodiscard]] std::size_t digest_of(const message& request) const noexcept;
  void drop(query& gone) noexcept;
  void drop_stale();
  void count_wait(duration waited) noexcept;
  void update();
  [[nodiscard]] query* choose() noexcept;

  context& shared_;
  policy policy_;
  cost_table costs_;
  hold_list held_;
  sweep_gate gate_;
  timer_wheel give_ups_;
  peer_table peers_;
  fair_queue waiting_{peers_};
  overload_watch watch_;
  totals totals_;
  std::optional<overload_news> news_;

  time_point now_{};
  query* next_ = nullptr;
  bool is_next_patient_ = false;
  bool is_behind_ = false;
  bool is_input_old_ = false;
  duration owed_to_patient_{};  ///< Service time. It is their turn when this is not negative.
};

}  // namespace madbind::txn::admission
