#include "txn/admission/peer_table.hpp"

#include <algorithm>
#include <chrono>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

namespace madbind::txn::admission {
namespace {

constexpr duration period_length = std::chrono::seconds{5};
constexpr std::size_t peers_reported = 5;

std::int64_t period_at(time_point now) noexcept { return now.time_since_epoch() / period_length; }

peer::usage& usage_at(peer& of, time_point now) noexcept {
  if (const std::int64_t period = period_at(now); period != of.period) {
    of.previous = period == of.period + 1 ? of.current : peer::usage{};
    of.current = {};
    if (period != of.period + 1) of.lead = {};
    of.lead = std::min(of.lead, of.previous.asked);
    of.period = period;
  }
  return of.current;
}

peer::usage recent_usage(const peer& of, std::int64_t period) noexcept {
  if (of.period != period) return of.period + 1 == period ? of.current : peer::usage{};
  return {of.current.queries + of.previous.queries, of.current.asked + of.previous.asked,
          of.current.served + of.previous.served};
}

}  // namespace

peer& peer_table::find_or_add(const address& source) {
  const peer_key key = peer_key::of(source);
  peer* found = find(key);
  if (found == nullptr) {
    if (peers_.size() >= most_peers && !idle_.empty()) peers_.erase(peer_key{idle_.front().key});
    found = &peers_[key];
    found->key = key;
    update_idleness(*found);
  }
  found->lid = source.lid;
  return *found;
}

peer* peer_table::find(const peer_key& key) noexcept {
  const auto found = peers_.find(key);
  return found == peers_.end() ? nullptr : &found->second;
}

void peer_table::update_idleness(peer& of) noexcept {
  of.idle_hook.unlink();
  if (of.waiting == 0) idle_.push_back(of);
}

// A vote that is weighted by cost finds the kind that has the majority, with no table of kinds.
void peer_table::note_query(peer& from, const query_kind& kind, duration cost, time_point now) noexcept {
  peer::usage& usage = usage_at(from, now);
  ++usage.queries;
  usage.asked += cost;
  from.lead += kind == from.mostly ? cost : -cost;
  if (from.lead >= duration{}) return;
  from.mostly = kind;
  from.lead = -from.lead;
}

void peer_table::note_service(peer& of, duration held, time_point now) noexcept { usage_at(of, now).served += held; }

void peer_table::describe(report& into, time_point now) const {
  into.peers = peers_.size();
  into.window = period_length + now.time_since_epoch() % period_length;
  std::vector<std::pair<peer::usage, const peer*>> active;
  for (const auto& [key, known] : peers_) {
    if (const peer::usage usage = recent_usage(known, period_at(now)); usage.queries != 0)
      active.emplace_back(usage, &known);
  }
  const auto last = active.begin() + static_cast<std::ptrdiff_t>(std::min(active.size(), peers_reported));
  // A query's cost may not have been known when it came.
  std::ranges::partial_sort(active, last, {}, [](const auto& next) {
    return std::tuple{-std::max(next.first.asked, next.first.served), next.second->key.id};
  });
  for (const auto& [usage, known] : std::span{active.begin(), last}) {
    const peer_key& key = known->key;
    const std::optional<gid> global = key.prefix == 0 ? std::nullopt : std::optional{gid{key.prefix, guid{key.id}}};
    into.busiest.push_back({known->lid, global, usage.queries, usage.served, known->mostly});
  }
}

}  // namespace madbind::txn::admission
