#pragma once

#include <cstdint>

#include "txn/admission/hold_list.hpp"

namespace madbind::txn::admission {

/// Makes a busy SA take turns with the sweep. In OpenSM both need the subnet's lock, and the sweep gets it only at a
/// moment when no query is held. So the gate shuts now and then until the held queries have ended, and stays shut
/// while SMPs are being answered, for as long as the SA's own turn was. Long queries have slower turns of their own.
class sweep_gate {
public:
  struct load {
    bool has_waiting = false;
    bool is_behind = false;
    time_point last_smp_reply{};
  };

  void update(const hold_list& held, const load& present, time_point now) noexcept;

  [[nodiscard]] bool is_open() const noexcept { return all_.stage == phase::open; }
  [[nodiscard]] bool is_open_to_long() const noexcept { return long_.stage == phase::open; }
  /// When it may open with no other event.
  [[nodiscard]] time_point next_deadline() const noexcept { return std::min(all_.due, long_.due); }

private:
  enum class phase : std::uint8_t { open, draining, yielding };

  struct turn {
    /// Begins or goes on with the sweep's turn. Returns whether that is over.
    bool yield(time_point last_smp_reply, time_point now) noexcept;

    phase stage = phase::open;
    time_point busy_since = never;
    time_point drained{};
    time_point due = never;
  };

  turn all_;
  turn long_;
};

}  // namespace madbind::txn::admission
