// A libibumad for a machine that we do not have: 300 adapters, a split one, and some broken ones. It answers every
// request with the device that it went to and the P_Key index that it had.
#include <condition_variable>
#include <cstddef>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#pragma GCC visibility pop

namespace {

struct device {
  std::uint64_t guid = 0;
  unsigned state = 1;
  bool ethernet = false;
  bool sm_disabled = false;
};

const std::map<std::string, device>& devices() {
  static const auto all = [] {
    std::map<std::string, device> made{
        {"a_roce", {1, 4, true}}, {"b_zero", {0, 4}}, {"c_unreadable", {}}, {"d_no_smi", {3, 2, false, true}},
        {"e_failing", {5, 2}},    {"smi0", {9, 1}},   {"smi1", {9, 2}},     {"xdr0", {9, 4, false, true}}};
    for (unsigned number = 0; number < 300; ++number) made["mlx5_" + std::to_string(number)] = {1000U + number};
    return made;
  }();
  return all;
}

struct open_port {
  std::string device;
  std::deque<std::vector<std::byte>> replies{};
  std::uint32_t agents = 0;
};

constexpr int first_port_id = 100'000;  // No real descriptor.
constexpr std::size_t record_size = sizeof(ib_user_mad_t) + 256;
std::mutex mutex;
std::condition_variable replied;
std::deque<open_port> ports;

open_port& port_at(int id) { return ports.at(static_cast<std::size_t>(id - first_port_id)); }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, readability-non-const-parameter): libibumad's.
extern "C" {

int umad_init() { return 0; }

umad_device_node* umad_get_ca_device_list() {
  umad_device_node* head = nullptr;
  for (const auto& [name, unused] : devices()) head = new umad_device_node{head, name.c_str()};
  return head;
}

void umad_free_ca_device_list(umad_device_node* head) {
  while (head != nullptr) delete std::exchange(head, head->next);
}

int umad_get_port(const char* name, int /*number*/, umad_port_t* port) {
  static std::uint16_t default_key = 0xffff;
  const device& found = devices().at(name);
  *port = {};
  port->portnum = 1;
  port->state = found.state;
  port->port_guid = htobe64(found.guid);
  port->capmask = htobe32(found.sm_disabled ? 0x400 : 0);
  port->pkeys_size = 1;
  port->pkeys = &default_key;
  std::strncpy(std::data(port->link_layer), found.ethernet ? "Ethernet" : "InfiniBand", sizeof(port->link_layer) - 1);
  return 0;
}

int umad_release_port(umad_port_t* /*port*/) { return 0; }

int umad_get_ca(const char* name, umad_ca_t* adapter) {
  if (std::string_view{name} == "c_unreadable") return -EIO;
  adapter->ports[1] = new umad_port_t;
  return umad_get_port(name, 1, adapter->ports[1]);
}

int umad_release_ca(umad_ca_t* adapter) {
  delete adapter->ports[1];
  return 0;
}

int umad_open_port(const char* name, int /*number*/) {
  const std::scoped_lock lock{mutex};
  ports.push_back({name});
  return first_port_id + static_cast<int>(ports.size()) - 1;
}

int umad_register2(int id, umad_reg_attr* wanted, std::uint32_t* agent) {
  const std::scoped_lock lock{mutex};
  if ((wanted->mgmt_class & 0x7f) == 1 && devices().at(port_at(id).device).sm_disabled) return EPROTONOSUPPORT;
  *agent = port_at(id).agents++;
  return 0;
}

int umad_send(int id, int /*agent*/, void* sent, int /*length*/, int /*timeout*/, int /*retries*/) {
  const std::scoped_lock lock{mutex};
  const auto* bytes = static_cast<const std::byte*>(sent);
  std::vector<std::byte>& reply = port_at(id).replies.emplace_back(bytes, bytes + record_size);
  reply[sizeof(ib_user_mad_t) + offsetof(umad_hdr, method)] |= std::byte{UMAD_METHOD_RESP_MASK};
  const std::string text =
      port_at(id).device + '/' + std::to_string(static_cast<ib_user_mad_t*>(sent)->addr.pkey_index);
  std::memcpy(&reply[sizeof(ib_user_mad_t) + 64], text.c_str(), text.size() + 1);
  replied.notify_all();
  return 0;
}

int umad_recv(int id, void* into, int* /*length*/, int timeout) {
  std::unique_lock lock{mutex};
  open_port& port = port_at(id);
  if (!replied.wait_for(lock, std::chrono::milliseconds{timeout}, [&port] { return !port.replies.empty(); }))
    return -ETIMEDOUT;
  if (port.device == "e_failing") return -EIO;
  std::memcpy(into, port.replies.front().data(), record_size);
  port.replies.pop_front();
  return 0;
}

int umad_get_fd(int id) { return id; }
int umad_close_port(int /*id*/) { return 0; }
int umad_unregister(int /*id*/, int /*agent*/) { return 0; }
int umad_get_issm_path(const char* /*name*/, int /*number*/, char* /*path*/, int /*size*/) { return -EINVAL; }
int umad_register(int /*id*/, int /*of*/, int /*version*/, std::uint8_t /*rmpp*/, long* /*methods*/) { return -EPERM; }
int umad_register_oui(int /*id*/, int /*of*/, std::uint8_t /*rmpp*/, std::uint8_t* /*oui*/, long* /*methods*/) {
  return -EPERM;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name, readability-non-const-parameter)
