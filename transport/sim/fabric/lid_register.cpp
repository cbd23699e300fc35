#include "transport/sim/fabric/lid_register.hpp"

#include <algorithm>
#include <chrono>

namespace madbind::sim {
namespace {

constexpr duration time_to_move = std::chrono::seconds{30};
constexpr std::size_t most_clashes = raw(first_multicast_lid);

bool overlap(const port& one, const port& other) noexcept { return one.owns(other.lid()) || other.owns(one.lid()); }

}  // namespace

void lid_register::enter(const port& end) {
  holders_.resize(std::max<std::size_t>(holders_.size(), end.first_lid() + end.lid_count()));
  for (unsigned own = end.first_lid(); own < end.first_lid() + end.lid_count(); ++own) {
    auto& holders = holders_[own];
    const auto is_stale = [&end, own](const port* one) { return one == &end || !one->owns(static_cast<lid>(own)); };
    holders.erase(std::remove_if(holders.begin(), holders.end(), is_stale), holders.end());
    holders.push_back(&end);
  }
}

node_index lid_register::subnet_of(const port& end) {
  const node& start = end.node->is_switch() ? *end.node : *end.peer->node;
  subnets_.resize(nodes_.size(), no_node);
  std::vector<const node*> ahead;
  if (subnets_[start.index] == no_node) ahead.push_back(&start);
  while (!ahead.empty()) {
    const node& here = *ahead.back();
    ahead.pop_back();
    if (!here.is_switch() || here.silent || std::exchange(subnets_[here.index], start.index) != no_node) continue;
    for (const port& exit : here.ports) {
      if (exit.peer != nullptr && exit.is_up()) ahead.push_back(exit.peer->node);
    }
  }
  return subnets_[start.index];
}

bool lid_register::share_a_subnet(const port& one, const port& other) {
  if (!one.is_up() || !other.is_up() || other.node->silent) return false;
  return one.peer == &other || (subnet_of(one) != no_node && subnet_of(one) == subnet_of(other));
}

void lid_register::forgive(const port& moved, time_point now) {
  std::erase_if(clashes_, [&moved, now](clash& next) {
    if ((next.given != &moved && next.holder != &moved) || !next.stands || overlap(*next.given, *next.holder))
      return false;
    next.stands = false;
    return now - next.since < time_to_move && (next.holder == &moved || next.either_may_move);
  });
}

void lid_register::given(const port& end, bool is_new, time_point now) {
  if (holders_.empty()) {
    holders_.resize(1);
    for (const node& owner : nodes_) std::ranges::for_each(owner.ports, [this](const port& next) { enter(next); });
  }
  enter(end);
  if (is_new) forgive(end, now);
  for (unsigned own = end.first_lid(); own < end.first_lid() + end.lid_count(); ++own) {
    const auto holder = std::ranges::find_if(holders_[own], [this, &end](const port* other) {
      return !other->is_plane_of(end) && share_a_subnet(end, *other);
    });
    if (holder == holders_[own].end()) continue;
    const bool is_known = !is_new && std::ranges::any_of(clashes_, [&end](const clash& next) {
      return next.stands && (next.given == &end || next.holder == &end);
    });
    if (is_known) return;
    if (clashes_.size() == most_clashes) {
      ++unlisted_;
      return;
    }
    return clashes_.push_back({&end, *holder, !is_new, true, now,
                               fmt::format("{} is given LID {}, which {} has", end.name(), own, (*holder)->name())});
  }
}

void lid_register::report(violation_log& log) const {
  for (const clash& next : clashes_) log.note(violation_kind::duplicate_lid, "{}", next.text);
  log.add(violation_kind::duplicate_lid, unlisted_);
}

}  // namespace madbind::sim
