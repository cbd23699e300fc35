// Taking a snapshot of any fabric by directed routes, which needs QP0 but no subnet manager. It changes nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include <madbind/detail/service.hpp>
#include <madbind/inspect/snapshot.hpp>
#include <madbind/vendor.hpp>

namespace madbind::inspect {

struct walk_options {
  /// Zero for the vendor's default port.
  guid port{};
  inspect::depth depth = inspect::depth::everything;
  /// The M_Keys to try on each new neighbor, in order. A wrong one costs a timeout, and the port reports it to the SM.
  std::vector<std::uint64_t> m_keys{};
  /// The SMPs that are pending at once. The library paces them for each device.
  std::size_t window = 1024;
  /// For each SMP. The defaults are a timeout of 25 ms and 6 retries here.
  request_options requests{};
  /// Called often, with the nodes found and the questions that are known to be left.
  std::function<void(std::size_t nodes, std::size_t questions)> on_progress{};
  /// What to leave out, to save time: any of multicast_routes, partitions, virtual_lanes, subnet_manager, sa,
  /// multicast_members and paths. Each of the last four also leaves out what needs it.
  std::set<aspect> skipped{};
  /// The SA's key. Without it, the SA does not tell who is in a multicast group.
  std::uint64_t sm_key = 0;
  /// By port GUID, the M_Key to try first. It is tried for the local port, and for one that `neighbors` expects.
  std::map<guid, std::uint64_t> port_m_keys{};
  /// By port GUID and port number, the port GUID that was last seen at the other end of the cable.
  std::map<std::pair<guid, std::uint8_t>, guid> neighbors{};
};

}  // namespace madbind::inspect

namespace madbind::detail {
MADBIND_API void start_walk(const vendor& ports, const inspect::walk_options& options,
                            result_handler<inspect::snapshot> done);
}

namespace madbind::inspect {

/// Completes with `void(result<snapshot>)`; with no token it is awaitable. It fails only if the local port does. What
/// else cannot be read is among the snapshot's gaps.
template <detail::result_token<snapshot> Token = detail::explaining_awaitable>
auto async_walk(const vendor& ports, const walk_options& options, Token&& token = {}) {
  const auto start = [ports, options](detail::result_handler<snapshot> done) {
    detail::start_walk(ports, options, std::move(done));
  };
  return detail::initiate<snapshot>(ports.get_executor(), start, std::forward<Token>(token));
}

/// The same, blocking. It needs a vendor that was opened without an executor.
[[nodiscard]] MADBIND_API result<snapshot> walk(const vendor& ports, const walk_options& options = {});

}  // namespace madbind::inspect
