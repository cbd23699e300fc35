#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <memory>

#include <madbind/error.hpp>

namespace madbind::tools {

/// The context of a subcommand that runs until it is stopped. From its start, SIGINT, SIGTERM and SIGHUP end run()
/// rather than the process.
class event_loop {
public:
  event_loop();
  event_loop(const event_loop&) = delete;
  event_loop& operator=(const event_loop&) = delete;
  ~event_loop();

  [[nodiscard]] boost::asio::any_io_executor executor() const;

  /// Returns after a signal or stop(), and can then be called again. Throws what fail() was given.
  void run();
  void stop();
  void fail(const error& cause);

private:
  struct state;

  std::unique_ptr<state> state_;
};

/// Whether we were started as by nohup. Watching for SIGHUP would undo that.
bool ignores_hangup() noexcept;

}  // namespace madbind::tools
