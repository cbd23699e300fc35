#pragma once

#include <algorithm>
#include <cstdint>

#include <madbind/wire/smp.hpp>

#include "txn/operation.hpp"

namespace madbind::txn {

/// What a device has left unanswered since its last reply, and what follows from that for the SMPs that wait for it.
class silence {
public:
  [[nodiscard]] bool any() const noexcept { return tries_ != 0; }

  void note_reply() noexcept {
    for (tries_ = std::min(tries_, memory); tries_ > 0; --tries_) note_loss();
    loss_ -= loss_ / memory;
  }
  /// One that a reply has followed.
  void note_loss() noexcept { loss_ += (1 - loss_) / memory; }

  void note_timeout(const operation& smp) noexcept {
    if (tries_++ == 0) {
      route_ = smp.state.window;
      attribute_ = smp.message.attribute();
      many_routes_ = many_attributes_ = false;
    }
    many_routes_ = many_routes_ || route_ != smp.state.window;
    many_attributes_ = many_attributes_ || attribute_ != smp.message.attribute();
  }

  /// Too long to be chance, at the rate at which this device has lost SMPs of late.
  [[nodiscard]] bool is_conclusive() const noexcept { return static_cast<float>(tries_) >= 3.5F + (40 * loss_); }

  /// Whether `waiting` would have fared as `failed` has, had they been sent together. A cut cable silences only one
  /// route, and a device that is alive ignores a wrong M_Key, and perhaps an attribute that it does not know.
  [[nodiscard]] bool covers(const operation& waiting, const operation& failed) const noexcept {
    const request_policy& patience = failed.policy;
    return (many_routes_ || waiting.state.window == route_) &&
           (many_attributes_ || waiting.message.attribute() == attribute_) && m_key_of(waiting) == m_key_of(failed) &&
           waiting.state.since <= failed.state.since && waiting.policy.timeout <= patience.timeout &&
           waiting.policy.retries <= patience.retries && waiting.policy.backoff <= patience.backoff;
  }

private:
  static constexpr unsigned memory = 16;

  static std::uint64_t m_key_of(const operation& smp) noexcept { return smp.message.headers<wire::smp>().m_key; }

  std::uint64_t route_ = 0;
  unsigned tries_ = 0;
  float loss_ = 0;
  attribute attribute_{};
  bool many_routes_ = false;
  bool many_attributes_ = false;
};

}  // namespace madbind::txn
