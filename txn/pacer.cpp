#include "txn/pacer.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "txn/reply_rules.hpp"

namespace madbind::txn {
namespace {

using namespace std::chrono_literals;

// The places beyond the port's window that only SMInfo may take.
constexpr std::size_t reserved_for_managers = 8;
// More than a host takes over one reply, with its program's work.
constexpr duration host_time_per_reply = 50us;
constexpr duration between_sweeps = 100ms;
constexpr duration least_patience = 200us;
// With no replies to judge by, our own host may be what stands still.
constexpr duration least_blind_patience = 10ms;

bool is_probe(const device& to, const operation& smp) noexcept {
  return to.is_unexplored && smp.policy.window == 0 && smp.message.attribute() == smp_attribute::node_info;
}

bool is_in_window(const operation& smp) noexcept {
  using phase = operation::pacing_state::phase;
  return smp.state.pacing.stage == phase::flying || smp.state.pacing.stage == phase::heard;
}

}  // namespace

pacer::pacer(const limits& bounds, counters& counted) noexcept
    : counted_{counted}, device_limit_{bounds.smp_window}, port_limit_{bounds.port_smp_window}, window_{port_limit_} {}

void pacer::submit(operation& smp) {
  device& to = devices_.enrol(smp);
  smp.state.pacing.stage = phase::waiting;
  smp.state.since = never;
  unstamped_.push_back(smp);
  to.waiting.push_back(smp);
  if (!to.turn_hook.is_linked()) offer(to);
}

std::size_t pacer::allowance(const device& to, const operation& next) const noexcept {
  if (next.policy.window != 0) return next.policy.window;
  if (to.is_manager) return device_limit_;
  if (is_probe(to, next) || (!to.answers() && 2 * doubtful_in_flight_ >= port_limit_)) return 1;
  if (to.is_switch) {
    const device_line& probes = lines_[raw(line::probe)];
    const std::size_t waiting = probes.empty() ? 0 : &probes.front() == &probes.back() ? 1 : 2;
    if (gate_.needs_room(waiting)) return 1;
  }
  return std::min(to.window.size(), device_limit_);
}

// A device that is left out has an SMP in flight, and is offered again when that ends.
void pacer::offer(device& to) noexcept {
  const operation* next = to.next();
  if (next == nullptr || to.in_flight >= allowance(to, *next)) return to.turn_hook.unlink();
  const line kind = to.is_manager         ? line::manager
                    : is_probe(to, *next) ? line::probe
                    : to.answers()        ? line::answering
                                          : line::doubtful;
  if (to.turn_hook.is_linked() && to.waits_in == kind) return;
  to.turn_hook.unlink();
  to.waits_in = kind;
  to.ticket = ++tickets_;
  lines_[raw(kind)].push_back(to);
}

std::size_t pacer::next_line() const noexcept {
  const auto has = [this](line kind) { return !lines_[raw(kind)].empty(); };
  if (has(line::manager) && in_flight_ < port_limit_ + reserved_for_managers) return raw(line::manager);
  if (in_flight_ >= port_limit_ || expected_count_ >= window_.size()) return no_line;
  // However many devices are dead, an eighth of the port is left to those that answer.
  const bool may_doubt = doubtful_in_flight_ < port_limit_ - (port_limit_ / 8);
  if (may_doubt && has(line::probe) && gate_.is_open(crowded_switches_ != 0)) return raw(line::probe);
  if (!may_doubt || !has(line::doubtful)) return has(line::answering) ? raw(line::answering) : no_line;
  const auto ticket = [this](line kind) { return lines_[raw(kind)].front().ticket; };
  return raw(has(line::answering) && ticket(line::answering) < ticket(line::doubtful) ? line::answering
                                                                                      : line::doubtful);
}

operation* pacer::pop(time_point now) {
  for (; !unstamped_.empty(); unstamped_.pop_front()) unstamped_.front().state.since = now;
  for (std::size_t kind = next_line(); kind != no_line; kind = next_line()) {
    device& to = lines_[kind].front();
    lines_[kind].pop_front();
    operation& smp = *to.next();
    // While a probe waited, its cable may have been crossed from the other end.
    if (device& end = is_probe(to, smp) ? devices_.look_again(smp) : to; &end != &to) {
      redirect(smp, end);
    } else if (to.in_flight < allowance(to, smp)) {
      launch(smp, to, now);
      offer(to);
      return &smp;
    }
  }
  return nullptr;
}

void pacer::launch(operation& smp, device& to, time_point now) noexcept {
  operation::pacing_state& pacing = smp.state.pacing;
  if (smp.message.tries() == 0) {
    ++counted_.smps_paced;
    counted_.total_smp_wait += now - smp.state.since;
    counted_.longest_smp_wait = std::max(counted_.longest_smp_wait, now - smp.state.since);
  }
  if (in_flight_ == 0 && now - last_reply_ > between_sweeps) gate_.doubt_quickness();
  pacing.stage = phase::flying;
  smp.state.since = now;
  pacing.is_probe = is_probe(to, smp);
  pacing.is_doubtful = !to.answers();
  pacing.in_burst = std::exchange(to.sent_last, true) && to.in_flight != 0;
  smp.queue_hook.unlink();
  to.flying.push_back(smp);
  to.window.sent(to.in_flight + 1, to.in_flight == 0 ? now - to.last_reply : duration{});
  count_in_window(to, true);
  expected_.push_back(smp);
  ++expected_count_;
  ++in_flight_;
  if (pacing.is_doubtful) ++doubtful_in_flight_;
  if (pacing.is_probe) gate_.enter();
}

void pacer::count_in_window(device& to, bool added) noexcept {
  added ? ++to.in_flight : --to.in_flight;
  const bool crowded = to.is_switch && to.in_flight > 1;
  if (crowded != std::exchange(to.is_crowded, crowded)) crowded ? ++crowded_switches_ : --crowded_switches_;
}

void pacer::leave_window(operation& smp) noexcept {
  smp.queue_hook.unlink();
  if (is_in_window(smp)) count_in_window(*smp.state.device, false);
}

void pacer::leave_port(operation& smp) noexcept {
  if (smp.state.pacing.stage != phase::flying && smp.state.pacing.stage != phase::passed_over) {
    return smp.port_hook.unlink();
  }
  stop_expecting(smp, smp.state.since);
  --in_flight_;
  if (smp.state.pacing.is_probe) gate_.leave();
  if (smp.state.pacing.is_doubtful) --doubtful_in_flight_;
}

void pacer::stop_expecting(operation& smp, time_point now) noexcept {
  if (!smp.port_hook.is_linked()) return;
  smp.port_hook.unlink();
  --expected_count_;
  if (smp.state.pacing.is_probe) gate_.mark_overdue(now);
}

// It keeps its place within the port's limit until its timeout, as it does in the kernel.
void pacer::give_up_on(operation& smp, time_point now) noexcept {
  if (!smp.port_hook.is_linked()) return;
  const device& to = *smp.state.device;
  const bool is_late =
      smp.state.pacing.stage == phase::passed_over || (now - smp.state.since) / 4 > to.counted.quickest;
  if (!smp.state.pacing.is_doubtful && is_late && 2 * to.in_flight < expected_count_) {
    window_.lost(smp.state.since, expected_count_, now);
  }
  stop_expecting(smp, now);
}

// A device answers in order, so what went the same way before a reply's request is no longer in its queue.
void pacer::pass_over_earlier(operation& answered, time_point now) noexcept {
  device& from = *answered.state.device;
  if (from.is_manager) return;  // An SM has many threads.
  for (auto next = from.flying.begin(); &*next != &answered;) {
    operation& earlier = *next++;
    if (earlier.state.window != answered.state.window) continue;
    leave_window(earlier);
    earlier.state.pacing.stage = phase::passed_over;
    from.aside.push_back(earlier);
    give_up_on(earlier, now);
    from.window.lost(earlier.state.pacing.in_burst);
    from.silent.note_loss();
    gate_.lost();
  }
}

void pacer::measure(device& from, const operation& smp, time_point now) noexcept {
  from.counted.busy += now - std::max(smp.state.since, from.last_reply);
  if (smp.message.tries() != 1) return gate_.lost();  // The reply may be to any of its tries.
  if (from.is_manager) return;
  const duration round_trip = now - smp.state.since;
  if (from.counted.replies == 0 || round_trip < from.counted.quickest) from.counted.quickest = round_trip;
  quickest_ = std::min(quickest_, round_trip);
  duration& usual = usual_round_trip_[from.is_switch ? 1 : 0];
  usual = usual == duration{} ? round_trip : usual + ((round_trip - usual) / 16);
  if (from.is_switch) gate_.switch_answered(round_trip, now);
  if (smp.policy.window != 0) return;
  const auto others = static_cast<duration::rep>(expected_count_ - std::min(expected_count_, from.in_flight));
  from.window.answered({round_trip, std::max(quickest_, round_trip - (others * host_time_per_reply)),
                        smp.state.pacing.in_burst, from.next() != nullptr},
                       device_limit_);
}

void pacer::heard(operation& smp, const wire::smp& reply, time_point now) {
  if (smp.state.pacing.stage == phase::heard) return;
  if (smp.state.pacing.stage == phase::flying) pass_over_earlier(smp, now);
  smp.state.device->is_unexplored = false;
  const bool will_do = is_plain_success(smp.message.header(), reply.header);
  if (will_do) {
    if (device& end = devices_.learn(smp, reply); &end != smp.state.device) redirect(smp, end);
  }
  device& from = *smp.state.device;
  if (smp.state.pacing.stage != phase::waiting) {
    measure(from, smp, now);
    leave_port(smp);
    smp.queue_hook.unlink();
    from.aside.push_back(smp);
    if (std::exchange(smp.state.pacing.stage, phase::heard) != phase::flying) count_in_window(from, true);
    gate_.answered(smp.state.since);
    // Replies to later SMPs show that it is not our own host that is slow.
    const time_point overdue = smp.state.since - patience();
    while (!expected_.empty() && expected_.front().state.since < overdue) give_up_on(expected_.front(), now);
  }
  ++from.counted.replies;
  from.silent.note_reply();
  from.sent_last = false;
  from.last_reply = last_reply_ = now;
  window_.answered();
  if (!will_do) offer(from);  // Otherwise release() follows.
}

void pacer::redirect(const operation& smp, device& to) noexcept {
  device& from = *smp.state.device;
  const std::uint64_t route = smp.state.window;
  for (const auto queue : {&device::flying, &device::aside, &device::repeats, &device::waiting}) {
    for (auto next = (from.*queue).begin(); next != (from.*queue).end();) {
      operation& moving = *next++;
      if (moving.state.window != route) continue;
      leave_window(moving);
      device_table::move(moving, to);
      (to.*queue).push_back(moving);
      if (is_in_window(moving)) count_in_window(to, true);
    }
  }
  offer(from);
  offer(to);
  devices_.leave(from, to);
}

void pacer::expired(operation& smp, bool is_last_try, operation_queue& doomed, time_point now) {
  device& to = *smp.state.device;
  if (smp.state.pacing.stage == phase::waiting) return;
  if (smp.state.pacing.stage != phase::heard) ++to.counted.lost;
  if (smp.state.pacing.stage != phase::flying) return;
  give_up_on(smp, now);
  to.silent.note_timeout(smp);
  to.window.timed_out();
  gate_.doubt_quickness();
  if (!is_last_try || !to.silent.is_conclusive()) return;
  devices_.forget_way_of(smp);
  for (auto next = to.waiting.begin(); next != to.waiting.end();) {
    operation& waiting = *next++;
    if (!to.silent.covers(waiting, smp)) continue;
    waiting.queue_hook.unlink();
    doomed.push_back(waiting);
  }
}

void pacer::repeat(operation& smp) {
  leave_port(smp);
  leave_window(smp);
  smp.state.pacing.stage = phase::waiting;
  smp.state.device->repeats.push_back(smp);
  offer(*smp.state.device);
}

void pacer::release(operation& smp) noexcept {
  leave_port(smp);
  leave_window(smp);
  offer(*smp.state.device);
  devices_.dismiss(smp);
}

duration pacer::patience() const noexcept { return 4 * std::max(usual_round_trip_[0], usual_round_trip_[1]); }

// Only while something waits for the place of an SMP that may never be answered.
time_point pacer::next_deadline() const noexcept {
  const bool probes_wait = !lines_[raw(line::probe)].empty() && gate_.in_flight() != 0;
  const bool window_is_shut = window_.size() < port_limit_ && expected_count_ >= window_.size();
  if (!probes_wait && !window_is_shut) return never;
  const time_point quiet_since = std::max(last_reply_, expected_.front().state.since);
  if (gate_.has_met_the_dead()) return quiet_since + std::max(patience(), least_patience);
  // Probes find dead devices all the time. That one which has answered is silent too points to our own host.
  const duration wait = std::max(2 * patience(), least_blind_patience) * (expected_count_ == gate_.in_flight() ? 1 : 4);
  return quiet_since + wait;
}

void pacer::handle_time(time_point now) noexcept {
  while (next_deadline() <= now) give_up_on(expected_.front(), now);
}

}  // namespace madbind::txn
