#include "transport/sim/embedded/simulated_time.hpp"

#include <algorithm>
#include <utility>

namespace madbind::sim {

class simulated_time::entry final : public alarm {
public:
  entry(simulated_time& clock, std::function<void()> ring)
      : clock_{clock}, ring_{std::move(ring)}, place_{clock.alarms_.end()} {}
  entry(const entry&) = delete;
  entry& operator=(const entry&) = delete;
  ~entry() override { clear(); }

  void set(time_point when) override {
    clear();
    if (when != never) place_ = clock_.alarms_.emplace(when, this);
  }

  void ring() {
    clear();
    const std::function<void()> ring = ring_;  // It may destroy this alarm.
    ring();
  }

private:
  void clear() noexcept {
    if (place_ != clock_.alarms_.end()) clock_.alarms_.erase(std::exchange(place_, clock_.alarms_.end()));
  }

  simulated_time& clock_;
  std::function<void()> ring_;
  std::multimap<time_point, entry*>::iterator place_;
};

std::unique_ptr<time_source::alarm> simulated_time::make_alarm(std::function<void()> ring) {
  return std::make_unique<entry>(*this, std::move(ring));
}

bool simulated_time::advance(time_point limit) {
  if (alarms_.empty() || alarms_.begin()->first > limit) {
    if (limit != never) now_ = std::max(now_, limit);
    return false;
  }
  now_ = std::max(now_, alarms_.begin()->first);
  alarms_.begin()->second->ring();
  return true;
}

}  // namespace madbind::sim
