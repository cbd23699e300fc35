// Membership of multicast groups.
#pragma once

#include <memory>

#include <madbind/sa/client.hpp>

namespace madbind::sa {

namespace detail {
class membership_state;
MADBIND_API void await_joined(membership_state& state, madbind::detail::result_handler<member_record> done);
MADBIND_API void start_leaving(membership_state& state, madbind::detail::result_handler<void> done);
}  // namespace detail

/// A query with all that the SA needs to create the group if it does not exist yet.
[[nodiscard]] constexpr member_query new_group(const gid& group, pkey partition = default_pkey) noexcept {
  return {
      .mgid = group, .qkey = general_services_qkey, .traffic_class = 0, .pkey = partition, .sl = 0, .flow_label = 0};
}

/// Joins a group, and joins again when the SM asks for that or changes. It keeps its executor's context busy until
/// it has left. Operations complete as those of sa::client do.
///
/// The SA knows ports, not programs. So a port leaves only with the last of its members, in whichever process.
class MADBIND_API membership {
  using awaitable = madbind::detail::explaining_awaitable;

public:
  /// `group` needs an MGID. By default the member is the client's port, as a full one. If `receiver` is given, its
  /// private queue pair is attached to the group.
  [[nodiscard]] static result<membership> open(const client& through, const member_query& group,
                                               const bind_handle* receiver = nullptr);

  membership(membership&& other) noexcept = default;
  membership& operator=(membership other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  /// Leaves, without waiting or trying again.
  ~membership();

  /// Completes once the SA has agreed, or with the reason why a try has failed. It goes on trying all the same.
  template <madbind::detail::result_token<member_record> Token = awaitable>
  auto async_joined(Token&& token = {}) {
    return madbind::detail::initiate_on<member_record, detail::await_joined>(state_, get_executor(),
                                                                             std::forward<Token>(token));
  }
  template <madbind::detail::result_token<void> Token = awaitable>
  auto async_leave(Token&& token = {}) {
    return madbind::detail::initiate_on<void, detail::start_leaving>(state_, get_executor(),
                                                                     std::forward<Token>(token));
  }

  /// The group as of the last join, or null before the first. A new SM may give it another LID.
  [[nodiscard]] const member_record* group() const noexcept;
  /// Where to send to it, once it is joined.
  [[nodiscard]] address group_address() const;

  [[nodiscard]] boost::asio::any_io_executor get_executor() const noexcept;

private:
  explicit membership(std::shared_ptr<detail::membership_state> state) noexcept : state_{std::move(state)} {}

  std::shared_ptr<detail::membership_state> state_;
};

}  // namespace madbind::sa
