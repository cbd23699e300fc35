// Links between two madbind ends that move much data, over the best transport that both have.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <madbind/detail/service.hpp>
#include <madbind/vendor.hpp>

namespace madbind::detail {
struct connected_queue_source;
}

namespace madbind::link {

/// A transport that a link may use. Both ends know it by its name, which has up to 16 bytes.
struct choice {
  std::string name;
  /// Makes a bind with these options, which ask for a private queue pair.
  std::function<result<bind_handle>(const vendor&, const bind_options&)> bind{};
  /// What rc() has in place of `bind`.
  std::shared_ptr<const detail::connected_queue_source> queues{};
};

/// A reliable connection between two RC queue pairs, under the name "rc".
[[nodiscard]] MADBIND_API choice rc();
/// Datagrams between two private queue pairs, under the name "verbs".
[[nodiscard]] MADBIND_API choice verbs();

struct options {
  /// Zero for the vendor's default port.
  guid port{};
  /// The connecting end proposes its own in this order. "qp1", the way by which the two have met, always comes last.
  std::vector<choice> transports{rc(), verbs()};
  /// The pieces of up to 64 KiB that the peer may send ahead of async_receive, from 1 to 256.
  std::uint32_t receive_credits = 32;
  /// The most that this end receives in one message.
  std::uint64_t largest_message = std::uint64_t{1} << 30;
  /// For the whole negotiation, and up to a minute. The connecting end's holds for both.
  duration deadline = std::chrono::seconds{5};
  /// A link is broken once the peer has been silent for this long.
  duration patience = std::chrono::seconds{10};
};

/// Why a transport was not chosen.
struct setback {
  std::string transport;
  std::string reason;  ///< The peer's may be any bytes.
  bool at_peer = false;
};

class connection;

}  // namespace madbind::link

namespace madbind::detail {
class connection_state;
class listener_state;
MADBIND_API void start_link_send(connection_state& state, result_handler<void> done, std::vector<std::byte>&& data);
MADBIND_API void start_link_receive(connection_state& state, result_handler<std::vector<std::byte>> done);
MADBIND_API void start_link_close(connection_state& state, result_handler<void> done);
MADBIND_API void start_accept(listener_state& state, result_handler<link::connection> done);
MADBIND_API void start_connect(const vendor& ports, const link::options& chosen, result_handler<link::connection> done,
                               const address& to);
}  // namespace madbind::detail

namespace madbind::link {

/// Carries messages both ways: whole, once and in order. It keeps its executor's context busy until it is closed.
/// Operations complete as those of sa::client do.
class MADBIND_API connection {
public:
  explicit connection(std::shared_ptr<detail::connection_state> state) noexcept : state_{std::move(state)} {}
  connection(connection&& other) noexcept = default;
  connection& operator=(connection other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  /// Drops what is not sent yet and tells the peer, without trying again. On rc it waits up to 2 ms for that to leave.
  ~connection();

  /// Completes when the peer has all of it. It cannot be cancelled, short of destroying the connection.
  /// While 2 GiB wait to be sent, it fails with errc::queue_full.
  template <detail::result_token<void> Token = detail::explaining_awaitable>
  auto async_send(std::vector<std::byte> data, Token&& token = {}) {
    auto start = [state = state_, data = std::move(data)](detail::result_handler<void> done) mutable {
      detail::start_link_send(*state, std::move(done), std::move(data));
    };
    return detail::initiate<void>(get_executor(), std::move(start), std::forward<Token>(token));
  }
  /// After the last message it fails with errc::link_closed, or with errc::link_broken.
  template <detail::result_token<std::vector<std::byte>> Token = detail::explaining_awaitable>
  auto async_receive(Token&& token = {}) {
    return detail::initiate_on<std::vector<std::byte>, detail::start_link_receive>(state_, get_executor(),
                                                                                   std::forward<Token>(token));
  }
  /// Sends what is still queued, and ends the link in both directions.
  template <detail::result_token<void> Token = detail::explaining_awaitable>
  auto async_close(Token&& token = {}) {
    return detail::initiate_on<void, detail::start_link_close>(state_, get_executor(), std::forward<Token>(token));
  }

  /// The name of the choice, or "qp1".
  [[nodiscard]] const std::string& transport() const noexcept;
  [[nodiscard]] std::span<const setback> passed_over() const noexcept;
  [[nodiscard]] const address& peer() const noexcept;
  [[nodiscard]] boost::asio::any_io_executor get_executor() const noexcept;

private:
  std::shared_ptr<detail::connection_state> state_;
};

/// A port has one at most.
class MADBIND_API listener {
public:
  [[nodiscard]] static result<listener> open(const vendor& ports, const options& chosen = {});

  listener(listener&& other) noexcept = default;
  listener& operator=(listener other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  /// Connections that it has handed out go on.
  ~listener();

  template <detail::result_token<connection> Token = detail::explaining_awaitable>
  auto async_accept(Token&& token = {}) {
    return detail::initiate_on<connection, detail::start_accept>(state_, get_executor(), std::forward<Token>(token));
  }

  [[nodiscard]] boost::asio::any_io_executor get_executor() const noexcept;

private:
  explicit listener(std::shared_ptr<detail::listener_state> state) noexcept : state_{std::move(state)} {}

  std::shared_ptr<detail::listener_state> state_;
};

class connector {
public:
  explicit connector(vendor ports, options chosen = {}) noexcept
      : ports_{std::move(ports)}, options_{std::move(chosen)} {}

  /// `to` is the QP1 of a port with a listener. The error of a failure lists every transport, with its reason.
  template <detail::result_token<connection> Token = detail::explaining_awaitable>
  auto async_connect(const address& to, Token&& token = {}) const {
    const auto start = [ports = ports_, chosen = options_, to](detail::result_handler<connection> done) {
      detail::start_connect(ports, chosen, std::move(done), to);
    };
    return detail::initiate<connection>(ports_.get_executor(), start, std::forward<Token>(token));
  }

private:
  vendor ports_;
  options options_;
};

}  // namespace madbind::link
