#include "txn/operation.hpp"

#include <algorithm>
#include <cassert>
#include <cmath>

namespace madbind::txn {
namespace {

using stage = operation::stage;

[[maybe_unused]] bool may_follow(stage before, stage next) noexcept {
  const bool has_been_sent = before != stage::idle && before != stage::queued;
  switch (next) {
    case stage::idle:
    case stage::ready: return true;
    case stage::queued: return before != stage::queued;  // A redirect queues it again.
    case stage::sending: return before == stage::idle || before == stage::ready;
    case stage::awaiting: return before == stage::ready || before == stage::sending;
    case stage::pausing: return has_been_sent && before != stage::ready;
    case stage::receiving: return has_been_sent && before != stage::sending && before != stage::receiving;
  }
  return false;
}

[[maybe_unused]] bool holds_what_it_needs(const operation& op, stage next) noexcept {
  const operation::progress& has = op.state;
  if ((op.sender != nullptr) != (next == stage::sending)) return false;
  if ((op.incoming != nullptr) != (next == stage::receiving)) return false;
  if (has.held_for != duration{} && next != stage::awaiting && next != stage::pausing) return false;
  if (has.has_credit && has.pacing.is_paced()) return false;
  const bool holds_nothing = !has.has_tid && !has.has_credit && !has.pacing.is_paced() && !has.pacing.has_copy_tid;
  const bool is_request = op.kind == operation_kind::request;
  switch (next) {
    case stage::idle: return holds_nothing;
    case stage::queued: return has.counted && holds_nothing;
    case stage::ready: return has.counted;
    case stage::sending: return has.counted && has.has_tid == (op.kind != operation_kind::reply);
    case stage::pausing: return has.counted && is_request;
    case stage::awaiting:
    case stage::receiving: return has.counted && is_request && has.has_tid;
  }
  return false;
}

}  // namespace

void operation::enter(stage next) noexcept {
  assert(may_follow(stage_, next));
  assert(holds_what_it_needs(*this, next));
  stage_ = next;
}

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
