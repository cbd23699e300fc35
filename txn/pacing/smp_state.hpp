#pragma once

#include <cassert>
#include <cstddef>
#include <cstdint>

#include <madbind/types.hpp>
#include <madbind/wire/smp.hpp>

namespace madbind::txn {

/// OpenSM's default for max_wire_smps. Fabrics are built to bear it, and the pacer must never do worse than it does.
inline constexpr std::size_t stock_window = 4;

struct route;

/// Where an SMP request stands with the pacer.
///
/// A *try* is one of the sendings that the request's policy allows, each with a whole timeout. A *copy* is an early
/// repeat within a try, under a TID of its own.
struct smp_state {
  enum class phase : std::uint8_t {
    waiting,   ///< In its device's queue, for its next try.
    held,      ///< In the retry_queue.
    expected,  ///< Sent, and its reply is not late yet.
    overdue,   ///< Sent and probably lost, though its try has not timed out.
    copying,   ///< Overdue, and in its device's queue for a copy.
    heard,     ///< It has had a reply, which may not do.
  };

  [[nodiscard]] bool is_paced() const noexcept { return route != nullptr; }
  [[nodiscard]] bool is(phase wanted) const noexcept { return phase_ == wanted; }
  [[nodiscard]] bool is_on_wire() const noexcept {
    return is(phase::expected) || is(phase::overdue) || is(phase::copying);
  }

  /// The only way to another phase.
  void enter(phase next) noexcept {
    assert(is_paced() && may_enter(next));
    phase_ = next;
  }

  txn::route* route = nullptr;
  time_point submitted = never;
  time_point sent{};         ///< When its latest try began.
  time_point last_packet{};  ///< When that try or its latest copy was sent.
  time_point overdue_at{};
  std::uint32_t copy_tid = 0;
  std::uint8_t copies = 0;        ///< In this try.
  port_state state_to_confirm{};  ///< Set while it is sent again without its change of state.
  bool has_copy_tid : 1 = false;
  bool is_probe : 1 = false;
  bool is_doubtful : 1 = false;  ///< Its device had never answered, or had timed out since it last did.
  bool in_burst : 1 = false;     ///< It followed another to its device, with no reply between.
  bool in_device_window : 1 = false;
  bool is_admitted : 1 = false;  ///< The retry_queue has let this try go.
  bool has_retry_place : 1 = false;
  bool is_last_try : 1 = false;
  bool is_retry_due : 1 = false;  ///< It is about to be retried, or its retry is expected.
  bool goes_alone : 1 = false;    ///< That retry is its last.
  bool is_known_lost : 1 = false;

private:
  [[nodiscard]] bool may_enter(phase next) const noexcept {
    switch (next) {
      case phase::waiting: return !is(phase::waiting);
      case phase::held: return is(phase::waiting) && !is_admitted && !in_device_window;
      case phase::expected: return is(phase::copying) || (is(phase::waiting) && copies == 0);
      case phase::overdue: return is(phase::expected) && !in_device_window;
      case phase::copying: return is(phase::overdue);
      case phase::heard: return is(phase::waiting);
    }
    return false;
  }

  phase phase_ = phase::waiting;
};

}  // namespace madbind::txn
