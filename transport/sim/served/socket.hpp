// The local socket by which a served fabric is found. Its name is in Linux's abstract namespace, so it leaves no
// file behind; both ends check that the other is the same user.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <madbind/error.hpp>

#include "transport/base/posix.hpp"

namespace madbind::sim {

result<base::unique_fd> listen_as_fabric(std::string_view name);
result<base::unique_fd> connect_to_fabric(std::string_view name);

/// The process at the other end, unless it belongs to another user.
std::optional<pid_t> peer_of_same_user(int socket) noexcept;

/// Neither blocks. `attached`, if not -1, is a descriptor that goes with the message.
bool send_message(int socket, std::span<const std::byte> message, int attached = -1) noexcept;
void ring_doorbell(int socket) noexcept;

/// Does not block. Returns the message's whole size, 0 if the peer has gone, or nothing if no message waits.
/// `lost_attached` is set if the kernel has dropped a descriptor, as it does when we have no number left for one.
std::optional<std::size_t> receive_message(int socket, std::span<std::byte> into, base::unique_fd* attached = nullptr,
                                           bool* lost_attached = nullptr);

/// Zeroed memory to share, which nobody can shrink under the other's feet.
result<base::unique_fd> make_shared_memory(std::size_t size);
/// For what is too long for a message.
result<base::unique_fd> share_bytes(std::string_view bytes);
result<std::string> read_shared(int memory, std::size_t most_bytes);

}  // namespace madbind::sim
