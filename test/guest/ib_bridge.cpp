// ib_bridge SPEC NODE...: inside the guest, runs the fabric "guest" and joins those nodes to the vib module's devices.
#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstring>
#include <iostream>
#include <list>

#include "transport/sim/served/server.hpp"
#include "vib/wire.h"

namespace madbind::sim {
namespace {

static_assert(VIB_GUIDS == guids_per_port && VIB_PKEYS == usual_capacities.pkeys);

void require(bool worked, std::string_view doing) {
  if (!worked) throw failure{base::errno_error(doing)};
}

address peer_in(const vib_record& from) {
  address peer{lid{from.peer_lid}, queue_pair{from.peer_qp}, from.qkey,
               from.pkey_index,    from.service_level,       from.path_bits};
  if (from.has_grh == 0) return peer;
  peer.grh = {
      {from.peer_prefix, guid{from.peer_guid}}, from.flow_label, from.traffic_class, from.hop_limit, from.gid_index};
  return peer;
}

wire::mad& mad_in(vib_record& record) {
  return wire::view<wire::mad>(std::as_writable_bytes(std::span<__u8>{record.mad}));
}

class guest_port final : public raw_host {
public:
  guest_port(int file, std::uint8_t device, port& end) : file_{file}, device_{device}, end_{end} {
    port_changed(false);
  }

  [[nodiscard]] bool is_meant_by(const vib_record& record) const {
    return record.device == device_ && record.port == end_.number;
  }

  void serve(model& fabric, vib_record& record) {
    switch (record.kind) {
      case VIB_PACKET: return fabric.send_raw(end_, queue_pair{record.own_qp}, peer_in(record), mad_in(record));
      case VIB_ASK_AGENT: record.value = raw(fabric.ask_agent(end_, lid{record.peer_lid}, mad_in(record))); break;
      case VIB_SET_SM: fabric.change_sm_bit(end_, record.value != 0); break;
      default:
        has_qp0 = record.value == VIB_HOST_WITH_QP0;
        fabric.set_host(end_, record.value == VIB_NO_HOST ? nullptr : this);
    }
    if (record.kind != VIB_ASK_AGENT) port_changed(false);
    record.kind = VIB_ANSWER;
    write(record);
  }

  void receive(const packet& arrived, const address& source) override {
    const capture::global_header grh = arrived.grh.value_or(capture::global_header{});
    vib_record record{};
    mad_in(record) = arrived.mad;
    record.device = device_;
    record.port = end_.number;
    record.peer_lid = raw(source.lid);
    record.peer_qp = raw(source.qp);
    record.own_qp = raw(arrived.destination_qp);
    record.qkey = arrived.qkey;
    record.pkey_index = source.pkey_index;
    record.service_level = source.service_level;
    record.path_bits = source.path_bits;
    record.has_grh = arrived.grh ? 1 : 0;
    record.peer_prefix = grh.source.prefix;
    record.peer_guid = raw(grh.source.guid);
    record.own_prefix = grh.destination.prefix;
    record.own_guid = raw(grh.destination.guid);
    record.flow_label = grh.flow_label;
    record.traffic_class = grh.traffic_class;
    record.hop_limit = grh.hop_limit;
    write(record);
  }

  void port_changed(bool reregister) override {
    const sim::node& node = *end_.node;
    vib_port now{};
    now.device = device_;
    now.number = end_.number;
    now.port_count = static_cast<std::uint8_t>(node.port_count());
    now.node_guid = raw(node.guid);
    now.system_guid = raw(node.system_guid);
    now.vendor_id = node.vendor_id;
    now.device_id = node.device_id;
    node.description.copy(std::data(now.description), sizeof(now.description));
    now.prefix = end_.info.subnet_prefix;
    for (std::uint8_t index = 0; auto& entry : now.guids) entry = raw(gid_at(end_, index++).guid);
    for (std::uint8_t index = 0; auto& entry : now.pkeys) entry = raw(end_.pkey_at(index++));
    now.capabilities = end_.info.capabilities;
    now.state = raw(end_.state());
    now.physical_state = raw(end_.physical());
    now.lid = end_.info.lid;
    now.lmc = end_.lmc();
    now.sm_lid = end_.info.sm_lid;
    now.sm_service_level = port_bits::sm_sl.in(end_.info);
    now.mtu = port_bits::neighbor_mtu.in(end_.info);
    now.width = std::max<std::uint8_t>(end_.info.width_active, 1);  // sysfs shows no rate for a width of 0.
    now.speed = static_cast<std::uint16_t>(1U << raw(end_.active_rate().speed));
    now.reregister = reregister ? 1 : 0;
    require(::ioctl(file_, VIB_DESCRIBE_PORT, &now) == 0, "a guest has at most 8 devices, of at most 4 ports");
  }

private:
  void write(const vib_record& record) const {
    require(::write(file_, &record, sizeof(record)) == sizeof(record), "cannot write to /dev/vib");
  }

  int file_;
  std::uint8_t device_;
  port& end_;
};

class bridge final : public server_extension {
public:
  explicit bridge(std::span<char*> nodes) : nodes_{nodes} { require(static_cast<bool>(file_), "cannot open /dev/vib"); }

  [[nodiscard]] int descriptor() const override { return file_.get(); }

  void start(model& fabric) override {
    std::vector<node_index> taken;
    for (const std::string name : nodes_) {
      const node_index index = fabric.hardware().find(name).value().node;
      const sim::node& node = fabric.hardware().nodes[index];
      if (node.type != node_type::channel_adapter) throw std::runtime_error{name + " is not a channel adapter"};
      if (std::ranges::count(taken, index) != 0) throw std::runtime_error{name + " is given twice"};
      for (unsigned number = 1; number <= node.port_count(); ++number) {
        ports_.emplace_back(file_.get(), static_cast<std::uint8_t>(taken.size()),
                            *fabric.hardware().end_port({index, static_cast<std::uint8_t>(number)}));
      }
      taken.push_back(index);
    }
  }

  void serve(model& fabric) override {
    const ssize_t size = ::read(file_.get(), batch_.data(), sizeof(batch_));
    require(size >= 0, "cannot read /dev/vib");
    for (vib_record& next : std::span{batch_}.first(static_cast<std::size_t>(size) / sizeof(vib_record))) {
      std::ranges::find_if(ports_, [&next](const guest_port& one) {
        return one.is_meant_by(next);
      })->serve(fabric, next);
    }
  }

private:
  std::span<char*> nodes_;
  base::unique_fd file_{::open("/dev/vib", O_RDWR | O_CLOEXEC)};
  std::list<guest_port> ports_;
  std::array<vib_record, 64> batch_{};
};

}  // namespace
}  // namespace madbind::sim

int main(int count, char** words) try {
  using namespace madbind::sim;
  const std::span arguments{words, static_cast<std::size_t>(count)};
  if (count < 3) throw std::runtime_error{"usage: ib_bridge SPEC NODE..."};
  bridge kernel{arguments.subspan(2)};
  const auto fabric =
      server::start(load_topology(arguments[1], {}).value(), {.name = "guest", .beside = &kernel}).value();
  std::cout << "ready\n" << std::flush;
  for (;;) ::pause();
} catch (const std::exception& problem) {
  std::cerr << "ib-guest: " << problem.what() << '\n';
  return 1;
}
