// Ways of noticing that a port has changed. Reading all of a port takes an mlx5 adapter about 170 firmware commands.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <madbind/port.hpp>

#include "transport/rdma/verbs_library.hpp"

namespace madbind::rdma {

struct port_news {
  std::optional<port_info> now{};  ///< Set if it may have changed.
  bool reregister = false;
  bool gone = false;
};

class monitor {
public:
  monitor() = default;
  monitor(const monitor&) = delete;
  monitor& operator=(const monitor&) = delete;
  virtual ~monitor() = default;

  /// Readable when a look is worth taking early, or -1.
  [[nodiscard]] virtual int descriptor() const { return -1; }
  /// It may take long.
  virtual port_news look(const port_info& before) = 0;
};

/// A port as it is now, or nothing if it cannot be read.
using port_reading = std::function<std::optional<port_info>(const port_info& before)>;
using verbs_port_reading = std::function<std::optional<port_info>(ibv_context& device, const port_info& before)>;

/// Takes the device's events, and makes one query at each look, since mlx5 has no event for Armed or for a new SM.
/// It reads the whole port only after a change. Null if libibverbs cannot open the device; else it fills in
/// `port.grh_required`.
std::unique_ptr<monitor> watch_by_verbs(port_info& port, verbs_port_reading read);

/// Follows the state alone, by one read of sysfs at each look. Null if there is no such file.
std::unique_ptr<monitor> watch_state(const port_info& port);

/// Reads the whole port at each look.
std::unique_ptr<monitor> watch_by_reading(port_reading read);

}  // namespace madbind::rdma
