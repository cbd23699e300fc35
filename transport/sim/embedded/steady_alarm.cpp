#include "transport/sim/embedded/steady_alarm.hpp"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "transport/base/process.hpp"
#include "transport/base/thread.hpp"

namespace madbind::sim {
namespace {

/// What the thread shares with the alarm, which its own ring may destroy.
struct alarm_state {
  void run() {
    for (std::unique_lock lock{mutex}; !stopping;) {
      if (due == never) {
        changed.wait(lock);
      } else if (std::chrono::steady_clock::now() < due) {
        changed.wait_until(lock, time_point{due});
      } else {
        due = never;
        lock.unlock();
        ring();
        lock.lock();
      }
    }
  }

  std::function<void()> ring;
  std::mutex mutex;
  std::condition_variable changed;
  time_point due = never;
  bool stopping = false;
};

class steady_alarm final : public time_source::alarm {
public:
  explicit steady_alarm(std::function<void()> ring) { works_->ring = std::move(ring); }
  steady_alarm(const steady_alarm&) = delete;
  steady_alarm& operator=(const steady_alarm&) = delete;

  ~steady_alarm() override {
    if (!thread_.joinable()) return;
    if (process_.inherited()) {
      base::keep_for_ever(std::make_shared<std::thread>(std::move(thread_)));
      return;
    }
    {
      const std::scoped_lock lock{works_->mutex};
      works_->stopping = true;
    }
    works_->changed.notify_one();
    thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();
  }

  void set(time_point when) override {
    const std::scoped_lock lock{works_->mutex};
    if (when >= std::exchange(works_->due, when)) return;
    if (!thread_.joinable()) {
      process_ = {};
      try {
        thread_ = base::start_thread("madbind-delay", [works = works_] { works->run(); });
      } catch (const std::system_error&) {
        works_->due = never;  // What is due then waits for the fabric's next use, and the next call tries again.
      }
    }
    works_->changed.notify_one();
  }

private:
  std::shared_ptr<alarm_state> works_ = std::make_shared<alarm_state>();
  std::thread thread_;
  base::process_mark process_;
};

}  // namespace

std::unique_ptr<time_source::alarm> make_steady_alarm(std::function<void()> ring) {
  return std::make_unique<steady_alarm>(std::move(ring));
}

}  // namespace madbind::sim
