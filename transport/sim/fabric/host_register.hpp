// What the fabric knows of the hosts that live on it. They are in a layer above, and report here.
#pragma once

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <madbind/error.hpp>
#include <madbind/sim_report.hpp>

#include "transport/sim/fabric/hardware.hpp"

namespace madbind::sim {

struct host_standing {
  bool is_joining = false;    ///< Its port is Active, and it is not yet in all the groups that it can be in.
  std::vector<lid> groups{};  ///< Those that it is in.
  std::string trouble{};      ///< Why its last join has failed, if that group is still wanted.

  [[nodiscard]] bool has_joined() const noexcept { return !is_joining && !groups.empty(); }
};

class host_register {
public:
  /// Each takes about 2 KB until it is answered.
  static constexpr std::uint64_t most_pending_paths = 500'000;

  /// What the hosts have yet to learn.
  struct news {
    bool has_new_cables = false;
    std::vector<std::uint32_t> jobs{};  ///< For each, the number of paths that a host asks for.
  };

  /// Null if no host lives at that port.
  [[nodiscard]] const host_standing* at(const port& end) const noexcept;
  [[nodiscard]] std::size_t size() const noexcept { return standings_.size(); }
  /// Whether the subnet is not up for want of it. A partition need not have IPoIB, but a fabric on which none has is
  /// not what was meant.
  [[nodiscard]] bool is_awaited(const host_standing& host) const noexcept { return host.is_joining || joined_ == 0; }
  [[nodiscard]] bool has_failed(const host_standing& host) const noexcept {
    return is_awaited(host) && !host.trouble.empty();
  }
  [[nodiscard]] host_report report() const;
  /// Empty unless they have yet to act on a change or a job, or still wait for paths.
  [[nodiscard]] std::string unfinished_work() const;

  // From the fabric.
  void note_changed_port(time_point now) noexcept;
  void note_new_cables(time_point now) noexcept;
  /// Throws `failure` if there are no hosts, or that is too much for them.
  void start_job(std::uint32_t peers, time_point now);

  // From the hosts.
  void set(const port& end, host_standing standing, time_point now);
  void count_query(const port& end, bool is_for_path, const result<void>& outcome);
  news take_news() noexcept { return std::exchange(news_, {}); }
  /// They have nothing to do until then.
  void rest_until(time_point next) noexcept;
  void wake(time_point now) noexcept { next_turn_ = std::min(next_turn_, now); }
  [[nodiscard]] time_point next_turn() const noexcept { return next_turn_; }

  bool are_wanted = false;
  std::uint64_t pending_paths = 0;

private:
  void tell(time_point now) noexcept;

  boost::unordered_flat_map<const port*, host_standing> standings_;
  news news_;
  bool has_unread_news_ = false;
  time_point next_turn_ = never;
  std::uint64_t joining_ = 0;
  std::uint64_t joined_ = 0;
  host_report counts_;  ///< Only those of queries.
  time_point recovery_began_{};
  std::optional<time_point> recovery_ended_;
  std::optional<duration> last_recovery_;
};

}  // namespace madbind::sim
