// The traps that subnet management agents send.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <utility>

#include <madbind/wire/smp.hpp>

#include "transport/sim/fabric/hardware.hpp"
#include "transport/sim/fabric/violation_log.hpp"

namespace madbind::sim {

/// Trap 128, from port 0 of a switch on which a link has changed state.
wire::smp link_state_trap(const port& issuer);

/// Trap 144, from a port whose capabilities have changed.
wire::smp capability_trap(const port& issuer);

/// The same trap, from a port whose node has another description.
wire::smp description_trap(const port& issuer);

/// Traps 256, 257 and 258, from a port that has turned `offender` down.
wire::smp bad_mkey_trap(const port& issuer, const packet& offender);
wire::smp bad_pkey_trap(const port& issuer, const packet& offender);
wire::smp bad_qkey_trap(const port& issuer, const packet& offender);

/// Trap 259, from port 0 of a switch whose port `gate` has turned `offender` down.
wire::smp switch_pkey_trap(const port& gate, const packet& offender);

/// Any trap that a device can raise, about the port `subject`. `details`, unless empty, replaces all of its details.
result<wire::smp> trap_numbered(const port& issuer, std::uint64_t number, std::uint8_t subject,
                                std::span<const std::byte> details = {});

/// Keeps each trap until the SM represses it, and says when it is to be sent again.
class trap_table {
public:
  struct trap {
    port* issuer;
    wire::smp smp;
    unsigned repeats_left;
    time_point due;
    unsigned ignored = 0;  ///< How often it has reached an SM that did not repress it.
    unsigned refused = 0;
  };

  /// Returns the trap to send now, with its TID. It replaces the port's earlier one of that number, except that a
  /// port reports one violation of a kind in each interval.
  const trap* raise(port& issuer, const wire::smp& smp, time_point now, violation_log& log);
  /// The same with no exception.
  const trap& replace(port& issuer, const wire::smp& smp, time_point now, violation_log& log);
  void repress(const port& issuer, std::uint64_t tid);
  void forget(const node& issuer, violation_log& log);

  void reached_sm(std::uint64_t tid) noexcept;
  /// The SM has done its part then, whatever the fabric does to the packet, unless that has the wrong M_Key.
  void repress_was_sent(const packet& repress) noexcept;
  void repress_was_refused(std::uint64_t tid) noexcept;
  /// Notes those that an SM has ignored so far.
  void report(violation_log& log) const;

  [[nodiscard]] time_point next_deadline() const noexcept { return by_time_.empty() ? never : by_time_.begin()->first; }
  /// The next one to send again, if it is due.
  const trap* take_due(time_point now);

private:
  /// Node, port and trap number: no address, so that a run repeats exactly.
  using key = std::uint64_t;

  static key key_of(const port& issuer, std::uint16_t number) noexcept {
    return std::uint64_t{issuer.node->index} << 32 | std::uint64_t{issuer.number} << 16 | number;
  }

  [[nodiscard]] trap* with_tid(std::uint64_t tid) noexcept;

  std::map<key, trap> traps_;
  std::map<std::uint64_t, key> by_tid_;
  std::set<std::pair<time_point, key>> by_time_;
  std::uint32_t last_tid_ = 0;
};

}  // namespace madbind::sim
