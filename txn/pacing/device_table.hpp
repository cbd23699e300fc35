#pragma once

#include <algorithm>
#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include <madbind/counters.hpp>

#include "txn/operation.hpp"
#include "txn/pacing/device_window.hpp"
#include "txn/pacing/fabric_map.hpp"

namespace madbind::txn {

/// The subnet agent of a switch or adapter, or the SM behind it, as one port sees it.
struct device {
  /// Where it waits for the port's window. `answering`, `doubtful` and `fixed` take turns.
  enum class line : std::uint8_t {
    answering,
    doubtful,
    fixed,  ///< The program has chosen its window.
    probe,
    manager,
    busy,  ///< Until `busy_until`.
    none,
  };

  [[nodiscard]] operation* next() noexcept {
    operation_queue& first = repeats.empty() ? waiting : repeats;
    return first.empty() ? nullptr : &first.front();
  }
  [[nodiscard]] bool answers() const noexcept { return counted.replies != 0 && silent_since == never; }
  void note_round_trip(duration taken, time_point now) noexcept;

  device_key key{};
  std::size_t routes = 0;  ///< Those with pending SMPs that end here.
  std::size_t in_window = 0;
  operation_queue repeats;
  operation_queue waiting;
  operation_queue flying;  ///< Expected or heard, in the order in which they were sent.

  auto_hook turn_hook;  ///< In a line, or with no routes among the idle.
  line waits_in{};

  bool is_manager = false;
  bool is_unexplored = false;  ///< It lies behind a cable through which nothing has answered yet.
  bool is_switch = false;
  bool is_crowded = false;
  bool sent_last = false;   ///< Rather than heard.
  std::uint8_t copies = 0;  ///< Since its last reply or timeout.
  std::uint8_t timed = 0;   ///< The replies that `quickest_of_late` is taken from.
  time_point last_reply{};
  time_point silent_since = never;  ///< Set by a timeout, and kept from one sweep to the next.
  time_point busy_until{};          ///< It works through copies that it did not need.
  duration round_trip{};            ///< The latest.
  duration quickest_of_late{};
  device_window window;
  device_counters counted;
};

/// A directed route or a LID that has SMPs pending. A cable can be dead while its device answers through others.
struct route {
  [[nodiscard]] bool is_silent() const noexcept { return silent_since != never; }
  void note_unanswered(time_point sent) noexcept {
    if (last_reply <= sent) silent_since = std::min(silent_since, sent);
  }

  device* end = nullptr;
  std::size_t pending = 0;
  time_point last_reply{};
  time_point silent_since = never;
  operation_queue held;      ///< Its SMPs in the retry_queue.
  std::size_t admitted = 0;  ///< Those that the retry_queue has let go.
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

  /// Points the SMP at its route, and returns that route's device.
  device& enrol(operation& smp);
  void dismiss(operation& smp) noexcept;

  /// Both return the device at which the SMP's route ends. If that is another than the route points at, the caller
  /// moves the route and its SMPs there, and then calls leave().
  [[gnu::noinline]] device& learn(const operation& smp, const wire::smp& reply);
  [[gnu::noinline]] device& look_again(const operation& smp) { return at(smp.message); }

  static void move(route& way, device& to) noexcept;
  /// `old` may be destroyed.
  void leave(device& old, device& found) noexcept;

  void forget_ways() noexcept { map_.clear(); }

  [[nodiscard]] std::vector<device_counters> report() const;

private:
  static constexpr std::size_t routes_cached = 256;

  struct known_end {
    std::uint64_t route = 0;
    std::uint64_t map_version = 0;
    device_key device{};
  };

  device& at(const message& smp);
  device& end_of_route(const operation& smp);
  void rest(device& left) noexcept;
  route& route_for(std::uint64_t key);

  fabric_map map_;
  /// By the low bits of a route's key. Following a route through the map is the dearest step of an SMP.
  std::vector<known_end> known_ends_;
  boost::unordered_flat_map<std::uint64_t, std::unique_ptr<device>> devices_;
  device_line idle_;
  boost::unordered_flat_map<std::uint64_t, std::unique_ptr<route>> routes_;
  std::vector<std::unique_ptr<route>> spare_routes_;
  /// Requests come in runs by one route, so the last is kept at hand.
  route* last_ = nullptr;
  std::uint64_t last_key_ = 0;
};

}  // namespace madbind::txn
