#include "transport/sim/fabric/port_status.hpp"

#include <algorithm>

#include "transport/sim/fabric/performance_agent.hpp"

namespace madbind::sim {

port_info info_of(const port& end, queue_pair qp) {
  port_info made{.number = end.number,
                 .guid = end.guid,
                 .node_guid = end.node->guid,
                 .state = end.state(),
                 .lid = end.lid(),
                 .lmc = end.lmc(),
                 .sm_lid = end.sm_lid(),
                 .sm_service_level = port_bits::sm_sl.in(end.info),
                 .gid = gid_at(end, 0),
                 .pkeys = std::vector<pkey>(end.node->capacities.pkeys),
                 .qp = qp,
                 .mtu = static_cast<std::uint16_t>(bytes_in(mtu{port_bits::neighbor_mtu.in(end.info)})),
                 .rate_gbps = gigabits(end.active_rate())};
  for (std::size_t index = 0; pkey & entry : made.pkeys) entry = end.pkey_at(index++);
  return made;
}

port_status status_of(const port& end) {
  const node& owner = *end.node;
  port_status made{info_of(end, queue_pair{1}),
                   owner.system_guid,
                   end.info.capabilities,
                   owner.device_id,
                   owner.type,
                   end.physical(),
                   end.active_rate(),
                   owner.description,
                   {},
                   {}};
  for (std::uint8_t index = 0; guid & entry : made.guids) entry = gid_at(end, index++).guid;
  std::ranges::transform(detailed_counters, made.counters.begin(),
                         [&end](const auto& counter) { return extended_counter(end, counter.second); });
  return made;
}

}  // namespace madbind::sim
