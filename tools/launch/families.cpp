#include "tools/launch/families.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "transport/base/text.hpp"

namespace madbind::tools {
namespace {

using namespace std::chrono_literals;

struct member {
  pid_t process;
  char state;
};

std::vector<member> find_families(const family_search& search) {
  std::multimap<pid_t, member> children_of;
  std::vector<member> found;
  std::error_code ignored;
  for (std::filesystem::directory_iterator entry{"/proc", ignored}; entry != end(entry); entry.increment(ignored)) {
    const auto number = base::parse_digits<unsigned>(entry->path().filename().native());
    if (!number) continue;
    std::string status;
    std::getline(std::ifstream{entry->path() / "stat"}, status, '\0');
    // "pid (name) state parent ...", where the name may hold anything.
    std::istringstream fields{status.substr(status.rfind(')') + 1)};
    member next{static_cast<pid_t>(*number), 0};
    pid_t parent = 0;
    if (!(fields >> next.state >> parent)) continue;
    if (search.is_head(next.process, parent)) {
      found.push_back(next);
    } else {
      children_of.emplace(parent, next);
    }
  }
  for (std::size_t next = 0; next < found.size(); ++next) {
    while (auto child = children_of.extract(found[next].process)) found.push_back(child.mapped());
  }
  return found;
}

}  // namespace

// prlimit is refused for another user's process, but this file is not.
std::optional<rlim_t> mark_of(pid_t process) {
  constexpr std::string_view heading = "Max file locks";
  std::ifstream limits{fmt::format("/proc/{}/limits", process)};
  for (std::string line; std::getline(limits, line);) {
    if (!line.starts_with(heading)) continue;
    const std::string_view values = base::trim(std::string_view{line}.substr(heading.size()));
    return base::parse_digits<rlim_t>(values.substr(0, values.find(' '))).value_or(RLIM_INFINITY);
  }
  return std::nullopt;
}

void end_families(const family_search& search) {
  constexpr auto grace = 3s;
  const auto is_at_work = [](const member& next) { return next.state == 'R' || next.state == 'D'; };
  const auto has_ended = [](const member& next) { return next.state == 'Z'; };
  const auto now = std::chrono::steady_clock::now;
  std::vector<member> left = find_families(search);
  for (const auto end = now() + search.time_to_finish; now() < end && std::ranges::any_of(left, is_at_work);) {
    search.pause(10ms);
    left = find_families(search);
  }
  const auto patience_ends = now() + grace;
  // After twice as long, what is left is not ours to signal.
  for (std::set<pid_t> asked; !left.empty() && now() < patience_ends + grace; left = find_families(search)) {
    for (const member& next : left) {
      if (now() > patience_ends) ::kill(next.process, SIGKILL);
      if (asked.insert(next.process).second && ::kill(next.process, SIGTERM) == 0) ::kill(next.process, SIGCONT);
    }
    if (std::ranges::all_of(left, has_ended)) return;
    search.pause(20ms);
  }
}

}  // namespace madbind::tools
