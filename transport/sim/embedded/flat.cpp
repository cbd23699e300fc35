#include "transport/sim/embedded/flat.hpp"

#include "transport/base/environment.hpp"
#include "transport/capture/pcap_file.hpp"
#include "transport/sim/fabric/performance_agent.hpp"

namespace madbind::sim {

flat_port flatten(const port& end, queue_pair qp) noexcept {
  const topology::node& node = *end.node->description;
  flat_port to{.guid = raw(end.guid),
               .node_guid = raw(node.guid),
               .subnet_prefix = end.info.subnet_prefix,
               .lid = end.info.lid,
               .sm_lid = end.info.sm_lid,
               .number = end.number,
               .state = raw(end.state()),
               .lmc = end.lmc(),
               .sm_service_level = port_bits::sm_sl.in(end.info),
               .pkeys = {},
               .system_guid = raw(node.system_guid),
               .qp = raw(qp),
               .capabilities = end.info.capabilities,
               .device_id = node.device_id,
               .mtu = static_cast<std::uint16_t>(128U << port_bits::neighbor_mtu.in(end.info)),
               .pkey_count = static_cast<std::uint8_t>(node.capacities.pkeys),
               .node_type = raw(node.type),
               .physical_state = raw(end.physical()),
               .rate = end.active_rate()};
  for (std::size_t index = 0; index < to.pkey_count; ++index) to.pkeys[index] = raw(end.pkey_at(index));
  return to;
}

flat_details details_of(const port& end) {
  flat_details to{.port = flatten(end), .guids = {}, .counters = {}, .description = {}};
  for (std::uint8_t index = 0; index < guids_per_port; ++index) to.guids.at(index) = raw(gid_at(end, index).guid);
  std::ranges::transform(detailed_counters, to.counters.begin(),
                         [&end](const auto& counter) { return extended_counter(end, counter.second); });
  end.node->description->description.copy(to.description.data(), to.description.size());
  return to;
}

port_info restore(const flat_port& from) {
  port_info to{.device = base::simulated_device(),
               .number = from.number,
               .guid = guid{from.guid},
               .node_guid = guid{from.node_guid},
               .state = port_state{from.state},
               .lid = lid{from.lid},
               .lmc = from.lmc,
               .sm_lid = lid{from.sm_lid},
               .sm_service_level = from.sm_service_level,
               .gid = {from.subnet_prefix, guid{from.guid}},
               .qp = queue_pair{from.qp},
               .mtu = from.mtu,
               .rate_gbps = gigabits(from.rate)};
  for (const std::uint16_t key : pkeys_of(from)) to.pkeys.push_back(pkey{key});
  return to;
}

result<statistics> restore(const flat_report& from) {
  if (from.capture_failure != 0) return capture::incomplete_capture(from.capture_failure);
  return from.stats;
}

}  // namespace madbind::sim
