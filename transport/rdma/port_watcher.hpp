#pragma once

#include <functional>
#include <memory>
#include <utility>

#include <madbind/error.hpp>
#include <madbind/port.hpp>

#include "transport/base/process.hpp"
#include "transport/rdma/port_monitors.hpp"

namespace madbind::rdma {

/// Looks at a port twice a second from a thread of its own, so that a slow driver holds up no traffic.
class port_watcher {
public:
  /// It may add to what is known of the port. It is called again in a forked child, which has lost the thread.
  using monitor_maker = std::function<std::unique_ptr<monitor>(port_info&)>;

  port_watcher(monitor_maker make, std::function<void()> wake) : make_{std::move(make)}, wake_{std::move(wake)} {}
  port_watcher(const port_watcher&) = delete;
  port_watcher& operator=(const port_watcher&) = delete;
  ~port_watcher();

  /// From now on `wake` is called when there is news.
  result<void> start(port_info& port);

  [[nodiscard]] bool has_news() const noexcept;
  /// What has happened to `port` since this was last called.
  port_news take_news(const port_info& port);

private:
  struct post;

  void abandon_inherited();

  monitor_maker make_;
  std::function<void()> wake_;
  std::shared_ptr<post> post_;
  base::process_mark process_;
};

}  // namespace madbind::rdma
