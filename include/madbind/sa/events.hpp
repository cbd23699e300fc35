// The traps that the subnet administrator forwards.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <madbind/detail/service.hpp>
#include <madbind/vendor.hpp>

namespace madbind::sa {

/// Any other is spelled by its number.
enum class trap : std::uint16_t {
  port_in_service = 64,
  port_out_of_service = 65,
  group_created = 66,
  group_deleted = 67,
  path_gone = 68,
  path_changed = 69,
  link_state_changed = 128,
  link_integrity = 129,
  buffer_overrun = 130,
  flow_control_stalled = 131,
  port_changed = 144,
  system_image_changed = 145,
  bad_m_key = 256,
  bad_pkey = 257,
  bad_qkey = 258,
  bad_switch_pkey = 259,
};

/// The enumerator's name. Empty for a value that is none.
[[nodiscard]] MADBIND_API std::string_view to_string(trap number) noexcept;

struct notice {
  bool generic = true;  ///< If not, `trap` is a device ID and `producer` a vendor ID.
  sa::trap trap{};
  std::uint8_t type = 0;
  std::uint32_t producer = 0;
  lid issuer_lid{};
  gid issuer_gid{};

  /// What the trap is about, where it says so: the port or group of 64 to 67, and the LID of the others, which for
  /// 256 to 259 is the offender's.
  std::optional<gid> subject_gid{};
  std::optional<lid> subject_lid{};
  std::optional<std::uint8_t> subject_port{};
  std::array<std::byte, 54> details{};

  /// How many notices were dropped just before this one, because too many were waiting.
  std::uint64_t missed = 0;
};

struct subscription_options {
  /// Zero for the vendor's default port.
  guid port{};
  /// Reports on QP1 have one receiver on a port. With a queue pair of its own, each subscription gets them.
  bool private_qp = false;
  /// The generic traps to ask for. None means all.
  std::vector<trap> traps{};
  bool vendor_traps = false;
  std::uint64_t sm_key = 0;
  /// The notices that may wait for async_next.
  std::size_t backlog = 65536;
  /// It asks this often whether the SA still has the subscription, since over umad nothing says that the SM has
  /// restarted.
  duration refresh = std::chrono::seconds{30};
  /// Called when it has subscribed again, after the SM has moved or restarted or the port has changed. Traps may have
  /// been missed.
  std::function<void()> on_resubscribed{};
  request_options requests{};
};

namespace detail {
class subscription_state;
MADBIND_API void await_subscribed(subscription_state& state, madbind::detail::result_handler<void> done);
MADBIND_API void await_notice(subscription_state& state, madbind::detail::result_handler<notice> done);
MADBIND_API void start_unsubscribing(subscription_state& state, madbind::detail::result_handler<void> done);
}  // namespace detail

/// Subscribes, answers each Report, and keeps subscribed through restarts and failovers of the SM. It keeps its
/// executor's context busy until it is closed. Operations complete as those of sa::client do.
class MADBIND_API subscription {
  using awaitable = madbind::detail::explaining_awaitable;

public:
  [[nodiscard]] static result<subscription> open(const vendor& ports, const subscription_options& options);

  subscription(subscription&& other) noexcept = default;
  subscription& operator=(subscription other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  /// Unsubscribes, without waiting or trying again.
  ~subscription();

  /// Completes once the SA has agreed, or with the reason why a try has failed. It goes on trying all the same.
  template <madbind::detail::result_token<void> Token = awaitable>
  auto async_subscribed(Token&& token = {}) {
    return madbind::detail::initiate_on<void, detail::await_subscribed>(state_, get_executor(),
                                                                        std::forward<Token>(token));
  }
  /// Each notice comes once, however often its Report does.
  template <madbind::detail::result_token<notice> Token = awaitable>
  auto async_next(Token&& token = {}) {
    return madbind::detail::initiate_on<notice, detail::await_notice>(state_, get_executor(),
                                                                      std::forward<Token>(token));
  }
  /// Unsubscribes. Other operations fail with errc::unbound from then on.
  template <madbind::detail::result_token<void> Token = awaitable>
  auto async_close(Token&& token = {}) {
    return madbind::detail::initiate_on<void, detail::start_unsubscribing>(state_, get_executor(),
                                                                           std::forward<Token>(token));
  }

  [[nodiscard]] boost::asio::any_io_executor get_executor() const noexcept;

private:
  explicit subscription(std::shared_ptr<detail::subscription_state> state) noexcept : state_{std::move(state)} {}

  std::shared_ptr<detail::subscription_state> state_;
};

}  // namespace madbind::sa
