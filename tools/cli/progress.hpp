#pragma once

#include <functional>
#include <optional>
#include <string>

#include <madbind/bind_handle.hpp>

namespace madbind::tools {

/// Runs the bind's handlers until `done` holds. If that takes a while and stderr is a terminal, a line there shows
/// what `describe` says, and is wiped at the end.
void run_with_progress(bind_handle& bind, const std::function<bool()>& done,
                       const std::function<std::string()>& describe);

/// "1200 packets received, 3 retries".
std::string traffic_of(const bind_handle& bind);

/// blocking(), with the port's traffic as its progress.
template <class Value, class Start>
result<Value> with_progress(bind_handle& bind, Start start) {
  std::optional<result<Value>> outcome;
  start([&outcome](result<Value> ended) { outcome.emplace(std::move(ended)); });
  run_with_progress(bind, [&outcome] { return outcome.has_value(); }, [&bind] { return traffic_of(bind); });
  return std::move(*outcome);
}

}  // namespace madbind::tools
