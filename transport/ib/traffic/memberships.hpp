// Who is in which partition, by the tables or by a file.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <madbind/detail/pkeys.hpp>
#include <madbind/inspect/traffic.hpp>

namespace madbind::inspect {

enum class membership : std::uint8_t { none, limited, full };

constexpr bool can_talk(membership one, membership other) noexcept {
  return one != membership::none && other != membership::none && (one == membership::full || other == membership::full);
}

constexpr membership membership_by(pkey entry) noexcept {
  return detail::is_full_member(entry) ? membership::full : membership::limited;
}

/// As in "a full member". For none it is "a member", which the sentence must deny.
std::string_view words_for(membership how, bool is_plural);
/// As in 0x7fff.
std::string pkey_text(pkey key);

using member_table = std::map<port_ref, membership>;
/// By P_Key, without the bit of a full member.
using member_tables = std::map<pkey, member_table>;

inline membership membership_in(const member_table& members, port_ref end) {
  const auto found = members.find(end);
  return found == members.end() ? membership::none : found->second;
}

member_tables members_of(const snapshot& fabric);

/// What OpenSM makes of its partition file on one fabric.
struct partition_plan {
  struct partition {
    std::string name;
    bool has_chosen_key = false;  ///< The file gives it none.
    member_table members{};
  };

  std::map<pkey, partition> partitions;
  std::vector<guid> absent;
  std::vector<std::string> warnings;
};

/// With no plan, nothing is expected.
result<partitioning> partitioning_of(const snapshot& fabric, const partition_plan* plan);

}  // namespace madbind::inspect
