#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include <madbind/counters.hpp>

#include "txn/device_window.hpp"
#include "txn/fabric_map.hpp"
#include "txn/operation.hpp"
#include "txn/silence.hpp"

namespace madbind::txn {

/// The subnet agent of a switch or adapter, or the SM behind it, as one port sees it.
struct device {
  /// The kinds that take turns at the port's window.
  enum class line : std::uint8_t { manager, probe, answering, doubtful };

  [[nodiscard]] operation* next() noexcept {
    operation_queue& first = repeats.empty() ? waiting : repeats;
    return first.empty() ? nullptr : &first.front();
  }
  [[nodiscard]] bool answers() const noexcept { return counted.replies != 0 && !silent.any(); }

  device_key key{};
  std::size_t users = 0;      ///< The operations that point here.
  std::size_t in_flight = 0;  ///< Those that take a place in its window.
  operation_queue repeats;
  operation_queue waiting;
  operation_queue flying;  ///< In the order in which they were sent.
  operation_queue aside;   ///< Passed over, or heard.

  auto_hook turn_hook;  ///< In a line, or with no users among the idle.
  std::uint64_t ticket = 0;
  line waits_in{};

  bool is_manager = false;
  bool is_unexplored = false;  ///< It lies behind a cable through which nothing has answered yet.
  bool is_switch = false;
  bool is_crowded = false;
  bool sent_last = false;  ///< Rather than heard.
  time_point last_reply{};
  device_window window;
  silence silent;
  device_counters counted;
};

using device_line = hooked_list<device, &device::turn_hook>;

/// Finds the device of each SMP, and keeps what is known of each device.
///
/// All pending SMPs of a route point at one device, and a new one joins them whatever the map has learned since. So
/// none overtakes another.
class device_table {
public:
  /// More than a subnet has LIDs. Past it, the one that has been idle longest is forgotten.
  static constexpr std::size_t most_devices = 65'536;

  /// Points the SMP at its device.
  device& enrol(operation& smp);
  void dismiss(operation& smp) noexcept;

  /// Both return the device at which the SMP's route ends. If that is another than the SMP points at, the caller
  /// moves each SMP of that route there, and then calls leave().
  device& learn(const operation& smp, const wire::smp& reply);
  device& look_again(const operation& smp);

  static void move(operation& smp, device& to) noexcept;
  /// `old` may be destroyed.
  void leave(device& old, device& found) noexcept;

  void forget_way_of(const operation& smp) noexcept { map_.forget(map_.locate(smp.message).step); }
  void forget_ways() noexcept { map_.clear(); }

  [[nodiscard]] std::vector<device_counters> report() const;

private:
  struct route {
    device* end = nullptr;
    std::size_t pending = 0;
  };

  device& at(const message& smp);
  void rest(device& left) noexcept;
  route& route_of(const operation& smp);

  fabric_map map_;
  boost::unordered_flat_map<std::uint64_t, std::unique_ptr<device>> devices_;
  device_line idle_;
  boost::unordered_flat_map<std::uint64_t, route> routes_;
  /// Requests come in runs by one route, so the last is kept at hand.
  route* last_ = nullptr;
  std::uint64_t last_key_ = 0;
};

}  // namespace madbind::txn
