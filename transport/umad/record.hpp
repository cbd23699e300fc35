// What a umad device reads and writes.
#pragma once

#include <infiniband/umad.h>

#include <cstdint>

#include <madbind/address.hpp>

namespace madbind::umad {

/// What comes before the MAD in every read and write: ib_user_mad_t, less its flexible array.
struct record_header {
  std::uint32_t agent;
  std::uint32_t status;
  std::uint32_t timeout_ms;
  std::uint32_t retries;
  std::uint32_t length;
  ib_mad_addr_t address;
};
static_assert(sizeof(record_header) == 64);

inline ib_mad_addr_t device_address(const address& to, bool smp) noexcept {
  ib_mad_addr_t made{};
  made.qpn = htobe32(smp ? 0 : raw(to.qp));
  made.qkey = htobe32(smp ? 0 : to.qkey);
  made.lid = htobe16(raw(to.lid));
  made.sl = to.service_level;
  made.path_bits = to.path_bits;
  made.pkey_index = to.pkey_index;
  if (!to.grh || smp) return made;
  made.grh_present = 1;
  made.gid_index = to.grh->local_gid_index;
  made.hop_limit = to.grh->hop_limit;
  made.traffic_class = to.grh->traffic_class;
  made.flow_label = htobe32(to.grh->flow_label);
  made.ib_gid.global.subnet_prefix = htobe64(to.grh->gid.prefix);
  made.ib_gid.global.interface_id = htobe64(raw(to.grh->gid.guid));
  return made;
}

inline address source_of(const ib_mad_addr_t& from, bool smp) noexcept {
  address made{.lid = lid{be16toh(from.lid)},
               .qp = queue_pair{smp ? 0 : be32toh(from.qpn)},
               .qkey = smp ? 0 : general_services_qkey,
               .pkey_index = from.pkey_index,
               .service_level = from.sl,
               .path_bits = from.path_bits};
  if (from.grh_present == 0) return made;
  const gid peer{be64toh(from.ib_gid.global.subnet_prefix), guid{be64toh(from.ib_gid.global.interface_id)}};
  made.grh = {peer, be32toh(from.flow_label), from.traffic_class, from.hop_limit, from.gid_index};
  return made;
}

}  // namespace madbind::umad
