#include "tools/commands/acm/server.hpp"

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <deque>
#include <map>

#include "tools/cli/command.hpp"
#include "tools/cli/output.hpp"
#include "tools/commands/acm/protocol.hpp"
#include "transport/base/log_throttle.hpp"
#include "transport/base/posix.hpp"

namespace madbind::tools::acm {

/// The open connections, in all and by process.
struct census {
  std::size_t in_all = 0;
  std::map<pid_t, std::size_t> by_process;
};

namespace {

namespace asio = boost::asio;
using local = asio::local::stream_protocol;

// Past this a client's own requests wait in its socket.
constexpr std::size_t most_unanswered = 64;
constexpr std::size_t most_connections = 16384;

/// Zero if it is in a PID namespace that ours cannot see into.
pid_t process_at(local::socket& socket) noexcept {
  ucred peer{};
  socklen_t size = sizeof(peer);
  ::getsockopt(socket.native_handle(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.pid;
}

/// Replies go in the order of the requests, each in one write, since clients tell them apart by nothing else. A
/// client is never closed for being idle: librdmacm would not come back.
class client : public std::enable_shared_from_this<client> {
public:
  client(local::socket socket, pid_t process, resolver& names, std::shared_ptr<census> others)
      : socket_{std::move(socket)}, process_{process}, names_{names}, census_{std::move(others)} {
    ++census_->by_process[process_];
    ++census_->in_all;
  }
  client(const client&) = delete;
  client& operator=(const client&) = delete;
  ~client() {
    const auto own = census_->by_process.find(process_);
    if (--own->second == 0) census_->by_process.erase(own);
    --census_->in_all;
  }

  void advance() {
    take_requests();
    if (!writing_ && !replies_.empty() && !replies_.front().empty()) write();
    if (!reading_ && !finished_ && replies_.size() < most_unanswered) read();
  }

private:
  void read() {
    reading_ = true;
    socket_.async_read_some(asio::buffer(chunk_), [self = shared_from_this()](error_code code, std::size_t size) {
      self->reading_ = false;
      self->finished_ = self->finished_ || code.failed();
      self->input_.append(self->chunk_.data(), size);
      self->advance();
    });
  }

  void write() {
    writing_ = true;
    asio::async_write(socket_, asio::buffer(replies_.front()),
                      [self = shared_from_this()](error_code code, std::size_t /*size*/) {
                        if (code) return self->hang_up();
                        self->writing_ = false;
                        self->replies_.pop_front();
                        self->advance();
                      });
  }

  void hang_up() {
    finished_ = true;
    input_.clear();
    error_code ignored;
    std::ignore = socket_.close(ignored);
  }

  void take_requests() {
    while (input_.size() >= sizeof(header) && replies_.size() < most_unanswered) {
      const header start = header_of(input_);
      const std::optional<std::size_t> size = size_of(start);
      if (!size) {  // There is no telling where the next one starts.
        replies_.push_back(refusal(start, status::invalid));
        finished_ = true;
        return input_.clear();
      }
      if (input_.size() < *size) return;
      auto asked = serve(std::string_view{input_}.substr(0, *size), [this] { return names_.endpoints(); });
      input_.erase(0, *size);
      std::string& place = replies_.emplace_back();
      if (auto* known = std::get_if<std::string>(&asked)) place = std::move(*known);
      if (auto* wanted = std::get_if<resolution::lookup>(&asked)) {
        wanted->asker = static_cast<std::uint64_t>(process_) + 1;
        names_.async_resolve(*wanted, [self = shared_from_this(), &place, start,
                                       wanted = *wanted](const result<resolution::resolved>& outcome) {
          place = reply_to(start, wanted, outcome);
          self->advance();
        });
      }
    }
  }

  local::socket socket_;
  pid_t process_;
  resolver& names_;
  std::shared_ptr<census> census_;
  std::array<char, 1024> chunk_{};
  std::string input_;
  std::deque<std::string> replies_;  ///< Empty for one that is still being looked up.
  bool reading_ = false;
  bool writing_ = false;
  bool finished_ = false;
};

/// One that a killed daemon has left behind.
void remove_if_stale(const local::endpoint& address, const asio::any_io_executor& executor) {
  struct stat status{};
  if (::lstat(address.path().c_str(), &status) != 0) return;
  if (!S_ISSOCK(status.st_mode)) throw std::runtime_error{base::quote(address.path()) + " exists, and is not a socket"};
  local::socket probe{executor, local{}};
  probe.non_blocking(true);
  if (::connect(probe.native_handle(), address.data(), static_cast<socklen_t>(address.size())) == 0 ||
      errno != ECONNREFUSED) {
    throw std::runtime_error{"another daemon is listening on " + base::quote(address.path())};
  }
  ::unlink(address.path().c_str());
}

}  // namespace

sockaddr_un socket_address(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (path.size() >= sizeof(address.sun_path)) throw usage_error{"a socket's path has at most 107 bytes"};
  path.copy(std::data(address.sun_path), path.size());
  return address;
}

struct server::state {
  void accept(resolver& names) {
    acceptor.async_accept([this, &names](error_code code, local::socket socket) {
      if (code == asio::error::operation_aborted) return;
      if (!code) {
        admit(std::move(socket), names);
        return accept(names);
      }
      pause.expires_after(std::chrono::milliseconds{100});  // Out of descriptors.
      pause.async_wait([this, &names](error_code cancelled) {
        if (!cancelled) accept(names);
      });
    });
  }

  /// A process may have as many connections as are left for the others. Past that, the new one is closed.
  void admit(local::socket socket, resolver& names) {
    const pid_t process = process_at(socket);
    const auto own = connections->by_process.find(process);
    if ((own == connections->by_process.end() ? 0 : own->second) + connections->in_all < room) {
      std::make_shared<client>(std::move(socket), process, names, connections)->advance();
    } else if (throttle.admits(std::chrono::steady_clock::now())) {
      say(fmt::format("turned process {} away, as it has its share of the {} connections{}", process, room,
                      throttle.note()));
    }
  }

  asio::any_io_executor executor;
  std::string path;
  std::size_t room = most_connections;
  std::shared_ptr<census> connections = std::make_shared<census>();
  base::log_throttle throttle{};
  local::acceptor acceptor{executor, local{}};
  asio::steady_timer pause{executor};
};

server::server(const asio::any_io_executor& executor, const std::string& path) : state_{new state{executor, path}} {
  (void)socket_address(path);
  remove_if_stale(path, executor);
  error_code code;
  if (state_->acceptor.bind(path, code) || state_->acceptor.listen(SOMAXCONN, code)) {
    throw std::runtime_error{"cannot listen on " + base::quote(path) + ": " + code.message() +
                             "; choose a path with --socket"};
  }
  rlimit descriptors{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &descriptors);
  state_->room = std::min<std::size_t>(most_connections, descriptors.rlim_cur);
}

server::~server() { ::unlink(state_->path.c_str()); }

void server::start(resolver& names) { state_->accept(names); }

}  // namespace madbind::tools::acm
