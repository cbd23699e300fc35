#include "tools/cli/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>

namespace madbind::tools {

void run_with_progress(bind_handle& bind, const std::function<bool()>& done,
                       const std::function<std::string()>& describe) {
  if (::isatty(STDERR_FILENO) == 0) return bind.run_until(done).value();
  constexpr std::string_view wipe = "\r\033[K";
  bool shown = false;
  for (;;) {
    const auto due = std::make_shared<bool>(false);
    bind.async_wait_until(bind.now() + std::chrono::milliseconds{shown ? 100 : 500},
                          [due](error_code) { *due = true; });
    bind.run_until([&] { return *due || done(); }).value();
    if (shown) fmt::print(stderr, "{}", wipe);
    if (done()) return;
    fmt::print(stderr, "madbind: {}", describe());
    shown = true;
  }
}

std::string traffic_of(const bind_handle& bind) {
  const counters seen = bind.counters();
  return fmt::format("{} packets received, {} retries", seen.packets_received, seen.retries);
}

}  // namespace madbind::tools
