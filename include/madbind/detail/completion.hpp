// Turns completion tokens into the type-erased handlers that the library takes.
#pragma once

#include <boost/asio/any_completion_handler.hpp>
#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/append.hpp>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/associated_allocator.hpp>
#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/recycling_allocator.hpp>
#include <boost/asio/system_executor.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include <madbind/error.hpp>
#include <madbind/message.hpp>
#include <madbind/text.hpp>

// It is missing only where the source tree's headers are used without its build.
#if __has_include(<madbind/detail/built_with.hpp>)
#include <madbind/detail/built_with.hpp>
#endif

namespace madbind::detail {

namespace asio = boost::asio;

/// The library calls handlers on the vendor's executor. This moves on to the handler's own, and keeps that one
/// running in the meantime.
template <class Handler>
class dispatching_handler {
public:
  using allocator_type = asio::associated_allocator_t<Handler, asio::recycling_allocator<void>>;
  using cancellation_slot_type = asio::associated_cancellation_slot_t<Handler>;

  dispatching_handler(Handler handler, [[maybe_unused]] const asio::any_io_executor& home)
      : handler_{std::move(handler)} {
    if constexpr (has_executor) {
      const executor own = asio::get_associated_executor(handler_, home);
      if constexpr (std::is_constructible_v<asio::any_io_executor, executor>) {
        if (asio::any_io_executor{own} == home) return;
      }
      elsewhere_.emplace(own);
    }
  }

  [[nodiscard]] allocator_type get_allocator() const noexcept {
    return asio::get_associated_allocator(handler_, asio::recycling_allocator<void>{});
  }
  [[nodiscard]] cancellation_slot_type get_cancellation_slot() const noexcept {
    return asio::get_associated_cancellation_slot(handler_);
  }

  template <class... Results>
  void operator()(Results&&... results) {
    // The slot still points into the type-erased wrapper, which is gone by now.
    if (auto slot = get_cancellation_slot(); slot.is_connected()) slot.clear();
    if constexpr (has_executor) {
      if (elsewhere_) {
        asio::dispatch(elsewhere_->get_executor(),
                       asio::append(std::move(handler_), std::forward<Results>(results)...));
        return;
      }
    }
    std::move(handler_)(std::forward<Results>(results)...);
  }

private:
  using executor = asio::associated_executor_t<Handler, asio::any_io_executor>;

  // A plain function takes whichever it is offered, and then needs no room for one.
  static constexpr bool has_executor = !std::is_same_v<asio::associated_executor_t<Handler>, asio::system_executor> ||
                                       !std::is_same_v<executor, asio::any_io_executor>;

  Handler handler_;
  [[no_unique_address]] std::conditional_t<has_executor, std::optional<asio::executor_work_guard<executor>>,
                                           std::monostate> elsewhere_;
};

/// The token of a call that names none: use_awaitable, except that it throws `failure`, which explains a message.
struct explaining_awaitable {};

template <class Initiation, class... Arguments>
asio::awaitable<message> await_explained(Initiation initiation, Arguments... arguments) {
  auto token = asio::as_tuple(asio::use_awaitable);
  auto [code, result] = co_await asio::async_initiate<decltype(token), void(error_code, message)>(
      std::move(initiation), token, std::move(arguments)...);
  if (code) throw failure{explain(code, result)};
  co_return std::move(result);
}

/// `Value` is void for an operation that completes with a code alone.
template <class Value, class Signature, class Initiation, class... Arguments>
asio::awaitable<Value> await_or_fail(Initiation initiation, Arguments... arguments) {
  auto token = asio::as_tuple(asio::use_awaitable);
  auto outcome =
      co_await asio::async_initiate<decltype(token), Signature>(std::move(initiation), token, std::move(arguments)...);
  if (const error_code code = std::get<0>(outcome)) throw failure{{code, code.message()}};
  if constexpr (!std::is_void_v<Value>) co_return std::get<1>(std::move(outcome));
}

}  // namespace madbind::detail

template <class... Value>
class boost::asio::async_result<madbind::detail::explaining_awaitable, void(madbind::error_code, Value...)> {
public:
  using return_type = awaitable<std::tuple_element_t<0, std::tuple<Value..., void>>>;

  template <class Initiation, class... Arguments>
  static return_type initiate(Initiation initiation, madbind::detail::explaining_awaitable /*token*/,
                              Arguments... arguments) {
    return madbind::detail::await_or_fail<typename return_type::value_type, void(madbind::error_code, Value...)>(
        std::move(initiation), std::move(arguments)...);
  }
};

template <>
class boost::asio::async_result<madbind::detail::explaining_awaitable, void(madbind::error_code, madbind::message)> {
public:
  using return_type = awaitable<madbind::message>;

  template <class Initiation, class... Arguments>
  static return_type initiate(Initiation initiation, madbind::detail::explaining_awaitable /*token*/,
                              Arguments... arguments) {
    return madbind::detail::await_explained(std::move(initiation), std::move(arguments)...);
  }
};
