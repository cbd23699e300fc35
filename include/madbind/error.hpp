#pragma once

#include <boost/system/error_code.hpp>
#include <boost/system/result.hpp>
#include <boost/system/system_error.hpp>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

#include <madbind/detail/config.hpp>

namespace madbind {

using error_code = boost::system::error_code;

/// What can go wrong. Cancellation is Asio's own operation_aborted, and a device's refusal is its errno.
enum class errc {
  timed_out = 1,
  deadline_exceeded,
  busy,
  invalid_reply,
  too_many_redirects,
  unusable_redirect,
  transfer_stopped,
  transfer_aborted,
  transfer_stalled,
  transfer_unconfirmed,
  protocol_violation,
  message_too_large,
  queue_full,
  duplicate_reply,
  invalid_message,
  invalid_argument,
  unbound,
  port_down,
  port_gone,
  transport_stalled,
  no_transport,
  no_such_port,
  in_use,
  unsupported,
  bad_topology,
  no_such_node,
  fabric_unreachable,
  not_found,
  bad_file,
  no_agreement,
  link_closed,
  link_broken,
  refused,
};

MADBIND_API const boost::system::error_category& mad_category() noexcept;

inline error_code make_error_code(errc code) noexcept { return {static_cast<int>(code), mad_category()}; }

}  // namespace madbind

template <>
struct boost::system::is_error_code_enum<madbind::errc> : std::true_type {};

namespace madbind {

/// A code for programs, and for people a sentence that names what failed and, where there is one, the way out.
class error {
public:
  error() = default;
  error(error_code code, std::string text) : code_{code}, text_{std::move(text)} {}

  [[nodiscard]] error_code code() const noexcept { return code_; }
  // A copy, because result::error() returns a temporary.
  [[nodiscard]] std::string message() const { return text_; }

private:
  error_code code_;
  std::string text_;
};

/// An error, thrown. what() is its sentence.
class MADBIND_API failure : public boost::system::system_error {
public:
  explicit failure(const error& cause) : system_error{cause.code()}, text_{cause.message()} {}

  [[nodiscard]] const char* what() const noexcept override { return text_.what(); }

private:
  std::runtime_error text_;  // Copies without throwing, as an exception must.
};

/// value() throws `failure` if there is none.
template <class Value>
using result = boost::system::result<Value, error>;

[[noreturn]] inline void throw_exception_from_error(const error& cause, const boost::source_location& /*where*/) {
  throw failure{cause};
}

}  // namespace madbind
