#include <algorithm>

#include <madbind/port.hpp>

namespace madbind {

address port_info::sm_address() const noexcept {
  // The SA is in the default partition. Full membership if this port has it, else limited.
  auto entry = std::ranges::find(pkeys, default_pkey);
  if (entry == pkeys.end()) entry = std::ranges::find(pkeys, pkey{0x7fff});
  return {.lid = sm_lid,
          .pkey_index = static_cast<std::uint16_t>(entry == pkeys.end() ? 0 : entry - pkeys.begin()),
          .service_level = sm_service_level};
}

}  // namespace madbind
