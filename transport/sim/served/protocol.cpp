#include "transport/sim/served/protocol.hpp"

namespace madbind::sim::protocol {
namespace {

template <class Choice>
std::int32_t number_of(const std::optional<Choice>& choice) noexcept {
  return choice ? raw(*choice) : -1;
}

template <class Choice>
std::optional<Choice> choice_in(std::int32_t number) noexcept {
  return number < 0 ? std::nullopt : std::optional{static_cast<Choice>(number)};
}

}  // namespace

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

flat_opening flatten(const opening& from) noexcept {
  return {from.family, raw(from.private_partition.value_or(pkey{})),
          static_cast<std::uint8_t>(from.private_partition.has_value())};
}

opening restore(const flat_opening& from) noexcept {
  return {from.is_private == 0 ? std::nullopt : std::optional{pkey{from.partition}}, from.family};
}

flat_client flatten(const client_info& from) noexcept {
  flat_client to{{},
                 raw(from.port),
                 from.sent,
                 from.received,
                 from.dropped,
                 from.process,
                 raw(from.qp),
                 from.port_number,
                 static_cast<std::uint8_t>(from.is_sm),
                 {}};
  to.node.assign(from.node);
  for (const mgmt_class of : from.classes) to.classes[raw(of) / 64] |= std::uint64_t{1} << raw(of) % 64;
  return to;
}

client_info restore(const flat_client& from) {
  client_info to{from.process,
                 std::string{from.node.view()},
                 guid{from.port},
                 from.port_number,
                 queue_pair{from.qp},
                 from.is_sm != 0,
                 {},
                 from.sent,
                 from.received,
                 from.dropped};
  for (unsigned of = 0; of < 256; ++of) {
    if ((from.classes[of / 64] >> of % 64 & 1U) != 0) to.classes.push_back(static_cast<mgmt_class>(of));
  }
  return to;
}

request flatten(const fault& from) noexcept {
  request to{.verb = verb::apply_fault,
             .fault = {.probability = from.probability,
                       .nanoseconds = from.time.count(),
                       .value = from.value,
                       .capacities = from.capacities,
                       .skip = from.only.skip,
                       .count = from.only.count,
                       .mgmt_class = number_of(from.only.of),
                       .attribute = number_of(from.only.about),
                       .method = number_of(from.only.asking),
                       .kind = raw(from.kind),
                       .port = from.port,
                       .other_port = from.other_port,
                       .which = from.which,
                       .rate = {},
                       .other_node = {}}};
  to.fault.other_node.assign(from.other_node);
  to.fault.rate.assign(from.rate);
  to.name.assign(from.node);
  return to;
}

fault restore(const request& from) noexcept {
  const flat_fault& flat = from.fault;
  return {.kind = fault_kind{flat.kind},
          .node = from.name.view(),
          .port = flat.port,
          .only = {choice_in<mgmt_class>(flat.mgmt_class), choice_in<attribute>(flat.attribute),
                   choice_in<method>(flat.method), flat.skip, flat.count},
          .which = flat.which,
          .probability = flat.probability,
          .time = duration{flat.nanoseconds},
          .value = flat.value,
          .rate = flat.rate.view(),
          .other_node = flat.other_node.view(),
          .other_port = flat.other_port,
          .capacities = flat.capacities};
}

}  // namespace madbind::sim::protocol
