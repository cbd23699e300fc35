// ibacm's protocol on its client socket. No I/O.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <madbind/resolver.hpp>

namespace madbind::tools::acm {

inline constexpr std::string_view usual_socket = "/run/ibacm-unix.sock";

enum class status : std::uint8_t {
  ok = 0,
  no_memory = 1,
  invalid = 2,
  no_data = 3,
  not_connected = 5,
  timed_out = 6,
  bad_source = 7,
  bad_source_type = 8,
  bad_destination = 9,
  bad_destination_type = 10,
};

struct header {
  std::uint8_t version = 1;
  std::uint8_t opcode = 0;
  acm::status status{};
  std::array<std::uint8_t, 3> arguments{};
  std::uint16_t length = 0;  ///< In host order to resolve, else in network order.
  std::uint64_t tid = 0;
};

/// The size of the message that starts so, or nothing if that is no such message.
std::optional<std::size_t> size_of(const header& start) noexcept;
/// `bytes` has at least one.
header header_of(std::string_view bytes) noexcept;

/// A request gives its whole reply, or a lookup whose outcome goes to reply_to.
std::variant<std::string, resolution::lookup> serve(
    std::string_view request, const std::function<std::vector<resolution::endpoint_info>()>& list_endpoints);
std::string reply_to(const header& request, const resolution::lookup& wanted,
                     const result<resolution::resolved>& outcome);
std::string refusal(header request, status why);

/// The client's side. A source must be of the destination's family: both a GID or LID, or neither.
std::string request_for(const resolution::lookup& wanted);
result<sa::path_record> path_in(std::string_view answer);

}  // namespace madbind::tools::acm
