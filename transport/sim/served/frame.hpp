// The messages on a served fabric's socket. One of a single byte is a doorbell, one of two a farewell, and any other is
// a call or its reply.
#pragma once

#include <sys/socket.h>

#include <cstddef>
#include <cstdint>
#include <string>

#include "transport/base/posix.hpp"

namespace madbind::sim::protocol {

struct frame {
  enum class kind : std::uint8_t { none, doorbell, farewell, message, hang_up };

  frame::kind what = kind::none;
  /// The encoded call or reply. Otherwise the peer's refusal, or why the message cannot be read.
  result<std::string> body{};
  base::unique_fd attached{};
};

/// The client is about to close its socket on purpose, so if it is an SM, that has not died. Safe in a signal handler.
inline void say_farewell(int socket) noexcept { ::send(socket, "\0", 2, MSG_DONTWAIT | MSG_NOSIGNAL); }

/// Does not block. A long body goes as shared memory, and cannot have a descriptor with it.
bool send_frame(int socket, const result<std::string>& body, int attached = -1);
/// Does not block.
frame receive_frame(int socket, std::size_t longest_body);

}  // namespace madbind::sim::protocol
