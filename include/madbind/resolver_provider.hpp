// Where the resolver gets its answers.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <madbind/host.hpp>
#include <madbind/sa/client.hpp>

namespace madbind::resolution {

/// The port that has a name or an IP address.
struct location {
  madbind::gid gid{};
  /// If the provider knows that too, no route is asked for.
  std::optional<sa::path_record> path{};
};

/// One partition of one local port, as its providers see it. It outlives them.
class MADBIND_API endpoint {
public:
  /// A bind on the endpoint's own queue pair, for its port, its clock and sibling binds.
  [[nodiscard]] virtual bind_handle& bind() = 0;
  [[nodiscard]] virtual const sa::client& administrator() const = 0;
  /// In the form that the port has it.
  [[nodiscard]] virtual pkey partition() = 0;
  [[nodiscard]] virtual std::span<const host> addresses() const = 0;

  /// Puts something that was overheard in the cache.
  virtual void learn(const host& who, const location& where) = 0;
  virtual void log(log_level level, std::string_view text) = 0;

protected:
  ~endpoint() = default;
};

/// Serves one endpoint, on its executor. The providers are asked in order, until one does not decline. The cache
/// and the sharing of exchanges are the resolver's business.
class MADBIND_API provider {
public:
  /// To be called once, at any time. errc::not_found is remembered for a while, and errc::unsupported declines.
  template <class Value>
  using answer = std::function<void(result<Value>)>;

  virtual ~provider() = default;

  [[nodiscard]] virtual std::string_view name() const = 0;
  /// Calls `ready` once it can answer.
  virtual void start(const std::function<void()>& ready) { ready(); }

  /// `who` is a name or an IP address.
  virtual void locate(const host& /*who*/, const answer<location>& done) { done(error{errc::unsupported, ""}); }
  /// The query has the source's GID, the partition, and the destination's GID or LID.
  virtual void route(const sa::path_query& /*query*/, const answer<sa::path_record>& done) {
    done(error{errc::unsupported, ""});
  }

  /// The SA says that this port has left or joined the subnet.
  virtual void forget(const gid& /*port*/) {}
};

using provider_factory = std::function<result<std::unique_ptr<provider>>(endpoint&)>;

struct multicast_options {
  /// Take a path from the best group that both ends are in, and so never ask the SA for a name's or IP's route.
  bool routes_from_group = false;
  /// The MTU and the rate name the group, so every host must have the same. The defaults are ibacm's.
  sa::mtu mtu = sa::mtu::bytes_2048;
  sa::rate rate{3};
  /// For an ask. The defaults are 250 ms, doubling, and 3 retries.
  request_options requests{};
};

/// Finds and answers for names and IP addresses by ibacm's multicast protocol.
[[nodiscard]] MADBIND_API provider_factory multicast_provider(const multicast_options& options = {});
/// Asks the SA for routes.
[[nodiscard]] MADBIND_API provider_factory sa_provider();
/// ibacm's hosts file: a name or IP address, and a GID, on each line. Both files are read at once. A line that
/// cannot be used is skipped, with a warning in the resolver's log.
[[nodiscard]] MADBIND_API result<provider_factory> hosts_file_provider(const std::string& path);
/// ibacm's route-preload file, in the format opensm_full_v1.
[[nodiscard]] MADBIND_API result<provider_factory> route_file_provider(const std::string& path);

}  // namespace madbind::resolution
