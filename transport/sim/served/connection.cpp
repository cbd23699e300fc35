#include "transport/sim/served/connection.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <chrono>

#include "transport/base/text.hpp"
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

result<protocol::reply> connection::ask(const protocol::request& question, base::unique_fd* attached, int given) {
  // If this fails, the fabric may still have left its reason for closing.
  send_message(socket_.get(), std::as_bytes(std::span{&question, 1}), given);
  const auto deadline = std::chrono::steady_clock::now() + patience * base::time_scale::of_this_process().factor;
  for (protocol::reply answer;;) {
    bool lost_attached = false;
    const auto size =
        receive_message(socket_.get(), std::as_writable_bytes(std::span{&answer, 1}), attached, &lost_attached);
    if (!size) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
      if (left.count() <= 0) return give_up("does not answer; is its process stopped?");
      pollfd waiting{.fd = socket_.get(), .events = POLLIN, .revents = 0};
      ::poll(&waiting, 1, static_cast<int>(left.count()));
    } else if (*size == 0) {
      return give_up("has ended");
    } else if (*size > 1) {
      if (answer.error != 0) return error{static_cast<errc>(answer.error), std::string{answer.explanation.view()}};
      if (*size != sizeof(answer) || answer.version != protocol::version)
        return give_up("is of another madbind version");
      if (lost_attached) return base::errno_error("cannot take the fabric's shared memory", EMFILE);
      return answer;
    }
  }
}

}  // namespace madbind::sim
