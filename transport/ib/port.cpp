#include <madbind/detail/pkeys.hpp>
#include <madbind/port.hpp>
#include <madbind/transport.hpp>
#include <madbind/wire/sa.hpp>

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
  address sm{.lid = sm_lid,
             .pkey_index = detail::pkey_index(pkeys, default_pkey).value_or(0),
             .service_level = sm_service_level};
  if (grh_required && link_layer == link_layer::infiniband)
    sm.grh = {.gid = {gid.prefix, wire::sa_guid}, .hop_limit = 1};
  return sm;
}

}  // namespace madbind
