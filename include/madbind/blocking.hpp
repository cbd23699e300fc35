#pragma once

#include <memory>
#include <optional>
#include <utility>

#include <madbind/bind_handle.hpp>

namespace madbind {

/// The blocking form of any service's operation. `bind` is any of a vendor that was opened without an executor.
///
///     auto notice = blocking<sa::notice>(bind, [&](auto done) { traps.async_next(done); });
template <class Value, class Start>
result<Value> blocking(bind_handle& bind, Start start) {
  if (const result<void> able = bind.run_until([] { return true; }); !able) return able.error();
  const auto outcome = std::make_shared<std::optional<result<Value>>>();
  // Nothing here uses `bind` after the wait, since a handler may have destroyed it.
  start([outcome](result<Value> ended) { outcome->emplace(std::move(ended)); });
  (void)bind.run_until([&outcome] { return outcome->has_value(); });
  return std::move(**outcome);
}

}  // namespace madbind
