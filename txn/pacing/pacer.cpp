#include "txn/pacing/pacer.hpp"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>

#include "txn/pacing/repeatable.hpp"
#include "txn/reply_rules.hpp"

namespace madbind::txn {
namespace {

using namespace std::chrono_literals;

// The places beyond the port's limit that only SMInfo may take: one for each of that many other SMs.
constexpr std::size_t reserved_for_managers = 8;
// More than a host takes over one reply, with its program's work.
constexpr duration host_time_per_reply = 50us;
// A sweep never pauses this long, and after a longer pause the switches may have changed.
constexpr duration between_sweeps = 100ms;
// For this many replies the windows hold even with few SMPs pending: after there were many, and after a loss.
constexpr std::size_t strict_after_backlog = 512;
constexpr std::size_t strict_after_loss = 4096;
// However many devices are dead, one place in this many is left to those that answer.
constexpr std::size_t places_per_reserved = 8;
// A reply that comes a twentieth of the timeout after a retry may well be a late reply to an earlier try.
constexpr int suspect_share = 20;

device& device_of(const operation& smp) noexcept { return *smp.state.pacing.route->end; }

bool has_fixed_window(const operation& smp) noexcept { return smp.policy.window != 0; }

bool is_probe(const device& to, const operation& smp) noexcept {
  return to.is_unexplored && !has_fixed_window(smp) && smp.message.attribute() == smp_attribute::node_info;
}

constexpr std::size_t share_of_doubtful(std::size_t places) noexcept {
  return std::max<std::size_t>(places - ((places + places_per_reserved - 1) / places_per_reserved), 1);
}

}  // namespace

pacer::pacer(const limits& bounds, bool transport_holds_tids, counters& counted) noexcept
    : counted_{counted},
      device_limit_{bounds.smp_window},
      port_limit_{bounds.port_smp_window},
      transport_holds_tids_{transport_holds_tids},
      window_{port_limit_},
      strict_for_{strict_after_backlog} {}

void pacer::submit(operation& smp) {
  device& to = devices_.enrol(smp);
  if (++pending_ > stock_window) strict_for_ = std::max(strict_for_, strict_after_backlog);
  unstamped_.push_back(smp);
  to.waiting.push_back(smp);
  if (!to.turn_hook.is_linked()) offer(to);
}

std::size_t pacer::allowance(const device& to, const operation& next) const noexcept {
  if (has_fixed_window(next)) return next.policy.window;
  if (to.is_manager || is_self_paced()) return device_limit_;
  const bool is_half_doubtful = 2 * doubtful_on_wire_ >= port_limit_;
  if (is_probe(to, next) || (!to.answers() && is_half_doubtful)) return 1;
  if (to.is_switch) {
    const device_line& probes = lines_[raw(line::probe)];
    // The line does not know its length, and more than two make no difference to the gate.
    const std::size_t waiting = probes.empty() ? 0 : &probes.front() == &probes.back() ? 1 : 2;
    if (gate_.needs_room(waiting)) return 1;
  }
  return std::min(to.window.size(), device_limit_);
}

// A device that is left out has an SMP in its window, and is offered again when that leaves.
void pacer::offer(device& to) noexcept {
  const operation* next = to.next();
  if (next == nullptr || to.in_window >= allowance(to, *next)) return to.turn_hook.unlink();
  line kind = to.answers() ? line::answering : line::doubtful;
  if (is_probe(to, *next)) kind = line::probe;
  if (has_fixed_window(*next)) kind = line::fixed;
  if (to.is_manager) kind = line::manager;
  if (to.busy_until > now_) kind = line::busy;
  if (to.turn_hook.is_linked() && to.waits_in == kind) return;
  to.turn_hook.unlink();
  to.waits_in = kind;
  device_line& joined = lines_[raw(kind)];
  const auto is_later = [&to](const device& other) { return other.busy_until > to.busy_until; };
  joined.insert(kind == line::busy ? std::ranges::find_if(joined, is_later) : joined.end(), to);
}

// Our own traffic may be what crowded the SMP out. So a retry gets no more company than on the stock library, and a
// last try gets none.
std::size_t pacer::window_for_retries() const noexcept {
  return last_tries_due_ != 0 ? 1 : std::min(window_.size(), stock_window);
}

pacer::line pacer::next_line() const noexcept {
  const std::size_t in_kernel = on_wire_ + kernel_holds_.size();
  if (has(line::manager) && in_kernel < port_limit_ + reserved_for_managers) return line::manager;
  if (in_kernel >= port_limit_) return line::none;
  if (!has(line::answering) && !has(line::doubtful) && !has(line::probe))
    return has(line::fixed) ? line::fixed : line::none;
  const std::size_t window = retries_due_ == 0 ? window_.size() : window_for_retries();
  const bool has_room = pause_ends_ == never && ((is_self_paced() && last_tries_due_ == 0) || expected_count_ < window);
  const bool may_doubt = has_room && doubtful_on_wire_ < share_of_doubtful(port_limit_) &&
                         (is_self_paced() || doubtful_expected_ < share_of_doubtful(window));
  if (may_doubt && has(line::probe) && (is_self_paced() || gate_.is_open(crowded_switches_ != 0))) return line::probe;

  const std::array is_ready{has_room && has(line::answering), may_doubt && has(line::doubtful), has(line::fixed)};
  const auto first_ready = [&is_ready](line first, line second, line third) {
    if (is_ready[raw(first)]) return first;
    if (is_ready[raw(second)]) return second;
    return is_ready[raw(third)] ? third : line::none;
  };
  if (last_line_ == line::answering) return first_ready(line::doubtful, line::fixed, line::answering);
  if (last_line_ == line::doubtful) return first_ready(line::fixed, line::answering, line::doubtful);
  return first_ready(line::answering, line::doubtful, line::fixed);
}

operation* pacer::pop(time_point now) {
  now_ = now;
  for (; !unstamped_.empty(); unstamped_.pop_front()) unstamped_.front().state.pacing.submitted = now;
  for (line kind = next_line(); kind != line::none; kind = next_line()) {
    device& to = lines_[raw(kind)].front();
    to.turn_hook.unlink();
    if (kind <= line::fixed) last_line_ = kind;
    operation& smp = *to.next();
    const smp_state& pacing = smp.state.pacing;
    // While a probe waited, its cable may have been crossed from the other end.
    if (device& end = is_probe(to, smp) ? devices_.look_again(smp) : to; &end != &to) {
      redirect(*pacing.route, end);
    } else if (pacing.route->is_silent() && pacing.is(phase::waiting) && !pacing.is_admitted) {
      hold(smp);
    } else if (to.in_window < allowance(to, smp)) {
      launch(smp, to);
      offer(to);
      return &smp;
    }
  }
  return nullptr;
}

void pacer::begin_try(operation& smp, const device& to) noexcept {
  smp_state& pacing = smp.state.pacing;
  if (smp.message.tries() != 0) {
    if (!to.is_manager) worst_queue_.add(smp, now_, now_);
  } else {
    ++counted_.smps_paced;
    counted_.total_smp_wait += now_ - pacing.submitted;
    counted_.longest_smp_wait = std::max(counted_.longest_smp_wait, now_ - pacing.submitted);
  }
  if (on_wire_ == 0 && now_ - last_news_ > between_sweeps) gate_.doubt_quickness();
  pacing.sent = now_;
  pacing.is_doubtful = !to.answers();
  ++on_wire_;
  if (pacing.is_doubtful) ++doubtful_on_wire_;
}

void pacer::begin_copy(operation& smp, device& to) noexcept {
  ++smp.state.pacing.copies;
  ++to.copies;
  worst_queue_.add(smp, now_, now_);
  ++counted_.retries;
  ++counted_.smps_repeated_early;
}

void pacer::launch(operation& smp, device& to) {
  smp_state& pacing = smp.state.pacing;
  const bool is_copy = pacing.is(phase::copying);
  pacing.enter(phase::expected);
  if (is_copy) {
    begin_copy(smp, to);
  } else {
    begin_try(smp, to);
  }
  pacing.last_packet = now_;
  pacing.is_probe = is_probe(to, smp);
  pacing.in_burst = std::exchange(to.sent_last, true) && to.in_window != 0;
  smp.queue_hook.unlink();
  to.flying.push_back(smp);
  to.window.sent(to.in_window + 1, to.in_window == 0 ? now_ - to.last_reply : duration{});
  // If the device has answered since the route fell silent, this SMP is unlikely to reach it.
  set_in_device_window(smp, to.last_reply <= pacing.route->silent_since);
  if (to.is_manager || has_fixed_window(smp)) return;

  pacing.overdue_at = now_ + loss_timer_.wait_for(smp, to, now_);
  auto place = expected_.end();
  while (place != expected_.begin() && std::prev(place)->state.pacing.overdue_at > pacing.overdue_at) --place;
  expected_.insert(place, smp);
  window_.sent(++expected_count_);
  if (pacing.is_doubtful) ++doubtful_expected_;
  if (pacing.is_probe) gate_.enter();
  if (pacing.copies != 0 && transport_holds_tids_) kernel_holds_.push(now_ + loss_timer::copy_timeout(smp));
}

void pacer::count_in_window(device& to, bool added) noexcept {
  to.in_window = added ? to.in_window + 1 : to.in_window - 1;
  const bool crowded = to.is_switch && to.in_window > 1;
  if (crowded == std::exchange(to.is_crowded, crowded)) return;
  crowded_switches_ = crowded ? crowded_switches_ + 1 : crowded_switches_ - 1;
}

void pacer::set_in_device_window(operation& smp, bool counts) noexcept {
  if (smp.state.pacing.in_device_window != counts) count_in_window(device_of(smp), counts);
  smp.state.pacing.in_device_window = counts;
}

void pacer::set_retry_due(operation& smp, bool is_due) noexcept {
  smp_state& pacing = smp.state.pacing;
  if (pacing.is_retry_due == is_due) return;
  pacing.is_retry_due = is_due;
  retries_due_ = is_due ? retries_due_ + 1 : retries_due_ - 1;
  if (is_due) pacing.goes_alone = smp.state.retries_used == smp.policy.retries;
  if (pacing.goes_alone) last_tries_due_ = is_due ? last_tries_due_ + 1 : last_tries_due_ - 1;
}

void pacer::stop_expecting(operation& smp) noexcept {
  set_retry_due(smp, false);
  const smp_state& pacing = smp.state.pacing;
  if (!pacing.is(phase::expected) || !smp.port_hook.is_linked()) return;
  smp.port_hook.unlink();
  --expected_count_;
  if (pacing.is_doubtful) --doubtful_expected_;
  if (pacing.is_probe) gate_.leave();
}

void pacer::end_try(operation& smp) noexcept {
  if (!smp.state.pacing.is_on_wire()) return;
  stop_expecting(smp);
  smp.queue_hook.unlink();
  --on_wire_;
  if (smp.state.pacing.is_doubtful) --doubtful_on_wire_;
  smp.state.pacing.enter(phase::waiting);
  smp.state.pacing.copies = 0;
}

// Its repeats join the worst queue as they are sent.
void pacer::count_first_packet(const operation& smp) noexcept {
  const smp_state& pacing = smp.state.pacing;
  if (pacing.copies == 0 && smp.message.tries() == 1) worst_queue_.add(smp, pacing.sent, now_);
}

// The SMP keeps its place within the port's limit until its timeout, as it does in the kernel.
void pacer::mark_overdue(operation& smp) noexcept {
  smp_state& pacing = smp.state.pacing;
  device& to = device_of(smp);
  stop_expecting(smp);
  set_in_device_window(smp, false);
  smp.queue_hook.unlink();
  pacing.enter(phase::overdue);
  count_first_packet(smp);

  const bool may_help = quickest_ != duration::max() && !retry_queue::is_for_dead_device(smp, now_);
  const bool may_copy = smp.policy.retries != 0 && !has_fixed_window(smp) && is_repeatable(smp.message);
  const std::uint8_t most = loss_timer_.most_copies(pacing.is_admitted && now_ < worst_queue_.short_at(smp), now_);
  if (may_help && may_copy && pacing.copies < most && to.copies < most) {
    pacing.enter(phase::copying);
    to.repeats.push_back(smp);
  }
  offer(to);
}

void pacer::give_up_on(operation& smp) noexcept {
  smp.state.pacing.route->note_unanswered(smp.state.pacing.last_packet);
  mark_overdue(smp);
}

// A device answers in order, so what went the same way before a reply's request is no longer in its queue.
void pacer::pass_over_earlier(operation& answered) noexcept {
  device& from = device_of(answered);
  for (auto next = from.flying.begin(); &*next != &answered;) {
    operation& earlier = *next++;
    if (earlier.state.pacing.route != answered.state.pacing.route || !earlier.state.pacing.is(phase::expected))
      continue;
    from.window.lost(earlier.state.pacing.in_burst);
    note_loss(earlier);
    mark_overdue(earlier);
  }
}

void pacer::note_loss(operation& smp) noexcept {
  if (smp.state.pacing.is_known_lost) return;
  smp.state.pacing.is_known_lost = true;
  strict_for_ = strict_after_loss;
  if (!has_fixed_window(smp)) window_.lost(smp.state.destination, smp.state.first_sent, now_);
  gate_.lost(!window_.is_fabric_lossy());
}

void pacer::measure(device& from, const operation& smp, duration round_trip) noexcept {
  from.note_round_trip(round_trip, now_);
  quickest_ = std::min(quickest_, round_trip);
  loss_timer_.measured(from, round_trip);
  if (from.is_switch) gate_.switch_answered(round_trip, now_);
  if (has_fixed_window(smp)) return;
  const auto others = static_cast<duration::rep>(expected_count_ - std::min(expected_count_, from.in_window));
  from.window.answered({round_trip, std::max(quickest_, round_trip - (others * host_time_per_reply)),
                        smp.state.pacing.in_burst, from.next() != nullptr},
                       device_limit_);
}

// The device was only slow, so its copies are still in its queue. Its next SMP may spend a quarter of a timeout behind
// them.
void pacer::note_false_alarm(device& from, const operation& smp, duration round_trip) noexcept {
  loss_timer_.was_too_short(from, round_trip, now_);
  const duration backlog = std::max(from.copies, smp.state.pacing.copies) * round_trip;
  from.busy_until = std::max(from.busy_until, now_ + backlog - (smp.policy.timeout / 4));
}

// Only now is it known that asking again helps: an attribute that is ignored looks like loss too.
void pacer::note_repeat_answered(operation& smp, bool is_to_copy, duration round_trip) noexcept {
  note_loss(smp);
  const bool is_quick = round_trip < loss_timer::slow_reply;
  // All tries share a TID, so behind a long queue a reply to an earlier one can look quick by chance.
  if (is_to_copy || !is_quick || now_ >= worst_queue_.short_at(smp)) loss_timer_.repeat_has_helped(round_trip, now_);
  if (is_quick) worst_queue_.remove(smp, 1 + (is_to_copy ? smp.state.pacing.copies : 1));
  // If this reply is to an earlier try, the retry is still queued, and a new SMP would keep that queue long.
  if (!is_to_copy && !is_quick && round_trip >= smp.policy.timeout / suspect_share && !has_fixed_window(smp))
    pause_ends_ = now_ + smp.policy.timeout;
}

void pacer::time_reply(operation& smp, bool is_to_copy) {
  const smp_state& pacing = smp.state.pacing;
  device& from = device_of(smp);
  const time_point sent = is_to_copy ? pacing.last_packet : pacing.sent;
  from.counted.busy += now_ - std::max(sent, from.last_reply);
  if (from.is_manager) return;  // An SM is a program with many threads.
  const bool is_retry = smp.message.tries() != 1;
  if (is_to_copy || is_retry) note_repeat_answered(smp, is_to_copy, now_ - sent);
  if (is_to_copy && transport_holds_tids_) kernel_holds_.push(pacing.sent + smp.state.held_for);
  if (is_retry && !is_to_copy) return;  // The reply may be to any of the tries.
  measure(from, smp, now_ - sent);
  if (pacing.is(phase::expected) && sent == pacing.last_packet) {
    pass_over_earlier(smp);
  } else {
    note_false_alarm(from, smp, now_ - sent);
    loss_timer_.was_overtaken(newest_answered_ - sent, now_ - sent, now_);
  }
  newest_answered_ = std::max(newest_answered_, sent);
}

void pacer::heard(operation& smp, const wire::smp& reply, bool is_to_copy, time_point now) {
  smp_state& pacing = smp.state.pacing;
  if (pacing.is(phase::heard)) return;
  now_ = now;
  const bool will_do = is_plain_success(smp.message.header(), reply.header);
  device_of(smp).is_unexplored = false;
  if (will_do) {
    if (device& end = devices_.learn(smp, reply); &end != pacing.route->end) redirect(*pacing.route, end);
  }
  device& from = device_of(smp);
  if (pacing.is_on_wire()) {
    time_reply(smp, is_to_copy);
    end_try(smp);
    pacing.enter(phase::heard);
    from.flying.push_back(smp);
    set_in_device_window(smp, true);
    // Replies to later SMPs show that it is not our own host that is slow.
    const time_point sent = is_to_copy ? pacing.last_packet : pacing.sent;
    while (!expected_.empty() && expected_.front().state.pacing.overdue_at < sent) give_up_on(expected_.front());
  }
  ++from.counted.replies;
  from.copies = 0;
  from.silent_since = never;
  from.sent_last = false;
  from.last_reply = pacing.route->last_reply = last_news_ = now;
  if (strict_for_ > 0 && pending_ <= stock_window) --strict_for_;
  window_.answered(window_.size() < port_limit_ && is_repeatable(smp.message));
  if (pacing.route->is_silent()) end_silence(*pacing.route);
  if (!will_do) offer(from);  // Otherwise release() follows.
}

void pacer::redirect(route& way, device& to) noexcept {
  device& from = *way.end;
  for (const auto queue : {&device::flying, &device::repeats, &device::waiting}) {
    for (auto next = (from.*queue).begin(); next != (from.*queue).end();) {
      operation& moving = *next++;
      if (moving.state.pacing.route != &way) continue;
      moving.queue_hook.unlink();
      (to.*queue).push_back(moving);
      if (!moving.state.pacing.in_device_window) continue;
      count_in_window(from, false);
      count_in_window(to, true);
    }
  }
  device_table::move(way, to);
  offer(from);
  offer(to);
  devices_.leave(from, to);
}

void pacer::hold(operation& smp) noexcept {
  set_retry_due(smp, false);
  retries_.hold(smp, now_);
  offer(device_of(smp));
  admit_held();
}

void pacer::admit_held() noexcept {
  while (operation* smp = retries_.admit(now_)) {
    set_retry_due(*smp, smp->state.pacing.has_retry_place && smp->message.tries() != 0 && !has_fixed_window(*smp));
    device_of(*smp).repeats.push_back(*smp);
    offer(device_of(*smp));
  }
}

void pacer::end_silence(route& way) noexcept {
  way.silent_since = never;
  device& to = *way.end;
  const auto later = to.waiting.begin();
  for (auto next = way.held.begin(); next != way.held.end();) {
    operation& smp = *next++;
    if (retries_.waits_for_worst_queue(smp, now_)) continue;
    retries_.leave(smp);
    set_retry_due(smp, smp.message.tries() != 0 && !has_fixed_window(smp));
    to.waiting.insert(later, smp);
  }
  offer(to);
  admit_held();
}

void pacer::expired(operation& smp, operation_queue& doomed, time_point now) {
  smp_state& pacing = smp.state.pacing;
  if (!pacing.is_on_wire()) return;
  now_ = now;
  device& to = device_of(smp);
  // Behind a long queue an SMP can time out before it is overdue.
  if (pacing.is(phase::expected) && !to.is_manager) count_first_packet(smp);
  set_in_device_window(smp, false);
  end_try(smp);
  ++to.counted.lost;
  if (to.is_manager) return;
  to.window.timed_out();
  to.copies = 0;
  gate_.doubt_quickness();
  if (to.last_reply <= pacing.sent) to.silent_since = std::min(to.silent_since, pacing.sent);
  pacing.route->note_unanswered(pacing.sent);

  retries_.expired(smp, doomed, now);
  admit_held();
}

void pacer::repeat(operation& smp) {
  device& to = device_of(smp);
  const bool was_heard = smp.state.pacing.is(phase::heard);
  set_in_device_window(smp, false);
  if (!was_heard && !to.is_manager) return hold(smp);
  if (was_heard) smp.state.pacing.enter(phase::waiting);
  smp.queue_hook.unlink();
  to.repeats.push_back(smp);
  offer(to);
}

void pacer::release(operation& smp) noexcept {
  const bool was_retried = smp.state.pacing.is_admitted || smp.state.pacing.is(phase::held);
  set_in_device_window(smp, false);
  end_try(smp);
  set_retry_due(smp, false);
  smp.queue_hook.unlink();
  smp.port_hook.unlink();
  if (was_retried) {
    retries_.leave(smp);
    admit_held();
  }
  --pending_;
  offer(device_of(smp));
  devices_.dismiss(smp);
}

// One SMP at a time is given up without evidence, and the reply to its copy is then the evidence for the others.
time_point pacer::blind_deadline() const noexcept {
  if (expected_.empty()) return never;
  const operation& first = expected_.front();
  const smp_state& pacing = first.state.pacing;
  if (device_of(first).silent_since != never) return pacing.overdue_at;
  return std::max(pacing.overdue_at, pacing.is_doubtful ? pacing.sent : last_news_) +
         loss_timer_.blind_wait_for(first, device_of(first));
}

time_point pacer::next_deadline() const noexcept {
  const bool is_kernel_full = !kernel_holds_.empty() && on_wire_ + kernel_holds_.size() >= port_limit_;
  return std::min({blind_deadline(), pause_ends_, retries_.next_deadline(),
                   is_kernel_full ? kernel_holds_.top() : never,
                   has(line::busy) ? lines_[raw(line::busy)].front().busy_until : never});
}

void pacer::handle_time(time_point now) {
  now_ = now;
  if (pause_ends_ <= now) pause_ends_ = never;
  while (!kernel_holds_.empty() && kernel_holds_.top() <= now) kernel_holds_.pop();
  for (device_line& busy = lines_[raw(line::busy)]; !busy.empty() && busy.front().busy_until <= now;)
    offer(busy.front());
  while (blind_deadline() <= now) {
    if (!expected_.front().state.pacing.is_doubtful) last_news_ = now;
    give_up_on(expected_.front());
  }
  admit_held();
}

}  // namespace madbind::txn
