#include "transport/sim/served/connection.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>

#include "transport/base/text.hpp"
#include "transport/sim/served/frame.hpp"
#include "transport/sim/served/socket.hpp"

namespace madbind::sim {
namespace {

constexpr std::chrono::seconds patience{10};  // Of real time.

}  // namespace

result<connection> connection::open(std::string_view fabric_name) {
  auto socket = connect_to_fabric(fabric_name);
  if (!socket) return socket.error();
  return connection{std::move(*socket), fabric_name};
}

error connection::give_up(std::string_view cause) {
  ::shutdown(socket_.get(), SHUT_RDWR);
  return {errc::fabric_unreachable, fmt::format("the fabric {} {}", base::quote(name_), cause)};
}

result<std::string> connection::exchange(const protocol::call& question, base::unique_fd* attached) {
  using protocol::frame;
  // If this fails, the fabric may still have left its reason for closing.
  protocol::send_frame(socket_.get(), protocol::encode(question));
  const auto deadline = std::chrono::steady_clock::now() + patience * base::time_scale::of_this_process().factor;
  for (;;) {
    frame answer = protocol::receive_frame(socket_.get(), SIZE_MAX);
    if (answer.what == frame::kind::hang_up) return give_up("has ended");
    if (answer.what == frame::kind::message) {
      if (attached != nullptr) *attached = std::move(answer.attached);
      return std::move(answer.body);
    }
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    if (left.count() <= 0 && answer.what == frame::kind::none)
      return give_up("does not answer; is its process stopped?");
    pollfd waiting{.fd = socket_.get(), .events = POLLIN, .revents = 0};
    ::poll(&waiting, 1, static_cast<int>(std::max<std::int64_t>(left.count(), 0)));
  }
}

}  // namespace madbind::sim
