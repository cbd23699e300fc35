#include "tools/cli/event_loop.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <csignal>
#include <optional>

namespace madbind::tools {

bool ignores_hangup() noexcept {
  struct sigaction action{};
  return ::sigaction(SIGHUP, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

struct event_loop::state {
  void await_signal() {
    signals.async_wait([this](error_code code, int /*number*/) {
      if (code) return;
      context.stop();
      await_signal();
    });
  }

  boost::asio::io_context context{1};
  boost::asio::signal_set signals{context, SIGINT, SIGTERM};
  std::optional<error> cause;
};

event_loop::event_loop() : state_{std::make_unique<state>()} {
  (void)std::signal(SIGPIPE, SIG_IGN);  // A closed pipe must fail a write, so that there is time to clean up.
  if (!ignores_hangup()) state_->signals.add(SIGHUP);
  state_->await_signal();
}

event_loop::~event_loop() = default;

boost::asio::any_io_executor event_loop::executor() const { return state_->context.get_executor(); }

void event_loop::run() {
  state_->context.restart();
  state_->context.run();
  if (state_->cause) throw failure{*state_->cause};
}

void event_loop::stop() { state_->context.stop(); }

void event_loop::fail(const error& cause) {
  if (!state_->cause) state_->cause = cause;
  stop();
}

}  // namespace madbind::tools
