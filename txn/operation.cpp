#include "txn/operation.hpp"

#include <algorithm>
#include <cmath>

namespace madbind::txn {

request_policy request_policy::with(const request_options& options) const noexcept {
  return {.timeout = std::min(options.timeout.value_or(timeout), longest_wait),
          .deadline = options.deadline.value_or(deadline),
          .backoff = options.backoff.value_or(backoff),
          .retries = options.retries.value_or(retries),
          .redirects = options.redirects.value_or(redirects),
          .window = options.window.value_or(window),
          .retry_busy = options.retry_busy.value_or(retry_busy),
          .validate = options.validate.value_or(validate),
          .keep_tid = options.keep_tid.value_or(keep_tid)};
}

bool request_policy::valid() const noexcept { return timeout > duration::zero() && backoff >= 1; }

duration request_policy::wait_after(unsigned retry) const noexcept {
  if (retry == 0) return timeout;
  // Back-off stops growing here, so that many retries still notice a peer that has come back.
  const duration ceiling = std::max<duration>(timeout, std::chrono::seconds{30});
  const double grown = static_cast<double>(timeout.count()) * std::pow(backoff, retry);
  return grown < static_cast<double>(ceiling.count()) ? duration{static_cast<duration::rep>(grown)} : ceiling;
}

}  // namespace madbind::txn
