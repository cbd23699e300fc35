#include "txn/admission/fair_queue.hpp"

#include <algorithm>
#include <chrono>
#include <iterator>

namespace madbind::txn::admission {
namespace {

// Enough to take a burst without allocating.
constexpr std::size_t most_spares = 128;
// An asker that makes only one try, as saquery does, waits this long.
constexpr duration usual_timeout = std::chrono::seconds{1};

flow& flow_of(peer& from, weight which) noexcept { return from.flows[raw(which)]; }

/// The sender of a transfer has been told that it arrived, so it stays.
query* longest_unheard(peer& of) noexcept {
  query* found = nullptr;
  for (flow& next : of.flows) {
    for (flow::queries* list : {&next.unrepeated, &next.repeated}) {
      if (list->empty() || list->front().request.is_rmpp()) continue;
      if (found == nullptr || list->front().heard < found->heard) found = &list->front();
    }
  }
  return found;
}

}  // namespace

query* fair_queue::find(const transaction_key& key) const noexcept {
  if (arrivals_.empty()) return nullptr;
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? nullptr : found->second;
}

query& fair_queue::push(peer& from, const transaction_key& key, const query_kind& kind, bool is_long, time_point now) {
  if (spares_.empty()) spares_.emplace_back();
  query& added = spares_.front();
  by_key_[key] = &added;
  added.place = spares_.begin();
  arrivals_.splice(arrivals_.end(), spares_, added.place);
  added.key = key;
  added.kind = kind;
  added.weight = kind.is_table() ? weight::table : weight::get;
  if (is_long) added.weight = weight::long_table;
  added.from = &from;
  added.arrived = added.heard = now;
  added.longest_gap = {};
  flow_of(from, added.weight).unrepeated.push_back(added);
  from.arrivals.push_back(added);

  if (from.waiting++ == 0) {
    from.service = std::max(from.service, clock_);
    peers_.update_idleness(from);
  }
  if (greediest_ == nullptr || from.waiting > greediest_->waiting) greediest_ = &from;
  reorder(from, added.weight);
  return added;
}

void fair_queue::hear_again(query& repeated, time_point now) noexcept {
  repeated.longest_gap = std::max(repeated.longest_gap, now - repeated.heard);
  repeated.heard = now;
  repeated.flow_hook.unlink();
  flow_of(*repeated.from, repeated.weight).repeated.push_back(repeated);
  reorder(*repeated.from, repeated.weight);
}

void fair_queue::erase(query& gone) noexcept {
  // A later query with the same TID and other contents may have taken the key over.
  if (const auto found = by_key_.find(gone.key); found != by_key_.end() && found->second == &gone) by_key_.erase(found);
  gone.flow_hook.unlink();
  gone.peer_hook.unlink();
  gone.timer_hook.unlink();
  peer& from = *gone.from;
  reorder(from, gone.weight);
  if (--from.waiting == 0) {
    peers_.update_idleness(from);
    if (greediest_ == &from) greediest_ = nullptr;
  }
  spares_.splice(spares_.begin(), arrivals_, gone.place);
  if (spares_.size() > most_spares) spares_.pop_back();
}

void fair_queue::charge(peer& served, duration service) noexcept {
  served.service += service;
  if (served.waiting == 0) return;
  for (const weight which : all_weights) reorder(served, which);
}

void fair_queue::pass_patient() noexcept {
  if (!patient_.empty()) patient_.splice(patient_.end(), patient_, patient_.begin());
}

query* fair_queue::victim_for(peer& newcomer) noexcept {
  const bool has_greedier = greediest_ != nullptr && greediest_->waiting > newcomer.waiting + 1;
  return longest_unheard(has_greedier ? *greediest_ : newcomer);
}

query* fair_queue::next_of(flow& of) noexcept {
  query* const repeat = of.repeated.empty() ? nullptr : &of.repeated.back();
  if (of.unrepeated.empty()) return repeat;
  query& oldest = of.unrepeated.front();
  query& newest = of.unrepeated.back();
  // A peer that asks anew after each answer must not keep its earlier queries from ever being the next.
  if (repeat != nullptr && repeat->heard + repeat->longest_gap / 2 > newest.heard) return repeat;
  return newest.heard - oldest.heard < usual_timeout ? &oldest : &newest;
}

void fair_queue::reorder(peer& of, weight which) noexcept {
  flow& moved = flow_of(of, which);
  if (moved.unrepeated.empty()) moved.patient_hook.unlink();
  if (!moved.unrepeated.empty() && !moved.patient_hook.is_linked()) patient_.push_back(moved);
  moved.order_hook.unlink();
  const query* const next = next_of(moved);
  if (next == nullptr) return;
  moved.service = of.service;
  moved.heard = next->heard;
  orders_[raw(which)].insert(moved);
}

}  // namespace madbind::txn::admission
