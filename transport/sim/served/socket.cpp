#include "transport/sim/served/socket.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "transport/base/text.hpp"

namespace madbind::sim {
namespace {

using base::errno_error;
using base::unique_fd;

constexpr std::size_t longest_name = 80;

struct endpoint {
  unique_fd socket;
  sockaddr_un address{};
  socklen_t length = 0;

  [[nodiscard]] const sockaddr* name() const noexcept { return reinterpret_cast<const sockaddr*>(&address); }
};

result<endpoint> make_endpoint(std::string_view name, int flags) {
  if (name.empty() || name.size() > longest_name) {
    return error{errc::invalid_argument, fmt::format("a fabric's name has 1 to {} bytes", longest_name)};
  }
  endpoint made{unique_fd{::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0)}};
  if (!made.socket) return errno_error("cannot make a socket for the simulated fabric");
  const std::string path = fmt::format("madbind/{}/{}", ::geteuid(), name);
  made.address.sun_family = AF_UNIX;
  std::ranges::copy(path, &made.address.sun_path[1]);
  made.length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + path.size());
  return made;
}

struct descriptor_space {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

}  // namespace

result<unique_fd> listen_as_fabric(std::string_view name) {
  auto made = make_endpoint(name, SOCK_NONBLOCK);
  if (!made) return made.error();
  if (::bind(made->socket.get(), made->name(), made->length) != 0 || ::listen(made->socket.get(), SOMAXCONN) != 0) {
    if (errno != EADDRINUSE) return errno_error("cannot listen for the fabric's clients");
    return error{errc::in_use, fmt::format("a fabric named {} is already running", base::quote(name))};
  }
  return std::move(made->socket);
}

result<unique_fd> connect_to_fabric(std::string_view name) {
  auto made = make_endpoint(name, 0);
  if (!made) return made.error();
  const int socket = made->socket.get();
  const timeval patience{.tv_sec = 10, .tv_usec = 0};  // For a full queue of connections.
  ::setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
  while (::connect(socket, made->name(), made->length) != 0) {
    if (errno == EINTR) continue;
    return error{
        errc::fabric_unreachable,
        fmt::format("no fabric named {} is running for this user ({}); start one with madbind sim or madbind run",
                    base::quote(name), base::errno_code().message())};
  }
  if (!peer_of_same_user(socket)) {
    return error{errc::fabric_unreachable, fmt::format("the fabric {} belongs to another user", base::quote(name))};
  }
  return std::move(made->socket);
}

std::optional<pid_t> peer_of_same_user(int socket) noexcept {
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != ::geteuid()) return std::nullopt;
  return peer.pid;
}

bool send_message(int socket, std::span<const std::byte> message, int attached) noexcept {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): iovec serves for reading too.
  iovec part{const_cast<std::byte*>(message.data()), message.size()};
  msghdr header{};
  header.msg_iov = &part;
  header.msg_iovlen = 1;
  descriptor_space space;
  if (attached >= 0) {
    header.msg_control = space.bytes.data();
    header.msg_controllen = space.bytes.size();
    cmsghdr* control = CMSG_FIRSTHDR(&header);
    *control = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(control), &attached, sizeof(int));
  }
  return ::sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

// If the socket is full, the peer has doorbells enough; if it is closed, the next read says so.
void ring_doorbell(int socket) noexcept { ::send(socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL); }

std::optional<std::size_t> receive_message(int socket, std::span<std::byte> into, unique_fd* attached,
                                           bool* lost_attached) {
  iovec part{into.data(), into.size()};
  msghdr header{};
  header.msg_iov = &part;
  header.msg_iovlen = 1;
  descriptor_space space;
  if (attached != nullptr) {
    header.msg_control = space.bytes.data();
    header.msg_controllen = space.bytes.size();
  }
  const auto receive = [&] { return ::recvmsg(socket, &header, MSG_DONTWAIT | MSG_TRUNC | MSG_CMSG_CLOEXEC); };
  ssize_t size = receive();
  // A peer that closes with our message unread causes this error first, and its last words come after.
  if (size < 0 && errno == ECONNRESET) size = receive();
  if (size < 0) return errno == EAGAIN || errno == EINTR ? std::nullopt : std::optional<std::size_t>{0};
  if (attached != nullptr && lost_attached != nullptr) *lost_attached = (header.msg_flags & MSG_CTRUNC) != 0;
  const cmsghdr* control = attached == nullptr ? nullptr : CMSG_FIRSTHDR(&header);
  if (control != nullptr && control->cmsg_type == SCM_RIGHTS) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(control), sizeof(int));
    *attached = unique_fd{descriptor};
  }
  return static_cast<std::size_t>(size);
}

result<unique_fd> make_shared_memory(std::size_t size) {
  unique_fd memory{::memfd_create("madbind", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  if (!memory || ::ftruncate(memory.get(), static_cast<off_t>(size)) != 0 ||
      ::fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return errno_error("cannot make shared memory");
  }
  return memory;
}

result<unique_fd> share_bytes(std::string_view bytes) {
  result<unique_fd> memory = make_shared_memory(bytes.size());
  if (memory && std::cmp_not_equal(::write(memory->get(), bytes.data(), bytes.size()), bytes.size()))
    return errno_error("cannot fill shared memory");
  return memory;
}

result<std::string> read_shared(int memory, std::size_t most_bytes) {
  // Only memory has seals, and reading that cannot block.
  if (::fcntl(memory, F_GET_SEALS) < 0)
    return error{errc::invalid_argument, "the memory that goes with the message is missing"};
  const auto size = static_cast<std::size_t>(::lseek(memory, 0, SEEK_END));
  if (size > most_bytes) return error{errc::message_too_large, "that is too much to send to a fabric at once"};
  std::string bytes(size, '\0');
  if (std::cmp_not_equal(::pread(memory, bytes.data(), size, 0), size)) return errno_error("cannot read shared memory");
  return bytes;
}

}  // namespace madbind::sim
