#include "transport/sim/host/protocol.hpp"

namespace madbind::sim::protocol {

flat_address flatten(const address& from) noexcept {
  const global_route grh = from.grh.value_or(global_route{});
  return {.gid_prefix = grh.gid.prefix,
          .gid_guid = raw(grh.gid.guid),
          .qp = raw(from.qp),
          .qkey = from.qkey,
          .flow_label = grh.flow_label,
          .lid = raw(from.lid),
          .pkey_index = from.pkey_index,
          .service_level = from.service_level,
          .path_bits = from.path_bits,
          .has_grh = static_cast<std::uint8_t>(from.grh.has_value()),
          .traffic_class = grh.traffic_class,
          .hop_limit = grh.hop_limit,
          .local_gid_index = grh.local_gid_index};
}

address restore(const flat_address& from) noexcept {
  address to{.lid = lid{from.lid},
             .qp = queue_pair{from.qp},
             .qkey = from.qkey,
             .pkey_index = from.pkey_index,
             .service_level = from.service_level,
             .path_bits = from.path_bits};
  if (from.has_grh != 0) {
    to.grh = {{from.gid_prefix, guid{from.gid_guid}},
              from.flow_label,
              from.traffic_class,
              from.hop_limit,
              from.local_gid_index};
  }
  return to;
}

flat_port flatten(const port_info& from) noexcept {
  flat_port to{.guid = raw(from.guid),
               .node_guid = raw(from.node_guid),
               .subnet_prefix = from.gid.prefix,
               .lid = raw(from.lid),
               .sm_lid = raw(from.sm_lid),
               .number = from.number,
               .state = raw(from.state),
               .lmc = from.lmc,
               .sm_service_level = from.sm_service_level,
               .pkeys = {}};
  for (std::size_t index = 0; index < std::min(from.pkeys.size(), to.pkeys.size()); ++index) {
    to.pkeys[index] = raw(from.pkeys[index]);
  }
  return to;
}

port_info restore(const flat_port& from) {
  port_info to{.device = std::string{device_name},
               .number = from.number,
               .guid = guid{from.guid},
               .node_guid = guid{from.node_guid},
               .state = port_state{from.state},
               .lid = lid{from.lid},
               .lmc = from.lmc,
               .sm_lid = lid{from.sm_lid},
               .sm_service_level = from.sm_service_level,
               .gid = {from.subnet_prefix, guid{from.guid}}};
  for (const std::uint16_t key : from.pkeys) to.pkeys.push_back(pkey{key});
  return to;
}

flat_agent flatten(const agent_spec& from) {
  flat_agent to{
      .methods = {}, .oui = from.oui, .mgmt_class = raw(from.mgmt_class), .class_version = from.class_version};
  for (std::uint8_t number = 0; number < 128; ++number) {
    if (from.methods.contains(method{number})) to.methods[number / 64] |= std::uint64_t{1} << number % 64;
  }
  return to;
}

agent_spec restore(const flat_agent& from) {
  agent_spec to{.mgmt_class = mgmt_class{from.mgmt_class}, .class_version = from.class_version, .oui = from.oui};
  for (std::uint8_t number = 0; number < 128; ++number) {
    if ((from.methods[number / 64] >> number % 64 & 1U) != 0) to.methods.insert(method{number});
  }
  return to;
}

}  // namespace madbind::sim::protocol
