#pragma once

#include <array>
#include <boost/intrusive/set.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <list>

#include "txn/admission/peer_table.hpp"

namespace madbind::txn::admission {

/// The queries that wait, in the order of their arrival and in the order of fairness.
///
/// The second is start-time fair queueing: the next query is from the peer that has had least service time. Within
/// a peer it is one for which the sender is likely to be waiting still, and among equal peers the one last heard of.
class fair_queue {
public:
  explicit fair_queue(peer_table& peers) noexcept : peers_{peers} {}

  [[nodiscard]] std::size_t size() const noexcept { return arrivals_.size(); }
  [[nodiscard]] query* find(const transaction_key& key) const noexcept;

  /// The caller fills in its request.
  query& push(peer& from, const transaction_key& key, const query_kind& kind, bool is_long, time_point now);
  /// Its peer has sent it again.
  void hear_again(query& repeated, time_point now) noexcept;
  void erase(query& gone) noexcept;

  /// The peer is about to be served in its turn, so any that begins to ask from now on starts level with it.
  void advance_to(const peer& served) noexcept { clock_ = std::max(clock_, served.service); }
  void charge(peer& served, duration service) noexcept;

  /// Each of these is null if there is none.
  [[nodiscard]] query* oldest() noexcept { return arrivals_.empty() ? nullptr : &arrivals_.front(); }
  [[nodiscard]] const query* oldest() const noexcept { return arrivals_.empty() ? nullptr : &arrivals_.front(); }
  /// These two pass over only so many that may not start.
  template <class Predicate>
  [[nodiscard]] query* oldest(Predicate may_start) noexcept;
  template <class Predicate>
  [[nodiscard]] query* fairest(Predicate may_start) noexcept;
  /// The oldest query that has not been repeated, from another peer after each pass_patient().
  [[nodiscard]] query* patient() noexcept { return patient_.empty() ? nullptr : &patient_.front().unrepeated.front(); }
  void pass_patient() noexcept;
  /// The query that should make room in a full queue for one from that peer.
  [[nodiscard]] query* victim_for(peer& newcomer) noexcept;

private:
  struct served_less {
    bool operator()(const flow& one, const flow& other) const noexcept {
      return one.service != other.service ? one.service < other.service : one.heard > other.heard;
    }
  };
  using flow_order =
      boost::intrusive::multiset<flow,
                                 boost::intrusive::member_hook<flow, decltype(flow::order_hook), &flow::order_hook>,
                                 boost::intrusive::compare<served_less>, boost::intrusive::constant_time_size<false>>;

  static constexpr unsigned most_passed_over = 16;

  static query* next_of(flow& of) noexcept;
  void reorder(peer& of, weight which) noexcept;

  peer_table& peers_;
  std::list<query> arrivals_;
  std::list<query> spares_;
  boost::unordered_flat_map<transaction_key, query*> by_key_;
  std::array<flow_order, all_weights.size()> orders_;
  hooked_list<flow, &flow::patient_hook> patient_;
  peer* greediest_ = nullptr;  ///< Of those that have lately asked, it has most queries waiting.
  duration clock_{};
};

template <class Predicate>
query* fair_queue::oldest(Predicate may_start) noexcept {
  unsigned passed_over = 0;
  for (query& next : arrivals_) {
    if (may_start(next)) return &next;
    if (++passed_over == most_passed_over) return fairest(may_start);
  }
  return nullptr;
}

template <class Predicate>
query* fair_queue::fairest(Predicate may_start) noexcept {
  flow* best = nullptr;
  for (flow_order& order : orders_) {
    unsigned passed_over = 0;
    for (flow& next : order) {
      if (passed_over++ == most_passed_over || (best != nullptr && !served_less{}(next, *best))) break;
      if (may_start(*next_of(next))) best = &next;
    }
  }
  return best == nullptr ? nullptr : next_of(*best);
}

}  // namespace madbind::txn::admission
