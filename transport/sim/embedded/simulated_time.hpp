#pragma once

#include <functional>
#include <map>
#include <memory>

#include <madbind/transport.hpp>

namespace madbind::sim {

/// A clock that moves only when told to. It is for one thread, and must outlive its alarms.
class simulated_time final : public time_source {
public:
  [[nodiscard]] time_point now() const override { return now_; }
  [[nodiscard]] std::unique_ptr<alarm> make_alarm(std::function<void()> ring) override;
  bool skip_ahead() override { return advance(never); }

  /// Rings the next alarm if it is due by `limit`. Otherwise moves to `limit`, unless that is never, and returns false.
  bool advance(time_point limit);
  [[nodiscard]] time_point next_alarm() const noexcept { return alarms_.empty() ? never : alarms_.begin()->first; }

private:
  class entry;

  time_point now_{};
  std::multimap<time_point, entry*> alarms_;  ///< Equal times ring in the order in which they were set.
};

}  // namespace madbind::sim
