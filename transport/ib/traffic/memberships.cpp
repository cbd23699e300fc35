#include "transport/ib/traffic/memberships.hpp"

#include <fmt/core.h>

#include "transport/ib/audit/forwarding.hpp"

namespace madbind::inspect {

std::string_view words_for(membership how, bool is_plural) {
  if (how == membership::full) return is_plural ? "full members" : "a full member";
  if (how == membership::limited) return is_plural ? "limited members" : "a limited member";
  return is_plural ? "members" : "a member";
}

std::string pkey_text(pkey key) { return fmt::format("{:#06x}", raw(key)); }

member_tables members_of(const snapshot& fabric) {
  member_tables found;
  for (const port_ref end : end_ports_of(fabric)) {
    for (const pkey key : usable_keys_of(fabric, end)) found[base_of(key)][end] = membership_by(key);
  }
  return found;
}

}  // namespace madbind::inspect
