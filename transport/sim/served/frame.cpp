#include "transport/sim/served/frame.hpp"

#include <array>
#include <cstring>
#include <span>
#include <utility>

#include "transport/sim/served/protocol.hpp"
#include "transport/sim/served/socket.hpp"

namespace madbind::sim::protocol {
namespace {

/// The same in every version, as is the text after an error, so that any two can report that they differ.
struct header {
  std::uint32_t version;
  std::int32_t error;  ///< An errc, 0, or `body_is_attached`.
};

constexpr std::int32_t body_is_attached = -1;
constexpr std::size_t longest_inline = 4096;

bool send_parts(int socket, std::int32_t error, std::string_view text, int attached) {
  const header head{version, error};
  std::string message{reinterpret_cast<const char*>(&head), sizeof(head)};
  message += text.substr(0, longest_inline);
  return send_message(socket, std::as_bytes(std::span{message}), attached);
}

bool send_refusal(int socket, const error& cause) {
  const bool is_ours = cause.code().category() == mad_category();
  return send_parts(socket, is_ours ? cause.code().value() : raw(errc::fabric_unreachable), cause.message(), -1);
}

}  // namespace

bool send_frame(int socket, const result<std::string>& body, int attached) {
  if (!body) return send_refusal(socket, body.error());
  if (body->size() <= longest_inline) return send_parts(socket, 0, *body, attached);
  const result<base::unique_fd> memory = share_bytes(*body);
  return memory ? send_parts(socket, body_is_attached, {}, memory->get()) : send_refusal(socket, memory.error());
}

frame receive_frame(int socket, std::size_t longest_body) {
  std::array<char, sizeof(header) + longest_inline> bytes;
  frame made;
  bool lost_attached = false;
  const auto size = receive_message(socket, std::as_writable_bytes(std::span{bytes}), &made.attached, &lost_attached);
  if (!size) return made;
  constexpr std::array by_size{frame::kind::hang_up, frame::kind::doorbell, frame::kind::farewell};
  made.what = *size < by_size.size() ? by_size.at(*size) : frame::kind::message;
  if (made.what != frame::kind::message) return made;
  header head{};
  std::string_view text;
  if (*size >= sizeof(head) && *size <= bytes.size()) {
    std::memcpy(&head, bytes.data(), sizeof(head));
    text = std::string_view{bytes.data(), *size}.substr(sizeof(head));
  }
  if (head.version != version) {
    made.body = error{errc::fabric_unreachable, "the fabric is run by another version of madbind"};
  } else if (head.error > 0) {
    made.body = error{static_cast<errc>(head.error), std::string{text}};
  } else if (lost_attached) {
    made.body = base::errno_error("cannot take the fabric's shared memory", EMFILE);
  } else {
    made.body = head.error == body_is_attached ? read_shared(std::exchange(made.attached, {}).get(), longest_body)
                                               : std::string{text};
  }
  return made;
}

}  // namespace madbind::sim::protocol
