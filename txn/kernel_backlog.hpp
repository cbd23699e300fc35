#pragma once

#include <algorithm>
#include <chrono>

#include <madbind/types.hpp>

namespace madbind::txn {

/// How long a request may wait in the kernel before it is sent, and its timer started.
///
/// From Linux 6.17 an agent may await only so many SA, CM or SMP replies at once, and further requests queue. In the
/// worst case every request before ours keeps its place for its whole timeout.
class kernel_backlog {
public:
  /// Notes a request, and returns its longest wait.
  duration add(mgmt_class of, duration timeout, time_point now) noexcept {
    queue* const shared = queue_for(of);
    if (shared == nullptr) return {};
    const duration behind_live = shared->requests < shared->places ? duration{} : shared->work;
    ++shared->requests;
    shared->work += shared->share_of(timeout);
    return std::min(behind_live + std::max(shared->abandoned_until - now, duration{}), longest);
  }

  void remove(mgmt_class of, duration timeout) noexcept {
    if (queue* const shared = queue_for(of)) {
      --shared->requests;
      shared->work -= shared->share_of(timeout);
    }
  }

  /// After remove(), for one that we have given up and the kernel has not.
  void abandon(mgmt_class of, duration timeout, time_point now) noexcept {
    if (queue* const shared = queue_for(of)) {
      shared->abandoned_until =
          std::min(std::max(shared->abandoned_until, now) + shared->share_of(timeout), now + longest);
    }
  }

private:
  /// So that no sum overflows, with any number of requests that fits in memory.
  static constexpr duration longest_share = std::chrono::minutes{5};
  static constexpr duration longest = std::chrono::hours{24 * 365};

  struct queue {
    [[nodiscard]] duration share_of(duration timeout) const noexcept {
      return std::min(timeout / places, longest_share);
    }

    duration::rep places;
    duration::rep requests = 0;
    duration work{};
    time_point abandoned_until{};
  };

  queue* queue_for(mgmt_class of) noexcept {
    if (is_smp(of)) return &smps_;
    return of == mgmt_class::subnet_admin || of == mgmt_class::communication ? &gmps_ : nullptr;
  }

  // The fewest places that the kernel can be set to have. By default it has eight times as many.
  queue smps_{16};
  queue gmps_{2};
};

}  // namespace madbind::txn
