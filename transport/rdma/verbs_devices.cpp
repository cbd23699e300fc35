#include "transport/rdma/verbs_devices.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstring>
#include <span>
#include <tuple>

#include "transport/ib/link_rate.hpp"
#include "transport/rdma/device_errors.hpp"

namespace madbind::verbs {
namespace {

class device_list {
public:
  explicit device_list(const library& verbs) : list_{verbs.get_device_list(&count_), verbs.free_device_list} {}

  [[nodiscard]] std::span<ibv_device*> devices() const noexcept {
    return {list_.get(), list_ ? static_cast<std::size_t>(count_) : 0};
  }

private:
  int count_ = 0;
  std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list_;
};

/// Newer versions of libibverbs have a field, active_speed_ex, after the last that our headers may know. The older
/// field stops at NDR.
std::uint32_t active_speed(ibv_context& device, std::uint8_t number, const ibv_port_attr& port) noexcept {
  constexpr std::uint8_t ndr = 128;
  if (port.active_speed != ndr) return port.active_speed;
  constexpr std::size_t offset = offsetof(ibv_port_attr, port_cap_flags2) + sizeof(std::uint32_t);
  std::array<ibv_port_attr, 2> wider{};
  std::uint32_t extended = 0;
  const verbs_context* const provider = verbs_get_ctx_op(&device, query_port);
  if (provider != nullptr && provider->query_port(&device, number, wider.data(), offset + sizeof(extended)) == 0)
    std::memcpy(&extended, std::as_bytes(std::span{wider}).subspan(offset).data(), sizeof(extended));
  return extended != 0 ? extended : port.active_speed;
}

/// `width` is as in PortInfo, and `speed` has the bit of a link_speed. One that is too new gives 0.
double gigabits_of(std::uint8_t width, std::uint32_t speed) noexcept {
  const int bit = std::countr_zero(speed);
  return width == 0 || bit > raw(link_speed::xdr) ? 0 : gigabits({ib::widest_in(width), static_cast<link_speed>(bit)});
}

}  // namespace

ibv_gid to_verbs(const gid& from) noexcept {
  ibv_gid made{};
  made.global.subnet_prefix = htobe64(from.prefix);
  made.global.interface_id = htobe64(raw(from.guid));
  return made;
}

ibv_ah_attr to_verbs(const address& to, std::uint8_t port) noexcept {
  ibv_ah_attr route{};
  route.dlid = raw(to.lid);
  route.sl = to.service_level;
  route.src_path_bits = to.path_bits;
  route.port_num = port;
  if (!to.grh) return route;
  route.is_global = 1;
  route.grh = {to_verbs(to.grh->gid), to.grh->flow_label, to.grh->local_gid_index, to.grh->hop_limit,
               to.grh->traffic_class};
  return route;
}

result<owned<ibv_context>> open_device(const library& verbs, const std::string& name) {
  const device_list all{verbs};
  for (ibv_device* device : all.devices()) {
    if (name != std::data(device->name)) continue;
    owned<ibv_context> opened{verbs.open_device(device), verbs.close_device};
    if (!opened) return rdma::open_error("/dev/infiniband/uverbs*", errno);
    return opened;
  }
  return error{errc::no_such_port, "the device has gone"};
}

std::optional<ibv_port_attr> query_port(const library& verbs, ibv_context& device, std::uint8_t number) {
  ibv_port_attr port{};
  // The exported function fills in the start of the struct, which has all that is needed here.
  if (verbs.query_port(&device, number, reinterpret_cast<_compat_ibv_port_attr*>(&port)) != 0) return std::nullopt;
  return port;
}

std::optional<port_info> read_port(const library& verbs, ibv_context& device, std::uint8_t number) {
  const std::optional<ibv_port_attr> queried = query_port(verbs, device, number);
  ibv_device_attr adapter{};
  if (!queried || verbs.query_device(&device, &adapter) != 0) return std::nullopt;
  const ibv_port_attr& port = *queried;
  ibv_gid first{};
  verbs.query_gid(&device, number, 0, &first);  // An Ethernet port that is down has none.
  const guid own{be64toh(first.global.interface_id)};
  port_info info{
      .device = std::data(device.device->name),
      .number = number,
      .guid = own,
      .node_guid = guid{be64toh(adapter.node_guid)},
      .link_layer = port.link_layer == IBV_LINK_LAYER_ETHERNET ? link_layer::ethernet : link_layer::infiniband,
      .state = port_state{static_cast<std::uint8_t>(std::clamp(port.state, IBV_PORT_DOWN, IBV_PORT_ACTIVE))},
      .lid = lid{port.lid},
      .lmc = port.lmc,
      .sm_lid = lid{port.sm_lid},
      .sm_service_level = port.sm_sl,
      .gid = {be64toh(first.global.subnet_prefix), own},
      .qp = {}};
  for (int index = 0; index < port.pkey_tbl_len; ++index) {
    __be16 key = 0;
    verbs.query_pkey(&device, number, index, &key);
    info.pkeys.push_back(pkey{be16toh(key)});
  }
  info.mtu = static_cast<std::uint16_t>(bytes_in(static_cast<mtu>(port.active_mtu)));
  info.rate_gbps = gigabits_of(port.active_width, active_speed(device, number, port));
  info.grh_required = (port.flags & IBV_QPF_GRH_REQUIRED) != 0;
  return info;
}

result<std::vector<port_info>> list_ports(const library& verbs) {
  std::vector<port_info> ports;
  const device_list all{verbs};
  for (ibv_device* device : all.devices()) {
    if (device->transport_type != IBV_TRANSPORT_IB) continue;
    const owned<ibv_context> opened{verbs.open_device(device), verbs.close_device};
    ibv_device_attr adapter{};
    if (!opened || verbs.query_device(opened.get(), &adapter) != 0)
      ports.push_back({.device = std::data(device->name), .number = 1, .unreadable = true});
    for (unsigned number = 1; number <= adapter.phys_port_cnt; ++number) {
      if (auto port = read_port(verbs, *opened, static_cast<std::uint8_t>(number))) ports.push_back(std::move(*port));
    }
  }
  if (ports.empty()) return rdma::no_device_error("ib_uverbs");
  // As libibumad does.
  std::ranges::sort(ports, {}, [](const port_info& port) { return std::tie(port.device, port.number); });
  return ports;
}

}  // namespace madbind::verbs
