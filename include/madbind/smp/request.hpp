// One Get and one Set, for every attribute of subnet management.
//
//     smp::port_info info = smp::get(smi, {1, 3}, smp::port_info{.port = 2}).value();
//     info.state = port_state::armed;
//     smp::set(smi, {1, 3}, info).value();
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <utility>

#include <madbind/detail/service.hpp>
#include <madbind/sa/events.hpp>
#include <madbind/smp/attributes.hpp>

namespace madbind::smp {

/// What a Trap carries. The `subject_` fields are read from `details`, and are not written.
using notice = sa::notice;

MADBIND_API void encode(const notice& from, message& into);

/// The node that an SMP goes to, and the M_Key that it has to show there.
class MADBIND_API target {
public:
  /// The local node.
  target() = default;
  /// By directed route: the port by which to leave each node. Throws std::length_error past 63 hops.
  target(std::span<const std::uint8_t> route, std::uint64_t m_key = 0);
  target(std::initializer_list<std::uint8_t> route) : target{std::span{route.begin(), route.size()}} {}
  target(lid port, std::uint64_t m_key = 0) noexcept : lid_{port}, m_key_{m_key} {}

  [[nodiscard]] madbind::address address() const noexcept { return {.lid = lid_, .qp = queue_pair{0}, .qkey = 0}; }
  /// An SMP with the route and the key, for an attribute that has no type here.
  [[nodiscard]] message request(method asking, attribute about = {}, std::uint32_t modifier = 0) const;

private:
  std::array<std::uint8_t, wire::max_hops> route_{};
  std::uint8_t hops_ = 0;
  lid lid_ = permissive_lid;
  std::uint64_t m_key_ = 0;
};

namespace detail {

MADBIND_API void read(const message& from, notice& into);
MADBIND_API void start_call(bind_handle& bind, madbind::detail::result_handler<message> done, const address& to,
                            message request);

}  // namespace detail

template <class Value>
concept attribute_kind = requires(const message& from, Value& into) { detail::read(from, into); };

/// The attribute in an SMP. It is for the caller to see that attribute() is the right one.
template <attribute_kind Value>
[[nodiscard]] Value decode(const message& from) {
  Value made;
  detail::read(from, made);
  return made;
}

namespace detail {

template <attribute_kind Value>
struct decoded {
  result<Value> operator()(const result<message>& reply) const {
    return reply ? result<Value>{decode<Value>(*reply)} : reply.error();
  }
};

template <attribute_kind Value, class Token>
auto call(bind_handle& bind, method asking, const target& to, const Value& value, Token&& token) {
  message request = to.request(asking);
  encode(value, request);
  const auto start = [&bind, where = to.address(), request](madbind::detail::result_handler<message> done) {
    start_call(bind, std::move(done), where, request);
  };
  return madbind::detail::initiate<Value, decoded<Value>>(bind.get_executor(), start, std::forward<Token>(token));
}

}  // namespace detail

/// Each completes with `void(result<Value>)`: the attribute as the node now has it. A bad status is errc::refused.
/// With no token it is awaitable, and gives the value or throws `failure`. `bind` is of either class of SMP, gives the
/// timeout and retries, and must be there when a lazy token starts the operation. Of `which`, a Get reads only the
/// port and block.
template <attribute_kind Value, madbind::detail::result_token<Value> Token = madbind::detail::explaining_awaitable>
auto async_get(bind_handle& bind, const target& from, const Value& which, Token&& token = {}) {
  return detail::call(bind, method::get, from, which, std::forward<Token>(token));
}
template <attribute_kind Value, madbind::detail::result_token<Value> Token = madbind::detail::explaining_awaitable>
auto async_set(bind_handle& bind, const target& at, const Value& value, Token&& token = {}) {
  return detail::call(bind, method::set, at, value, std::forward<Token>(token));
}

/// The same, blocking. They need a vendor that was opened without an executor.
template <attribute_kind Value>
[[nodiscard]] result<Value> get(bind_handle& bind, const target& from, const Value& which) {
  return blocking<Value>(bind, [&](auto done) { async_get(bind, from, which, std::move(done)); });
}
template <attribute_kind Value>
result<Value> set(bind_handle& bind, const target& at, const Value& value) {
  return blocking<Value>(bind, [&](auto done) { async_set(bind, at, value, std::move(done)); });
}

}  // namespace madbind::smp
