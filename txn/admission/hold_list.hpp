#pragma once

#include <boost/circular_buffer.hpp>
#include <cstddef>
#include <optional>

#include "txn/admission/cost_table.hpp"
#include "txn/admission/policy.hpp"
#include "txn/transaction_key.hpp"

namespace madbind::txn::admission {

/// A query that the program has been given, and has not ended.
struct hold {
  transaction_key key;
  query_kind kind;
  time_point began{};
  cost_table::estimate expected;
  std::size_t digest = 0;  ///< Of its bytes, where a twin must have the same.
};

/// How the program has ended a query.
struct ending {
  transaction_key key;
  /// A hold that began after this is of a repeat, which the program has still to end.
  time_point received = never;
  /// Only then has the program done the query's work. OpenSM discards every query until its first sweep is over.
  bool is_success = false;
};

/// The queries that the program holds, oldest first, and the places that it has for them.
class hold_list {
public:
  hold_list(const policy& chosen, std::size_t most_places) noexcept
      : policy_{chosen}, most_places_{std::max(most_places, chosen.places)}, places_{chosen.places} {}

  [[nodiscard]] bool has_place(bool is_quick) const noexcept {
    return held_.size() < places_ + (is_quick ? policy_.quick_places : 0);
  }
  /// Long queries leave one place to the others, and so a thread of the program to its other work.
  [[nodiscard]] bool has_place_for_long() const noexcept { return long_ones_ == 0 || long_ones_ + 1 < places_; }
  [[nodiscard]] bool contains(const transaction_key& key, const query_kind& kind, std::size_t digest) const noexcept;

  void add(const hold& next);
  /// The hold that this has ended, if any.
  std::optional<hold> release(const ending& of, time_point now);

  /// When the program will have gone for all its patience without ending a query.
  [[nodiscard]] time_point patience_ends() const noexcept;
  /// Takes it that the program keeps its queries. It gets all its places back, and twice as many if they were full.
  void write_off_all();

  [[nodiscard]] std::size_t size() const noexcept { return held_.size(); }
  [[nodiscard]] bool has_long() const noexcept { return long_ones_ != 0; }
  /// Both are `never` if nothing is held.
  [[nodiscard]] time_point oldest() const noexcept { return held_.empty() ? never : held_.front().began; }
  [[nodiscard]] time_point newest() const noexcept { return held_.empty() ? never : held_.back().began; }

private:
  boost::circular_buffer<hold>::iterator write_off(const boost::circular_buffer<hold>::iterator& held);

  policy policy_;
  std::size_t most_places_;
  std::size_t places_;
  std::size_t long_ones_ = 0;
  time_point last_release_{};
  boost::circular_buffer<hold> held_;
  /// They take no place, but a late reply still tells what one has cost.
  boost::circular_buffer<hold> written_off_{256};
};

}  // namespace madbind::txn::admission
