#pragma once

#include <sys/un.h>

#include <memory>
#include <string>

#include <madbind/resolver.hpp>

namespace madbind::tools::acm {

/// Throws if the path does not fit.
sockaddr_un socket_address(const std::string& path);

/// Serves ibacm's clients on a Unix socket, which is there for as long as this is. No client can hold up another.
class server {
public:
  server(const boost::asio::any_io_executor& executor, const std::string& path);
  server(const server&) = delete;
  server& operator=(const server&) = delete;
  ~server();

  /// `names` must last while the executor runs.
  void start(resolver& names);

private:
  struct state;

  std::unique_ptr<state> state_;
};

}  // namespace madbind::tools::acm
