#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <memory>
#include <string_view>
#include <vector>

#include <madbind/bind_handle.hpp>
#include <madbind/counters.hpp>
#include <madbind/detail/asio_settings.hpp>
#include <madbind/detail/config.hpp>
#include <madbind/error.hpp>
#include <madbind/options.hpp>
#include <madbind/port.hpp>

namespace madbind {

namespace detail {
class vendor_state;
}

/// The local ports of one transport. Copies share them. Its binds may outlive it; the execution context must outlive
/// them all.
class MADBIND_API vendor {
public:
  using executor_type = boost::asio::any_io_executor;

  /// All state lives on `executor`, which must not run two handlers at once: with several threads, pass a strand.
  /// As with a socket, only a pending operation keeps its run() from returning.
  [[nodiscard]] MADBIND_ASIO_SETTINGS static result<vendor> open(const executor_type& executor, vendor_options options);
  // No default argument: g++ 12 corrupts such a temporary in `open(co_await this_coro::executor)`.
  [[nodiscard]] MADBIND_ASIO_SETTINGS static result<vendor> open(const executor_type& executor);

  /// A vendor with an executor of its own, which runs during the blocking calls of its binds.
  [[nodiscard]] MADBIND_ASIO_SETTINGS static result<vendor> open(vendor_options options = {});

  [[nodiscard]] result<bind_handle> bind(const bind_options& options) const;

  [[nodiscard]] result<std::vector<port_info>> ports() const;

  /// The default port as it is now. The reference lasts as long as the vendor.
  [[nodiscard]] const port_info& port() const;
  /// Those of the default port.
  [[nodiscard]] madbind::counters counters() const;

  [[nodiscard]] std::string_view transport_name() const noexcept;
  [[nodiscard]] executor_type get_executor() const noexcept;

private:
  explicit vendor(std::shared_ptr<detail::vendor_state> state) noexcept;

  std::shared_ptr<detail::vendor_state> state_;
};

}  // namespace madbind
