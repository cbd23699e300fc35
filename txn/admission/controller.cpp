#include "txn/admission/controller.hpp"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <chrono>
#include <utility>

namespace madbind::txn::admission {
namespace {

using std::chrono::milliseconds;

// By then the first askers have timed out, so the order of arrival has stopped being the useful one.
constexpr duration longest_wait_in_order = milliseconds{200};
// A copy that comes sooner than this is the fabric's doing, or was read in one batch, and tells nothing of its sender.
constexpr duration shortest_retry = milliseconds{10};
constexpr duration shortest_silence = milliseconds{250};
// Nothing shows whether the sender of a query that is never repeated still waits. No known client waits this long.
constexpr duration longest_life = std::chrono::minutes{1};
// A peer that floods may never come back to such a query.
// From this age on, those have one part in 16 of the service time.
constexpr duration patient_after = std::chrono::seconds{1};
constexpr int parts_for_others = 15;
// A stall is charged to whoever is being served just then, so no one query may weigh for long.
constexpr duration largest_charge = std::chrono::seconds{1};
constexpr duration smallest_charge = std::chrono::microseconds{1};
// A program that answers in its handler keeps the port from reading. After this long, the port has its turn first.
constexpr duration oldest_input = milliseconds{1};

duration charge_for(duration held) noexcept { return std::clamp(held, smallest_charge, largest_charge); }

/// An asker that backs off waits twice as long for its last try as for the one before.
time_point given_up_by(const query& repeated) noexcept {
  return repeated.heard + std::max(repeated.longest_gap * 5 / 2, shortest_silence);
}

}  // namespace

controller::~controller() {
  while (query* const left = waiting_.oldest()) drop(*left);
}

void controller::offer(message&& request, position place, time_point now) {
  now_ = std::max(now_, now);
  const auto key = transaction_key::started_by(request.peer(), request.header());
  const auto kind = query_kind::of(request);
  if (fold(request, key, kind)) {
    ++totals_.folded;
    ++shared_.counters.dropped_duplicate;
    return update();
  }
  peer& from = peers_.find_or_add(request.peer());
  const cost_table::estimate expected = costs_.of(kind);
  peer_table::note_query(from, kind, std::max(expected.cost, smallest_charge), now_);
  if (is_full() && !request.is_rmpp()) {
    is_behind_ = true;
    ++totals_.overflowed;
    ++shared_.counters.dropped_overload;
    query* const victim = waiting_.victim_for(from);
    if (victim == nullptr) return update();
    drop(*victim);
  }
  query& added = waiting_.push(from, key, kind, expected.is_long, now_);
  added.request = std::move(request);
  added.position = place;
  shared_.unsolicited_bytes += bytes_charged_for(added.request.bytes().size());
  update();
}

bool controller::fold(const message& request, const transaction_key& key, const query_kind& kind) {
  if (request.is_rmpp()) return false;
  query* const twin = waiting_.find(key);
  // A program that keeps up may have ignored the first try on purpose, and wait for this one.
  const bool keeps_up = !is_behind_ && held_.has_place(false);
  if (twin == nullptr) return (policy_.ends_every_query || !keeps_up) && held_.contains(key, kind, digest_of(request));
  if (!std::ranges::equal(twin->request.bytes(), request.bytes())) return false;
  if (now_ - twin->heard < shortest_retry) return true;
  waiting_.hear_again(*twin, now_);
  // A host asks again for a join that has failed. Any other change, such as a leave, matters even if nobody waits for
  // it.
  const bool is_join = kind.method == method::set && kind.attribute == sa_attribute::member_record;
  if (is_join || !policy_.is_for_changes) give_ups_.set(*twin, given_up_by(*twin));
  return true;
}

std::size_t controller::digest_of(const message& request) const noexcept {
  return policy_.is_for_changes ? boost::hash_range(request.bytes().begin(), request.bytes().end()) : 0;
}

void controller::drop(query& gone) noexcept {
  shared_.unsolicited_bytes -= bytes_charged_for(gone.request.bytes().size());
  gone.request = {};
  next_ = nullptr;
  waiting_.erase(gone);
}

void controller::release(const ending& of, time_point now) {
  const std::optional<hold> ended = held_.release(of, std::max(now_, now));
  if (!ended) return;
  now_ = std::max(now_, now);
  if (of.is_success) costs_.note(ended->kind, ended->began, now_);
  if (peer* const from = peers_.find(of.key.peer)) {
    waiting_.charge(*from, charge_for(now_ - ended->began) - charge_for(ended->expected.cost));
    peer_table::note_service(*from, now_ - ended->began, now_);
  }
  update();
}

void controller::handle_time(time_point now) {
  now_ = std::max(now_, now);
  is_input_old_ = false;
  if (is_at_rest()) return;
  drop_stale();
  update();
}

void controller::drop_stale() {
  const auto next_stale = [this]() -> query* {
    query* const oldest = waiting_.oldest();
    if (oldest != nullptr && now_ - oldest->arrived >= longest_life) return oldest;
    return static_cast<query*>(give_ups_.pop_due(now_));
  };
  while (query* const stale = next_stale()) {
    is_behind_ = true;
    ++totals_.stale;
    ++shared_.counters.dropped_stale;
    drop(*stale);
  }
}

time_point controller::next_deadline(time_point known) noexcept {
  if (is_at_rest()) return known;
  known = std::min({known, watch_.next_deadline(), is_input_old_ ? now_ : never});
  const query* const oldest = waiting_.oldest();
  if (oldest == nullptr) return known;
  known = std::min({known, gate_.next_deadline(), oldest->arrived + (is_behind_ ? longest_life : longest_wait_in_order),
                    next_ == nullptr ? held_.patience_ends() : never});
  return give_ups_.next_deadline(known);
}

bool controller::take(message& into, time_point now) {
  is_input_old_ = now + oldest_input < now_;
  if (next_ == nullptr || is_input_old_) return false;
  now_ = std::max(now_, now);
  query& taken = *next_;
  peer& from = *taken.from;
  const cost_table::estimate expected = costs_.of(taken.kind);
  const duration charge = charge_for(expected.cost);
  held_.add({taken.key, taken.kind, now_, expected, digest_of(taken.request)});
  count_wait(now_ - taken.arrived);
  if (owed_to_patient_ >= duration{}) waiting_.pass_patient();
  if (is_next_patient_) {
    owed_to_patient_ = -charge * parts_for_others;
  } else {
    owed_to_patient_ = std::min(owed_to_patient_ + charge, duration{});
    waiting_.advance_to(from);
  }
  shared_.unsolicited_bytes -= bytes_charged_for(taken.request.bytes().size());
  into = std::move(taken.request);
  waiting_.erase(taken);
  waiting_.charge(from, charge);
  update();
  return true;
}

void controller::count_wait(duration waited) noexcept {
  ++totals_.admitted;
  totals_.wait += waited;
  ++totals_.waits[static_cast<std::size_t>(std::ranges::lower_bound(wait_bounds, waited) - wait_bounds.begin())];
}

void controller::update() {
  const query* const oldest = waiting_.oldest();
  const bool was_behind = is_behind_;
  is_behind_ = oldest != nullptr && (is_behind_ || now_ - oldest->arrived >= longest_wait_in_order);
  const auto decide = [&] {
    // A port that has sent no SMP has no sweep to take turns with. A change, like a sweep, needs the lock alone.
    if (shared_.counters.smps_paced != 0 && !policy_.is_for_changes)
      gate_.update(held_, {oldest != nullptr, is_behind_, shared_.last_smp_reply}, now_);
    next_ = oldest == nullptr ? nullptr : choose();
  };
  decide();
  if (oldest != nullptr && next_ == nullptr && now_ >= held_.patience_ends()) {
    held_.write_off_all();
    decide();
  }
  if (!was_behind && !is_behind_ && !watch_.is_overloaded()) return;
  if (std::optional<overload_news> news = watch_.update(is_behind_, totals_, now_)) {
    news->present = describe(now_);
    news_ = std::move(news);
  }
}

query* controller::choose() noexcept {
  is_next_patient_ = false;
  if (!gate_.is_open() || !held_.has_place(true)) return nullptr;
  const bool may_start_long = gate_.is_open_to_long() && held_.has_place_for_long();
  const auto may_start = [&](const query& next) { return may_start_long || !costs_.of(next.kind).is_long; };
  query* next = is_behind_ ? waiting_.patient() : waiting_.oldest(may_start);
  if (is_behind_) {
    is_next_patient_ =
        owed_to_patient_ >= duration{} && next != nullptr && now_ - next->arrived >= patient_after && may_start(*next);
    if (!is_next_patient_) next = waiting_.fairest(may_start);
  }
  if (next != nullptr && policy_.is_for_changes) next = &next->from->arrivals.front();
  return next != nullptr && held_.has_place(costs_.of(next->kind).is_quick) ? next : nullptr;
}

report controller::describe(time_point now) const {
  report made{.since_start = totals_,
              .waiting = waiting_.size(),
              .held = held_.size(),
              .is_overloaded = watch_.is_overloaded(),
              .overloads = watch_.count()};
  peers_.describe(made, std::max(now_, now));
  return made;
}

}  // namespace madbind::txn::admission
