// How the services' operations take completion tokens. They complete with one argument, a result.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include <madbind/blocking.hpp>
#include <madbind/detail/completion.hpp>

namespace madbind::detail {

template <class Value>
using result_handler = asio::any_completion_handler<void(result<Value>)>;

template <class Token, class Value>
concept result_token = asio::completion_token_for<Token, void(result<Value>)>;

template <class Handler, class Convert>
struct converting_handler : dispatching_handler<Handler> {
  template <class Outcome>
  void operator()(Outcome&& outcome) {
    dispatching_handler<Handler>::operator()(Convert{}(std::forward<Outcome>(outcome)));
  }
};

/// `Start` takes a result_handler, whose result `Convert` turns into that of the operation.
template <class Start, class Convert>
struct service_initiation {
  asio::any_io_executor home;
  Start start;

  using executor_type = asio::any_io_executor;
  [[nodiscard]] executor_type get_executor() const noexcept { return home; }

  template <class Handler>
  void operator()(Handler&& handler) {
    start(converting_handler<std::decay_t<Handler>, Convert>{{std::forward<Handler>(handler), home}});
  }
};

template <class Value, class Convert = std::identity, class Start, class Token>
auto initiate(const asio::any_io_executor& home, Start start, Token&& token) {
  std::decay_t<Token> own = std::forward<Token>(token);
  return asio::async_initiate<std::decay_t<Token>, void(result<Value>)>(
      service_initiation<Start, Convert>{home, std::move(start)}, own);
}

/// For an operation that is `Start(*state, handler)`.
template <class Value, auto Start, class State, class Token>
auto initiate_on(const std::shared_ptr<State>& state, const asio::any_io_executor& home, Token&& token) {
  return initiate<Value>(
      home, [state](result_handler<Value> done) { Start(*state, std::move(done)); }, std::forward<Token>(token));
}

template <class Value, class Initiation>
asio::awaitable<Value> await_value(Initiation initiation) {
  asio::use_awaitable_t<> token;
  result<Value> outcome =
      co_await asio::async_initiate<asio::use_awaitable_t<>, void(result<Value>)>(std::move(initiation), token);
  co_return std::move(outcome).value();
}

}  // namespace madbind::detail

template <class Value>
class boost::asio::async_result<madbind::detail::explaining_awaitable, void(madbind::result<Value>)> {
public:
  using return_type = awaitable<Value>;

  template <class Initiation>
  static return_type initiate(Initiation initiation, madbind::detail::explaining_awaitable /*token*/) {
    return madbind::detail::await_value<Value>(std::move(initiation));
  }
};
