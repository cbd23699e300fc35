#include <algorithm>

#include <madbind/port.hpp>
#include <madbind/transport.hpp>

namespace madbind {

bool agent_spec::claims(const wire::mad& request) const {
  const wire::mad_header& header = request.header;
  return header.mgmt_class == mgmt_class && header.class_version == class_version && methods.contains(header.method) &&
         (!has_oui(mgmt_class) || wire::view<wire::vendor_header>(wire::bytes_of(request)).oui == oui);
}

bool agent_spec::conflicts_with(const agent_spec& other) const noexcept {
  return other.mgmt_class == mgmt_class && other.class_version == class_version && methods.overlaps(other.methods) &&
         (!has_oui(mgmt_class) || other.oui == oui);
}

address port_info::sm_address() const noexcept {
  // The SA is in the default partition. Full membership if this port has it, else limited.
  auto entry = std::ranges::find(pkeys, default_pkey);
  if (entry == pkeys.end()) entry = std::ranges::find(pkeys, pkey{0x7fff});
  return {.lid = sm_lid,
          .pkey_index = static_cast<std::uint16_t>(entry == pkeys.end() ? 0 : entry - pkeys.begin()),
          .service_level = sm_service_level};
}

}  // namespace madbind
