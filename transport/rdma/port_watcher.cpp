#include "transport/rdma/port_watcher.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <atomic>
#include <mutex>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>

#include "transport/base/posix.hpp"
#include "transport/base/thread.hpp"

namespace madbind::rdma {
namespace {

constexpr int between_looks_ms = 500;

auto changeable(const port_info& port) noexcept {
  return std::tie(port.guid, port.state, port.lid, port.lmc, port.sm_lid, port.sm_service_level, port.gid, port.pkeys,
                  port.mtu, port.rate_gbps);
}

}  // namespace

/// What the thread shares with the watcher, which it may outlive.
struct port_watcher::post {
  enum class activity : std::uint8_t { waiting, looking, dismissed };

  void keep_watch(monitor& out, port_info port, const std::function<void()>& wake) {
    std::array<pollfd, 2> signals{{{stop.get(), POLLIN, 0}, {out.descriptor(), POLLIN, 0}}};
    for (bool gone = false; !gone;) {
      ::poll(signals.data(), signals.size(), between_looks_ms);
      if (!change(activity::waiting, activity::looking)) return;
      port_news seen = out.look(port);
      gone = seen.gone;
      if (gone || seen.reregister || (seen.now && changeable(*seen.now) != changeable(port))) {
        if (seen.now) port = *seen.now;
        publish(std::move(seen));
        wake();
      }
      if (!change(activity::looking, activity::waiting)) return;
    }
  }

  bool change(activity from, activity to) noexcept { return doing.compare_exchange_strong(from, to); }

  void publish(port_news seen) {
    const std::scoped_lock lock{mutex};
    seen.reregister = seen.reregister || news.reregister;
    news = std::move(seen);
    has_news = true;
  }

  base::unique_fd stop{::eventfd(0, EFD_CLOEXEC)};
  std::thread thread;
  std::atomic<activity> doing{activity::waiting};
  std::atomic<bool> has_news{false};
  std::mutex mutex;
  port_news news;
};

port_watcher::~port_watcher() {
  abandon_inherited();
  if (!post_) return;
  // A look may take long, and its wake may be what has brought us here.
  if (post_->doing.exchange(post::activity::dismissed) == post::activity::looking) {
    post_->thread.detach();
    return;
  }
  ::eventfd_write(post_->stop.get(), 1);
  post_->thread.join();
}

void port_watcher::abandon_inherited() {
  if (process_.inherited()) base::keep_for_ever(std::move(post_));
  process_ = {};
}

result<void> port_watcher::start(port_info& port) {
  std::unique_ptr<monitor> out = make_(port);
  auto made = std::make_shared<post>();
  if (!out || !made->stop) return base::errno_error("cannot watch the port");
  try {
    made->thread = base::start_thread(
        "madbind-port", [made, out = std::move(out), port, wake = wake_] { made->keep_watch(*out, port, wake); });
  } catch (const std::system_error& refusal) {
    return base::errno_error("cannot start a thread to watch the port", refusal.code().value());
  }
  post_ = std::move(made);
  return {};
}

bool port_watcher::has_news() const noexcept { return !post_ || post_->has_news || process_.inherited(); }

port_news port_watcher::take_news(const port_info& port) {
  abandon_inherited();
  if (!post_) {
    port_info known = port;
    return {.gone = !start(known)};
  }
  const std::scoped_lock lock{post_->mutex};
  post_->has_news = false;
  return std::exchange(post_->news, {});
}

}  // namespace madbind::rdma
