#include "transport/umad/port_list.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <span>

#include "transport/rdma/device_errors.hpp"

namespace madbind::umad {
namespace {

constexpr std::uint32_t sm_disabled = 0x400;

port_info describe(const umad_port_t& port, std::string device, guid node) {
  const guid own{be64toh(port.port_guid)};
  // Past Active there is only ActiveDefer, a brief fault of an active link.
  const unsigned state = std::clamp<unsigned>(port.state, raw(port_state::down), raw(port_state::active));
  const bool ethernet = std::strncmp(std::data(port.link_layer), "Ethernet", sizeof(port.link_layer)) == 0;
  port_info info{.device = std::move(device),
                 .number = static_cast<std::uint8_t>(port.portnum),
                 .guid = own,
                 .node_guid = node,
                 .link_layer = ethernet ? link_layer::ethernet : link_layer::infiniband,
                 .state = port_state{static_cast<std::uint8_t>(state)},
                 .lid = lid{static_cast<std::uint16_t>(port.base_lid)},
                 .lmc = static_cast<std::uint8_t>(port.lmc & 7),
                 .sm_lid = lid{static_cast<std::uint16_t>(port.sm_lid)},
                 .sm_service_level = static_cast<std::uint8_t>(port.sm_sl),
                 .gid = {be64toh(port.gid_prefix), own},
                 .rate_gbps = port.rate == 2 ? 2.5 : port.rate};
  for (const std::uint16_t key : std::span{port.pkeys, port.pkeys_size}) info.pkeys.push_back(pkey{key});
  return info;
}

std::vector<std::string> device_names(const library& umad) {
  std::vector<std::string> names;
  umad_device_node* list = umad.get_ca_device_list();
  for (const umad_device_node* node = list; node != nullptr; node = node->next) names.emplace_back(node->ca_name);
  umad.free_ca_device_list(list);
  std::ranges::sort(names);  // As libibumad does, so that the default is the same: mlx5_10 comes before mlx5_2.
  return names;
}

void add_ports(const library& umad, const std::string& device, std::vector<local_port>& ports) {
  umad_ca_t adapter{};
  if (umad.get_ca(device.c_str(), &adapter) < 0) {
    ports.push_back({.info = {.device = device, .number = 1, .unreadable = true}, .smi = {}});
    return;
  }
  for (const umad_port_t* port : adapter.ports) {
    if (port == nullptr) continue;
    local_port& added = ports.emplace_back(local_port{describe(*port, device, guid{be64toh(adapter.node_guid)}), {}});
    if (added.info.link_layer == link_layer::infiniband && (be32toh(port->capmask) & sm_disabled) == 0) {
      added.smi = {device, added.info.number};
    }
  }
  umad.release_ca(&adapter);
}

// The halves share a port GUID, and the one for general services says that it has no SM. The other may have a port
// for each plane, of which the first that is not down serves.
void join_split_ports(std::vector<local_port>& ports) {
  std::map<guid, local_port*> lacking_smi;
  for (local_port& port : ports) {
    if (!port.smi && port.info.link_layer == link_layer::infiniband && port.info.guid != guid{}) {
      lacking_smi.emplace(port.info.guid, &port);
    }
  }
  std::vector<const local_port*> listed;
  std::vector<const local_port*> planes;
  for (const local_port& port : ports) {
    const auto twin = lacking_smi.find(port.info.guid);
    (twin == lacking_smi.end() || !port.smi ? listed : planes).push_back(&port);
  }
  for (const bool down : {false, true}) {
    for (const local_port* plane : planes) {
      auto& smi = lacking_smi.at(plane->info.guid)->smi;
      if (!smi && (plane->info.state == port_state::down) == down) smi = plane->smi;
    }
  }
  std::vector<local_port> joined;
  joined.reserve(listed.size());
  for (const local_port* port : listed) joined.push_back(*port);
  ports = std::move(joined);
}

}  // namespace

result<std::vector<local_port>> list_ports(const library& umad) {
  umad.init();
  std::vector<local_port> ports;
  for (const std::string& device : device_names(umad)) add_ports(umad, device, ports);
  if (ports.empty()) return rdma::no_device_error("ib_umad");
  join_split_ports(ports);
  return ports;
}

std::optional<port_info> read_again(const library& umad, const port_info& before) {
  umad_port_t port{};
  if (umad.get_port(before.device.c_str(), before.number, &port) < 0) return std::nullopt;
  port_info now = describe(port, before.device, before.node_guid);
  now.grh_required = before.grh_required;
  umad.release_port(&port);
  return now;
}

}  // namespace madbind::umad
