// The Notice attribute, which a Trap and a Report carry.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <madbind/wire/bits.hpp>
#include <madbind/wire/mad.hpp>

namespace madbind::wire {

/// As an SMP has it.
struct notice {
  std::uint8_t generic_type;  ///< 1 and 7 bits.
  be24 producer;
  be16 trap_number;
  be16 issuer_lid;
  be16 toggle_count;
  std::array<std::byte, 54> details;  ///< In one of the layouts below, by the trap's number.
};

/// As the SA forwards it.
struct reported_notice {
  wire::notice notice;
  wire::gid issuer_gid;
};

namespace notice_bits {
inline constexpr bits<notice, bool> generic{offsetof(notice, generic_type), 0, 1};
inline constexpr bits<notice> type{offsetof(notice, generic_type), 1, 7};
}  // namespace notice_bits

namespace trap_details {

/// Traps 64 to 67.
struct service {
  padding<6> reserved;
  wire::gid subject;
};

/// Trap 128.
struct link_state {
  be16 lid;
};

/// Traps 129 to 131. Traps 144 and 145 have their LID in the same place.
struct port {
  be16 reserved;
  be16 lid;
  std::uint8_t number;
};

/// Trap 144.
struct capabilities {
  be16 reserved;
  be16 lid;
  be16 other_changes;
  be32 mask;
  be16 change_flags;
  be16 mask2;
};

/// Trap 256.
struct bad_m_key {
  be16 reserved;
  be16 source;
  be16 dr_slid;
  madbind::method method;
  std::uint8_t reserved2;
  be16 attribute;
  be32 modifier;
  be64 m_key;
  std::uint8_t reserved3;
  std::uint8_t directed_truncated_hops;  ///< 1, 1 and 6 bits.
  std::array<std::uint8_t, 30> return_path;
};

/// Traps 257 and 258.
struct bad_key {
  be16 reserved;
  be16 source;
  be16 destination;
  be32 key;
  be32 level_source_qp;  ///< 4, 4 reserved and 24 bits.
  be32 destination_qp;
  wire::gid source_gid;
  wire::gid destination_gid;
};

/// Trap 259.
struct bad_key_at_switch {
  be16 valid;  ///< A bit for each of the next eight values, from the top.
  be16 source;
  be16 destination;
  be16 key;
  be32 level_source_qp;  ///< 4, 4 reserved and 24 bits.
  be32 destination_qp;
  wire::gid source_gid;
  wire::gid destination_gid;
  be16 switch_lid;
  std::uint8_t port;
};

}  // namespace trap_details

static_assert(sizeof(notice) == 64 && sizeof(reported_notice) == 80);

}  // namespace madbind::wire
