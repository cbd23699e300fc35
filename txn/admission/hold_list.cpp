#include "txn/admission/hold_list.hpp"

#include <algorithm>
#include <iterator>

#include "txn/operation.hpp"

namespace madbind::txn::admission {

bool hold_list::contains(const transaction_key& key, const query_kind& kind, std::size_t digest) const noexcept {
  // The places grow only for a program that keeps its queries, and a repeat is then its own business.
  if (places_ > policy_.places) return false;
  // Only the latest with that TID counts, for a peer that uses one TID for all.
  for (const auto* list : {&held_, &written_off_}) {
    const auto latest = std::find_if(list->rbegin(), list->rend(), [&](const hold& next) { return next.key == key; });
    if (latest != list->rend()) return latest->kind == kind && latest->digest == digest;
  }
  return false;
}

void hold_list::add(const hold& next) {
  if (held_.full()) held_.set_capacity(std::max<std::size_t>(2 * held_.size(), 16));
  held_.push_back(next);
  if (next.expected.is_long) ++long_ones_;
}

std::optional<hold> hold_list::release(const ending& of, time_point now) {
  const auto is_ended = [&of](const hold& next) { return next.key == of.key && next.began <= of.received; };
  // If the program has a query twice, it is likely to answer the older first.
  auto* list = &written_off_;
  auto found = std::ranges::find_if(written_off_, is_ended);
  if (found == written_off_.end()) {
    list = &held_;
    found = std::ranges::find_if(held_, is_ended);
    if (found == held_.end()) return std::nullopt;
  }
  const hold ended = *found;
  const auto older = found - list->begin();
  list->rerase(found);
  last_release_ = now;
  places_ = policy_.places;
  if (list != &held_) return ended;
  if (ended.expected.is_long) --long_ones_;
  // A query that a later one has overtaken may have been ignored, and such queries would soon fill every place.
  auto next = held_.begin();
  for (auto left = older; left > 0; --left) {
    const bool is_under_way = policy_.ends_every_query || next->expected.is_long;
    next = is_under_way && now - next->began < policy_.patience ? std::next(next) : write_off(next);
  }
  return ended;
}

time_point hold_list::patience_ends() const noexcept {
  return held_.empty() ? never : std::max(last_release_, oldest()) + std::min(policy_.patience, longest_wait);
}

void hold_list::write_off_all() {
  if (!has_place(false) && !policy_.ends_every_query) places_ = std::min(2 * places_, most_places_);
  while (!held_.empty()) write_off(held_.begin());
}

boost::circular_buffer<hold>::iterator hold_list::write_off(const boost::circular_buffer<hold>::iterator& held) {
  if (held->expected.is_long) --long_ones_;
  written_off_.push_back(*held);
  const auto index = held - held_.begin();
  held_.rerase(held);
  return held_.begin() + index;
}

}  // namespace madbind::txn::admission
