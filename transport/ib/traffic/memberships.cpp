#include "transport/ib/traffic/memberships.hpp"

#include <fmt/core.h>

#include "transport/ib/audit/forwarding.hpp"

namespace madbind::inspect {

std::string_view words_for(membership how, bool is_plural) {
  if (how == membership::full) return is_plural ? "full members" : "a full member";
  if (how == membership::limited) return is_plural ? "limited members" : "a limited member";
  return is_plural ? "no members" : "no member";
}

std::string pkey_text(pkey key) { return fmt::format("{:#06x}", raw(key)); }

std::vector<pkey> usable_keys_of(const snapshot& fabric, port_ref end) {
  std::map<pkey, pkey> best;
  for (const pkey key : fabric.at(end).pkeys) {
    if (base_of(key) != pkey{0} && passes_gate(fabric, end, key))
      best[base_of(key)] = std::max(best[base_of(key)], key);
  }
  std::vector<pkey> keys;
  keys.reserve(best.size());
  for (const auto& [partition, key] : best) keys.push_back(key);
  return keys;
}

member_tables members_of(const snapshot& fabric) {
  member_tables found;
  for (const port_ref end : end_ports_of(fabric)) {
    for (const pkey key : usable_keys_of(fabric, end)) found[base_of(key)][end] = membership_by(key);
  }
  return found;
}

}  // namespace madbind::inspect
