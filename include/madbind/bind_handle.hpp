#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include <vector>

#include <madbind/address.hpp>
#include <madbind/counters.hpp>
#include <madbind/detail/completion.hpp>
#include <madbind/detail/config.hpp>
#include <madbind/error.hpp>
#include <madbind/message.hpp>
#include <madbind/options.hpp>
#include <madbind/port.hpp>

namespace madbind {

namespace detail {

class bind_state;

inline constexpr request_options no_request_options{};

using message_signature = void(error_code, message);
using event_signature = void(error_code, port_event);
using wait_signature = void(error_code);
/// By reference, since each layer of the type erasure would move the whole MAD.
using message_handler = asio::any_completion_handler<void(error_code, message&&)>;

MADBIND_API const asio::any_io_executor& executor_of(const bind_state& bind) noexcept;
MADBIND_API void start_request(bind_state& bind, message_handler done, const address& to, message&& request,
                               const request_options& options);
MADBIND_API void start_send(bind_state& bind, message_handler done, const address& to, message&& outgoing);
MADBIND_API void start_receive(bind_state& bind, message_handler done);
MADBIND_API void start_event_wait(bind_state& bind, asio::any_completion_handler<event_signature> done);
MADBIND_API void start_timer(bind_state& bind, asio::any_completion_handler<wait_signature> done, time_point due);
MADBIND_API void start_unbind(bind_state& bind, asio::any_completion_handler<wait_signature> done);

/// Holds the bind, since a lazy token may start the operation after the handle has gone.
template <auto Start>
struct initiation {
  std::shared_ptr<bind_state> bind;

  using executor_type = asio::any_io_executor;
  [[nodiscard]] executor_type get_executor() const noexcept { return executor_of(*bind); }

  template <class Handler, class... Arguments>
  void operator()(Handler&& handler, Arguments&&... arguments) const {
    Start(*bind, dispatching_handler<std::decay_t<Handler>>{std::forward<Handler>(handler), executor_of(*bind)},
          taken(std::forward<Arguments>(arguments))...);
  }

  /// A token that can be run twice passes its own copy of the message.
  static message taken(const message& kept) { return kept; }
  template <class Value>
    requires(!std::is_same_v<std::remove_const_t<std::remove_reference_t<Value>>, message> ||
             std::is_same_v<Value, message>)
  static Value&& taken(Value&& given) noexcept {
    return std::forward<Value>(given);
  }
};

}  // namespace detail

/// One management class on one port. Like a socket, it is used from its vendor's executor only.
///
/// Every operation completes exactly once, and never inside the call that starts it. One that fails hands its own
/// message back, for explain() or for another try. With no token a call is awaitable, and throws `failure`.
///
/// All operations honour terminal and partial cancellation, and those that only wait also total cancellation.
/// The peer may still have acted on a cancelled request.
class MADBIND_API bind_handle {
public:
  using executor_type = boost::asio::any_io_executor;

  /// A handle that has been moved from can only be destroyed or assigned to.
  bind_handle(bind_handle&& other) noexcept = default;
  bind_handle& operator=(bind_handle&& other) noexcept;
  /// Unbinds.
  ~bind_handle();

  /// Sends `request` and completes with its reply: `void(error_code, message)`. A reply is a success whatever its
  /// status() says, once BUSY and redirects have been dealt with.
  template <boost::asio::completion_token_for<detail::message_signature> Token = detail::explaining_awaitable>
  auto async_request(const address& to, message request, const request_options& options, Token&& token = {}) {
    return boost::asio::async_initiate<Token, detail::message_signature>(
        detail::initiation<&detail::start_request>{state_}, token, to, std::move(request), options);
  }
  template <boost::asio::completion_token_for<detail::message_signature> Token = detail::explaining_awaitable>
    requires(!std::is_same_v<std::decay_t<Token>, request_options>)
  auto async_request(const address& to, message request, Token&& token = {}) {
    return boost::asio::async_initiate<Token, detail::message_signature>(
        detail::initiation<&detail::start_request>{state_}, token, to, std::move(request), detail::no_request_options);
  }

