#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>

#include "txn/admission/report.hpp"

namespace madbind::txn::admission {

/// Decides when an overload is news. A burst is not, and a storm with lulls in it is one overload.
class overload_watch {
public:
  /// Returns the news, if any, without its report.
  std::optional<overload_news> update(bool is_behind, const totals& so_far, time_point now) noexcept {
    if (!is_behind && began_ == never) return std::nullopt;
    if (began_ == never) {
      began_ = now;
      before_ = so_far;
      report_due_ = now + shortest;
    }
    if (std::exchange(was_behind_, is_behind) || is_behind) last_behind_ = now;
    const auto news = [this](overload_news::kind what) { return overload_news{what, last_behind_ - began_, before_}; };
    const bool has_dropped = so_far.stale + so_far.overflowed != before_.stale + before_.overflowed;
    if ((is_behind && now >= report_due_) || (has_dropped && !is_reported_)) {
      report_due_ = now + between_reminders;
      if (std::exchange(is_reported_, true)) return news(overload_news::kind::lasts);
      ++count_;
      return news(overload_news::kind::began);
    }
    if (is_behind || (is_reported_ && now < last_behind_ + lull)) return std::nullopt;
    const overload_news ended = news(overload_news::kind::ended);
    began_ = never;
    return std::exchange(is_reported_, false) ? std::optional{ended} : std::nullopt;
  }

  [[nodiscard]] time_point next_deadline() const noexcept {
    if (began_ == never) return never;
    return was_behind_ ? report_due_ : last_behind_ + lull;
  }
  [[nodiscard]] bool is_overloaded() const noexcept { return is_reported_; }
  [[nodiscard]] std::uint64_t count() const noexcept { return count_; }

private:
  static constexpr duration shortest = std::chrono::seconds{1};
  static constexpr duration lull = std::chrono::seconds{5};
  static constexpr duration between_reminders = std::chrono::minutes{1};

  time_point began_ = never;
  time_point last_behind_{};
  time_point report_due_{};
  totals before_;
  std::uint64_t count_ = 0;
  bool was_behind_ = false;
  bool is_reported_ = false;
};

}  // namespace madbind::txn::admission
