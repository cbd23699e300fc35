#include "tools/commands/counters/link_health.hpp"

#include <fmt/ranges.h>

#include <set>
#include <utility>

#include <madbind/inspect/traffic.hpp>

#include "tools/commands/counters/readings.hpp"

namespace madbind::tools {

std::optional<link_rate> link_health::due_rate(inspect::port_ref end) const {
  const auto found = slow_.find(std::min(end, fabric_.at(end).peer));
  return found == slow_.end() ? std::nullopt : std::optional{found->second.due_rate};
}

bool link_health::has_errors(inspect::port_ref end) const {
  return errors_.contains(end) || errors_.contains(fabric_.at(end).peer);
}

std::vector<std::string> link_health::errors_at(inspect::port_ref end) const {
  const auto found = errors_.find(end);
  return found == errors_.end() ? std::vector<std::string>{} : found->second;
}

std::string link_health::marks_of(inspect::port_ref end) const {
  if (!due_rate(end)) return has_errors(end) ? "errors" : "";
  return has_errors(end) ? "slow, errors" : "slow";
}

std::vector<std::string> link_health::remarks(std::size_t most) const {
  const inspect::name_index names{fabric_};
  const auto name = [&names](inspect::port_ref end) {
    return fmt::format("{}[{}]", names.name_of(end.node), end.number);
  };
  std::vector<std::string> lines;
  for (const auto& [first, link] : slow_) {
    if (lines.size() == most) break;
    lines.push_back(fmt::format("slow: {} - {} runs at {}, not {}", name(link.one), name(link.other),
                                to_string(link.rate), to_string(link.due_rate)));
  }
  if (slow_.size() > most) lines.push_back(fmt::format("slow: {} more", slow_.size() - most));
  for (std::size_t count = 0; const auto& [end, errors] : errors_) {
    if (count++ == most) break;
    lines.push_back(
        fmt::format("errors: {}, cabled to {}, has {}", name(end), name(fabric_.at(end).peer), fmt::join(errors, " ")));
  }
  if (errors_.size() > most) lines.push_back(fmt::format("errors: {} more ports", errors_.size() - most));
  return lines;
}

bool link_health::say_unread() const {
  if (!unread_.empty()) say("not checked: " + unread_);
  return unread_.empty();
}

examined_fabric::examined_fabric(const walk_arguments& given, bool with_errors) : given_{given} {
  const inspect::depth how_deep = with_errors ? inspect::depth::everything : inspect::depth::routes;
  if (with_errors && given.saved.empty()) ports_.emplace(given.port);
  fabric = ports_ ? walk_fabric(*ports_, given, how_deep, all_but_unicast())
                  : walk_or_load(given, how_deep, all_but_unicast());
}

link_health examined_fabric::health_of(std::span<const inspect::port_ref> exits) {
  std::set<inspect::port_ref> ends;
  for (const inspect::port_ref exit : exits) {
    if (fabric.at(exit).linked()) ends.insert({exit, fabric.at(exit).peer});
  }
  link_health health{fabric};
  for (const inspect::slow_link& link : slow_links_of(fabric)) {
    if (ends.contains(link.one)) health.slow_.emplace(link.one, link);
  }
  if (!ports_ || ends.empty()) return health;
  if (ports_->port().state != port_state::active) {
    health.unread_ = "errors, since the local port is not active";
    return health;
  }
  std::vector<inspect::gap> gaps = std::exchange(fabric.gaps, {});
  for (reading& port : counter_reader{*ports_, given_, fabric}.read_errors(ends)) {
    // Waiting is congestion, which every busy link has.
    port.increases.at(xmit_wait_kind) = 0;
    port.saturated.reset(xmit_wait_kind);
    if (std::vector<std::string> errors = errors_of(port); !errors.empty())
      health.errors_[port.port] = std::move(errors);
  }
  gaps.swap(fabric.gaps);
  if (!gaps.empty()) {
    health.unread_ = fmt::format("errors at {}{}", explain(fabric, gaps.front()),
                                 gaps.size() == 1 ? "" : fmt::format("; nor at {} more", gaps.size() - 1));
  }
  return health;
}

}  // namespace madbind::tools