  /// Sends a message that expects no reply, and hands it back: `void(error_code, message)`. An RMPP message
  /// completes when the peer has acknowledged all of it, any other when the transport has taken it.
  template <boost::asio::completion_token_for<detail::message_signature> Token = detail::explaining_awaitable>
  auto async_send(const address& to, message outgoing, Token&& token = {}) {
    return boost::asio::async_initiate<Token, detail::message_signature>(
        detail::initiation<&detail::start_send>{state_}, token, to, std::move(outgoing));
  }

  /// async_send for a message from make_reply, which knows its address.
  template <boost::asio::completion_token_for<detail::message_signature> Token = detail::explaining_awaitable>
  auto async_reply(message reply, Token&& token = {}) {
    const address to = reply.peer();
    return async_send(to, std::move(reply), std::forward<Token>(token));
  }

  /// Completes with the next message of one of the bind's methods: `void(error_code, message)`.
  template <boost::asio::completion_token_for<detail::message_signature> Token = detail::explaining_awaitable>
  auto async_receive(Token&& token = {}) {
    return boost::asio::async_initiate<Token, detail::message_signature>(
        detail::initiation<&detail::start_receive>{state_}, token);
  }

  /// Completes when the port has changed since the bind or the last event: `void(error_code, port_event)`.
  template <boost::asio::completion_token_for<detail::event_signature> Token = detail::explaining_awaitable>
  auto async_port_event(Token&& token = {}) {
    return boost::asio::async_initiate<Token, detail::event_signature>(
        detail::initiation<&detail::start_event_wait>{state_}, token);
  }

  /// Completes at that time on the port's clock, which may be a simulated one: `void(error_code)`.
  template <boost::asio::completion_token_for<detail::wait_signature> Token = detail::explaining_awaitable>
  auto async_wait_until(time_point due, Token&& token = {}) {
    return boost::asio::async_initiate<Token, detail::wait_signature>(detail::initiation<&detail::start_timer>{state_},
                                                                      token, due);
  }
  [[nodiscard]] time_point now() const;

  /// unbind(), completing after the handlers of all earlier operations: `void(error_code)`, always a success.
  template <boost::asio::completion_token_for<detail::wait_signature> Token = detail::explaining_awaitable>
  auto async_unbind(Token&& token = {}) {
    return boost::asio::async_initiate<Token, detail::wait_signature>(detail::initiation<&detail::start_unbind>{state_},
                                                                      token);
  }

  /// Gives up the methods and the IsSM bit at once. What is pending, or started later, fails with errc::unbound.
  /// Safe inside a handler.
  void unbind() noexcept;

  /// The same operations, blocking. They need a vendor that was opened without an executor.
  result<message> request(const address& to, message request, const request_options& options = {});
  result<void> send(const address& to, message outgoing);
  result<void> reply(message reply);
  /// Fails with errc::timed_out if nothing comes in time.
  result<message> receive(std::optional<duration> timeout = {});

  /// Runs such a vendor's handlers until `done` holds, for blocking calls of your own.
  result<void> run_until(const std::function<bool()>& done);

  /// Another bind on the same port and queue pair. `options.port` and `options.private_qp` are not read.
  [[nodiscard]] result<bind_handle> sibling(const bind_options& options) const;

  /// Sets or clears the port's IsSM bit, which one bind at a time can hold.
  result<void> set_sm(bool is_sm);

  /// Has the port's private queue pair receive a multicast group, until it is detached or the bind ends. Joining the
  /// group at the SA is a separate step.
  result<void> attach_group(const gid& group, lid group_lid);
  void detach_group(const gid& group, lid group_lid);

  /// The port as it is now. The reference lasts as long as the handle.
  [[nodiscard]] const port_info& port() const;
  /// errc::unbound or errc::port_gone once the bind no longer works, and no error until then.
  [[nodiscard]] error_code ended() const;
  [[nodiscard]] const madbind::capabilities& capabilities() const noexcept;
  /// Those of the whole port.
  [[nodiscard]] madbind::counters counters() const;
  /// Each device to which the port has sent SMP requests. The one that has been busy longest is first.
  [[nodiscard]] std::vector<device_counters> devices() const;
  [[nodiscard]] executor_type get_executor() const noexcept { return detail::executor_of(*state_); }

private:
  friend class vendor;

  explicit bind_handle(std::shared_ptr<detail::bind_state> state) noexcept : state_{std::move(state)} {}

  std::shared_ptr<detail::bind_state> state_;
};

}  // namespace madbind
