#include "transport/sim/fabric/host_register.hpp"

#include <fmt/core.h>

#include <chrono>
#include <numeric>

#include "transport/sim/fabric/inventory.hpp"

namespace madbind::sim {
namespace {

// A sweep reaches the hosts one by one, and the first may have joined before the next is told to.
constexpr duration longest_lull_in_recovery = std::chrono::milliseconds{200};

}  // namespace

const host_standing* host_register::at(const port& end) const noexcept {
  const auto found = standings_.find(&end);
  return found == standings_.end() ? nullptr : &found->second;
}

host_report host_register::report() const {
  host_report made = counts_;
  made.living = standings_.size();
  made.joined = joined_;
  made.pending_paths = pending_paths;
  made.last_recovery = last_recovery_;
  for (const auto& [end, standing] : standings_) {
    for (const lid group : standing.groups) made.memberships.push_back({end->guid, group});
    if (has_failed(standing)) made.failed_joins.push_back({end->guid, standing.trouble});
  }
  std::ranges::sort(made.memberships);
  std::ranges::sort(made.failed_joins, {}, &host_report::failed_join::port);
  return made;
}

std::string host_register::unfinished_work() const {
  if (pending_paths != 0) return fmt::format("the hosts wait for {} paths", pending_paths);
  return has_unread_news_ ? "the hosts have yet to act on the last change" : "";
}

void host_register::tell(time_point now) noexcept {
  if (!are_wanted) return;
  has_unread_news_ = true;
  wake(now);
}

void host_register::note_changed_port(time_point now) noexcept { tell(now); }

void host_register::note_new_cables(time_point now) noexcept {
  news_.has_new_cables = true;
  tell(now);
}

void host_register::start_job(std::uint32_t peers, time_point now) {
  if (!are_wanted) refuse(errc::invalid_argument, "the fabric's hosts do not live; start it with --hosts ipoib");
  if (peers == 0) refuse(errc::invalid_argument, "a job needs at least 1 peer for each host");
  const auto paths_for = [this](std::uint64_t sum, std::uint32_t each) {
    return sum + (size() * std::min<std::uint64_t>(each, size()));
  };
  const std::uint64_t all =
      paths_for(std::accumulate(news_.jobs.begin(), news_.jobs.end(), pending_paths, paths_for), peers);
  if (all > most_pending_paths) {
    refuse(errc::queue_full, "the hosts would then wait for {} paths, and they can wait for {}; ask for fewer peers",
           all, most_pending_paths);
  }
  news_.jobs.push_back(peers);
  tell(now);
}

void host_register::set(const port& end, host_standing standing, time_point now) {
  host_standing& known = standings_[&end];
  if (standing.is_joining && joining_ == 0 && (!recovery_ended_ || now - *recovery_ended_ > longest_lull_in_recovery))
    recovery_began_ = now;
  joining_ = joining_ + std::uint64_t{standing.is_joining} - std::uint64_t{known.is_joining};
  joined_ = joined_ + std::uint64_t{standing.has_joined()} - std::uint64_t{known.has_joined()};
  if (known.is_joining && joining_ == 0 && joined_ != 0) {
    recovery_ended_ = now;
    last_recovery_ = now - recovery_began_;
  }
  known = std::move(standing);
}

void host_register::count_query(const port& end, bool is_for_path, const result<void>& outcome) {
  ++counts_.queries;
  if (is_for_path) {
    --pending_paths;
    ++counts_.paths;
  }
  if (outcome) return;
  ++counts_.failed_queries;
  if (is_for_path) ++counts_.failed_paths;
  counts_.last_failure = fmt::format("{}: {}", end.name(), outcome.error().message());
}

void host_register::rest_until(time_point next) noexcept {
  if (news_.has_new_cables || !news_.jobs.empty()) return;  // A hook has caused them during the hosts' turn.
  has_unread_news_ = false;
  next_turn_ = next;
}

}  // namespace madbind::sim
