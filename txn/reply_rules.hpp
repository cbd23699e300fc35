// Whether a packet answers a request, and what it tells the asker to do.
#pragma once

#include <optional>
#include <span>

#include <madbind/address.hpp>
#include <madbind/message.hpp>

namespace madbind::txn {

/// Whether method, attribute and modifier are those of an answer to `request`.
bool answers(const wire::mad_header& request, const wire::mad_header& reply) noexcept;

/// It answers the request, and is neither BUSY nor a redirect nor any other refusal.
[[nodiscard]] bool is_plain_success(const wire::mad_header& request, const wire::mad_header& reply) noexcept;
bool is_busy(const message& reply) noexcept;
bool is_redirect(const message& reply) noexcept;

/// Where a redirect points, or nothing if this port cannot send there without asking the SA for a path.
std::optional<address> redirect_target(const message& reply, const address& asked, std::span<const pkey> pkeys);

}  // namespace madbind::txn
