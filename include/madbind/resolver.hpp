// From a name, IP address, GID or LID to a path, as ibacm does it.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <madbind/resolver_provider.hpp>

namespace madbind {
namespace resolution {

struct endpoint_options {
  /// Zero for the vendor's default port.
  guid port{};
  pkey partition = default_pkey;
  /// The names and IP addresses that it answers for.
  std::vector<host> addresses{};
};

/// ibacm's address file: a name or IP address, a device, a port and a P_Key on each line. Lines for devices and
/// partitions that this host lacks are skipped, as are those that cannot be read; `log` gets a warning for each.
[[nodiscard]] MADBIND_API result<std::vector<endpoint_options>> read_address_file(const std::string& path,
                                                                                  const vendor& ports,
                                                                                  const log_sink& log = {});

struct options {
  /// Those of one port and partition are merged. None means one on the default port, with no address.
  std::vector<endpoint_options> endpoints{};
  /// None means multicast_provider() and sa_provider().
  std::vector<provider_factory> providers{};
  /// The addresses that an endpoint remembers, and as many routes.
  std::size_t cache_entries = 131'072;
  duration address_lifetime = std::chrono::hours{24};
  duration route_lifetime = std::chrono::hours{1};
  /// How long "nobody has it" is remembered.
  duration negative_lifetime = std::chrono::seconds{10};
  /// Past this many that wait for an answer, a lookup fails with errc::queue_full. An eighth as many may go on in the
  /// background, for `cached_only`.
  std::size_t pending_lookups = 65'536;
  request_options sa_requests{};
  log_sink log{};
};

struct lookup {
  host destination;
  /// One of the endpoints' addresses, GIDs or LIDs. By default an IP address is looked for from the endpoint with
  /// the closest one, and anything else from the first. One whose port is Active goes before any other.
  std::optional<host> source{};
  std::optional<pkey> partition{};
  std::optional<std::uint64_t> service_id{};
  std::optional<std::uint16_t> qos_class{};
  std::optional<std::uint8_t> traffic_class{};
  /// Asks the SA for the route, whatever the cache and the providers have.
  bool ask_sa = false;
  /// If the answer is not in the cache, starts to look for it but fails at once, with asio::error::would_block.
  bool cached_only = false;
  /// For a server: any number but zero that stands for whoever asks. One asker gets a sixteenth of the lookups that
  /// may wait, and an eighth of those in the background.
  std::uint64_t asker = 0;
};

struct resolved {
  sa::path_record path{};
  /// An address of the endpoint that is of the destination's kind, if there is one.
  std::optional<host> source{};
};

/// ibacm's, in its order. A query is an exchange, however many lookups share it.
struct counters {
  std::uint64_t errors = 0;
  std::uint64_t lookups = 0;
  std::uint64_t no_data = 0;
  std::uint64_t address_queries = 0;
  std::uint64_t address_hits = 0;
  std::uint64_t route_queries = 0;
  std::uint64_t route_hits = 0;
};

struct endpoint_info {
  port_info port{};
  pkey partition{};
  std::vector<host> addresses{};
  std::vector<std::string> providers{};
  resolution::counters counters{};
};

}  // namespace resolution

namespace detail {
class resolver_state;
MADBIND_API void await_ready(resolver_state& state, result_handler<void> done);
MADBIND_API void await_end(resolver_state& state, result_handler<void> done);
MADBIND_API void start_lookup(resolver_state& state, result_handler<resolution::resolved> done,
                              const resolution::lookup& wanted);
}  // namespace detail

/// Each endpoint has a private queue pair. It keeps its executor's context busy for as long as it exists.
/// Operations complete as those of sa::client do.
class MADBIND_API resolver {
public:
  [[nodiscard]] static result<resolver> open(const vendor& ports, const resolution::options& options);

  resolver(resolver&& other) noexcept = default;
  resolver& operator=(resolver other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  /// Lookups that are pending fail with errc::unbound.
  ~resolver();

  /// Completes when every provider can answer, and traps keep the cache up to date. That needs an SM. Once it holds for
  /// one port, those that are not Active are not waited for.
  template <detail::result_token<void> Token = detail::explaining_awaitable>
  auto async_ready(Token&& token = {}) {
    return detail::initiate_on<void, detail::await_ready>(state_, get_executor(), std::forward<Token>(token));
  }
  /// Fails when the resolver can no longer work, because a device has gone.
  template <detail::result_token<void> Token = detail::explaining_awaitable>
  auto async_wait(Token&& token = {}) {
    return detail::initiate_on<void, detail::await_end>(state_, get_executor(), std::forward<Token>(token));
  }

  /// errc::not_found means that nobody has the address, and errc::no_such_port that no endpoint has the source.
  template <detail::result_token<resolution::resolved> Token = detail::explaining_awaitable>
  auto async_resolve(const resolution::lookup& wanted, Token&& token = {}) {
    const auto start = [state = state_, wanted](detail::result_handler<resolution::resolved> done) {
      detail::start_lookup(*state, std::move(done), wanted);
    };
    return detail::initiate<resolution::resolved>(get_executor(), start, std::forward<Token>(token));
  }
  /// Blocks, first for up to 10 s until it is ready. It needs a vendor without an executor.
  result<resolution::resolved> resolve(const resolution::lookup& wanted);

  [[nodiscard]] std::vector<resolution::endpoint_info> endpoints() const;
  [[nodiscard]] boost::asio::any_io_executor get_executor() const noexcept;

private:
  explicit resolver(std::shared_ptr<detail::resolver_state> state) noexcept : state_{std::move(state)} {}

  std::shared_ptr<detail::resolver_state> state_;
};

}  // namespace madbind
