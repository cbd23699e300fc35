// A plain libibumad program that tries each rule of the umad device on the default port, which must be active and
// have no SM. It talks to itself, and prints a line for each rule: its name, a colon, and what happened.
#include <fcntl.h>
#include <fmt/core.h>
#include <infiniband/umad.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <madbind/address.hpp>
#include <madbind/wire/smp.hpp>

namespace {

using namespace madbind;

constexpr mgmt_class plain{0x0b};
constexpr mgmt_class segmented{0x31};
constexpr std::uint32_t our_oui = 0x001405;
// For what will come, and for what will not.
constexpr int long_ms = 60'000;
constexpr int short_ms = 300;

umad_port_t own;

std::string error_name(int number) { return number == 0 ? "ok" : ::strerrorname_np(number); }

struct record {
  explicit record(std::size_t size = wire::mad_size) : bytes(umad_size() + size) {}
  record(mgmt_class of, method verb, std::uint32_t tid, std::size_t size = wire::mad_size)
      : record{std::max(size, wire::mad_size)} {
    mad().header = {1, of, 1, verb, 0, 0, 0, tid, 0xff10, 0, 0};
    if (has_oui(of)) as<wire::vendor_header>().oui = our_oui;
    umad_set_addr(bytes.data(), static_cast<int>(own.base_lid), is_smp(of) ? 0 : 1, 0,
                  static_cast<int>(general_services_qkey));
    length = static_cast<int>(size);
  }

  template <class Layout>
  Layout& as() {
    return wire::view<Layout>(std::span{bytes}.subspan(umad_size()));
  }
  wire::mad& mad() { return as<wire::mad>(); }
  ib_mad_addr_t& address() { return *umad_get_mad_addr(bytes.data()); }

  record& as_reply() {
    mad().header.method = method::get_response;
    address().qkey = htobe32(general_services_qkey);
    return *this;
  }
  record& by_rmpp() {
    mad().rmpp = {1, wire::rmpp_type::data, wire::rmpp_header::active, {}, 0, 0};
    return *this;
  }

  std::vector<std::byte> bytes;
  int length = 0;
  int outcome = 0;
};

record directed_get(attribute about, std::uint8_t first_hop) {
  record made{mgmt_class::subnet_directed, method::get, 1};
  auto& smp = made.as<wire::smp>();
  smp.header.attribute = raw(about);
  smp.dr_slid = smp.dr_dlid = raw(permissive_lid);
  smp.header.hop_count = first_hop == 0 ? 0 : 1;
  smp.initial_path[1] = first_hop;
  made.address().lid = raw(permissive_lid);
  return made;
}

struct agent_wanted {
  mgmt_class of = plain;
  bool serves = false;
  std::uint8_t rmpp = 0;
  std::uint32_t flags = 0;
  std::uint32_t oui = our_oui;
  std::uint8_t version = 1;
  std::uint64_t methods = 0;
};

/// Each rule gets a newly opened device, with agents that are numbered from 0.
class device {
public:
  device(std::initializer_list<agent_wanted> agents = {}) {
    for (const agent_wanted& wanted : agents) add(wanted);
  }
  device(const device&) = delete;
  device& operator=(const device&) = delete;
  ~device() { umad_close_port(id_); }

  std::string add(const agent_wanted& wanted) const {  // NOLINT(modernize-use-nodiscard)
    umad_reg_attr attributes{raw(wanted.of), wanted.version, wanted.flags, {wanted.serves ? 0b110U : wanted.methods, 0},
                             wanted.oui,     wanted.rmpp};
    std::uint32_t agent = 0;
    return error_name(umad_register2(id_, &attributes, &agent));
  }
  std::string remove(int agent) const {
    return error_name(umad_unregister(id_, agent) == 0 ? 0 : errno);
  }  // NOLINT(modernize-use-nodiscard)
  std::string write(record sent, int timeout_ms = 0, int retries = 0,
                    int agent = 0) const {  // NOLINT(modernize-use-nodiscard)
    return error_name(umad_send(id_, agent, sent.bytes.data(), sent.length, timeout_ms, retries) == 0 ? 0 : errno);
  }
  record read(int wait_ms = long_ms, std::size_t room = wire::mad_size) const {  // NOLINT(modernize-use-nodiscard)
    record into{std::max(room, wire::mad_size)};
    into.length = static_cast<int>(room);
    into.outcome = umad_recv(id_, into.bytes.data(), &into.length, wait_ms);
    return into;
  }

private:
  int id_ = umad_open_port(nullptr, 0);
};

std::string describe(record got) {
  if (got.outcome == -ENOSPC) return fmt::format("ENOSPC, needs {}", got.length);
  if (got.outcome < 0) return error_name(-got.outcome);
  const wire::mad_header& header = got.mad().header;
  return fmt::format("agent {} gets {}, {} bytes, method {:#x}, status {:#x}, TID {} under {}", got.outcome,
                     error_name(umad_status(got.bytes.data())), got.length, raw(header.method),
                     std::uint16_t{header.status}, header.tid & 0xffffffffU,
                     header.tid >> 32 == 0 ? "zeros" : "the agent's own");
}

std::string describe_source(record got) {
  const ib_mad_addr_t& from = got.address();
  return fmt::format("QP {}, Q_Key {}, LID {}, SL {}, P_Key index {}, GRH {}", be32toh(from.qpn), from.qkey,
                     be16toh(from.lid) == own.base_lid ? "ours" : std::to_string(be16toh(from.lid)), from.sl,
                     from.pkey_index, from.grh_present);
}

void say(std::string_view rule, const std::string& outcome) { fmt::print("{}: {}\n", rule, outcome); }

void registering() {
  say("a class above the vendor range", device{}.add({.of = mgmt_class{0x50}}));
  say("a class version that is too high", device{}.add({.version = 0x83}));
  say("RMPP version 2", device{}.add({.of = segmented, .rmpp = 2}));
  say("RMPP for a class that has none", device{}.add({.rmpp = 1}));
  say("a vendor class with no OUI", device{}.add({.of = segmented, .oui = 0}));
  say("class 0", device{}.add({.of = mgmt_class{0}}));
  say("class 0 with user RMPP", device{}.add({.of = mgmt_class{0}, .flags = UMAD_USER_RMPP}));
  say("an unknown flag", device{}.add({.flags = 0x100}));
  say("an agent that is not there", device{}.remove(5));
  const device first{{.serves = true}, {.of = segmented, .serves = true}};
  say("a method that is taken", device{}.add({.serves = true}));
  say("that method in another version", device{}.add({.serves = true, .version = 2}));
  say("that method under another OUI", device{}.add({.of = segmented, .serves = true, .oui = 0x0002c9}));
  first.remove(0);
  say("a method that was given up", device{}.add({.serves = true}));
  int count = 2;
  while (first.add({}) == "ok" && count < 100) ++count;
  say("too many agents", fmt::format("number {} gets {}", count, first.add({})));
}

void writing() {
  const agent_wanted kernel_rmpp{.of = segmented, .rmpp = 1};
  const agent_wanted user_rmpp{.of = segmented, .rmpp = 1, .flags = UMAD_USER_RMPP};
  say("a write by no agent", device{}.write({plain, method::send, 1}));
  say("a write of a header alone", device{agent_wanted{}}.write({plain, method::send, 1, 24}));
  say("a short write", device{agent_wanted{}}.write({plain, method::send, 1, 64}));
  say("a long write with no RMPP", device{agent_wanted{}}.write({plain, method::send, 1, 300}));
  say("a long write with user RMPP", device{user_rmpp}.write(record{segmented, method::send, 1, 300}.by_rmpp()));
  say("another class from a plain agent", device{agent_wanted{}}.write({segmented, method::send, 1}));
  say("a plain class from a kernel RMPP agent", device{kernel_rmpp}.write({plain, method::send, 1}));
  say("a plain class from a user RMPP agent", device{user_rmpp}.write({plain, method::send, 1}));
  say("a route that leaves by another port",
      device{{.of = mgmt_class::subnet_directed}}.write(directed_get(smp_attribute::node_info, 9), short_ms));
  const device waiting{{}, {.serves = true}};
  waiting.write({plain, method::get, 7}, long_ms);
  say("a TID that is awaited", waiting.write({plain, method::get, 7}, long_ms));
  say("that TID from another agent", waiting.write({plain, method::get, 7}, long_ms, 0, 1));
}

void asking() {
  const device both{{}, {.serves = true}};
  say("a read that does not wait", describe(both.read(0)));
  say("a read that waits for nothing", describe(both.read(1)));

  both.write({plain, method::get, 1}, long_ms);
  record request = both.read();
  say("a request", describe(request));
  say("its source", describe_source(request));
  both.write(request.as_reply(), 0, 0, 1);
  say("its reply", describe(both.read()));
  both.write(request, 0, 0, 1);
  say("a second reply", describe(both.read(short_ms)));

  both.write({plain, method::get, 2});
  both.write(both.read().as_reply(), 0, 0, 1);
  say("a reply to a request that had no timeout", describe(both.read(short_ms)));

  both.write({plain, method::get, 3}, 20, 2);
  int copies = 0;
  for (request = both.read(); request.outcome == 1; request = both.read()) ++copies;
  say("silence after two retries", fmt::format("{} copies, then {}", copies, describe(request)));

  both.write({plain, method::get, 4}, long_ms);
  request = both.read();
  request.mad().header.attribute = 1;
  both.write(request.as_reply(), 0, 0, 1);
  say("a reply about another attribute", describe(both.read()));

  both.write({mgmt_class{0x0c}, method::get, 5}, long_ms);
  say("a Get that nobody serves", describe(both.read()));
  both.write({mgmt_class{0x0c}, method::send, 6}, 20);
  say("a Send that nobody serves", describe(both.read()));

  both.write({plain, method::get, 7}, long_ms);
  request = both.read();
  request.address().grh_present = 1;
  std::memcpy(&request.address().gid[0], &own.gid_prefix, 8);
  std::memcpy(&request.address().gid[8], &own.port_guid, 8);
  both.write(request.as_reply(), 0, 0, 1);
  say("a reply with a GRH to a request with none", describe(both.read(short_ms)));

  record global{plain, method::get, 9};
  global.address() = request.address();
  both.write(global, long_ms);
  request = both.read();
  request.address().grh_present = 0;
  both.write(request.as_reply(), 0, 0, 1);
  say("a reply with no GRH to a request with one", describe(both.read(short_ms)));
  request.address() = global.address();
  both.write(request, 0, 0, 1);
  say("that reply with a GRH", describe(both.read()));

  both.write({plain, method::get_response, 8}, 20);
  say("a response that is sent with a timeout", describe(both.read(short_ms)));
}

void classes_with_owners() {
  constexpr mgmt_class cm = mgmt_class::communication;
  say("the Sends of the connection manager", device{}.add({.of = cm, .version = 2, .methods = 0b1000}));
  const device both{{.of = cm, .version = 2}, {.of = cm, .serves = true, .version = 2}};
  record question{cm, method::get, 1};
  question.mad().header.class_version = 2;
  both.write(question, 20);
  say("a Get of the connection manager", describe(both.read()));
  question.mad().header.attribute = raw(attribute::class_port_info);
  both.write(question, long_ms);
  say("a Get of its ClassPortInfo", describe(both.read()));

  const device firmware{{.of = mgmt_class{0x0a}}, {.of = mgmt_class{0x0a}, .serves = true}};
  firmware.write({mgmt_class{0x0a}, method::get, 2}, long_ms);
  say("a Get that is the firmware's", describe(firmware.read()));
}

void transfers() {
  const device kernel{{.of = segmented, .rmpp = 1}, {.of = segmented, .serves = true, .rmpp = 1}};
  kernel.write(record{segmented, method::set, 1, 1000}.by_rmpp(), long_ms);
  say("a long message and a short buffer", describe(kernel.read()));
  record request = kernel.read(long_ms, 2000);
  say("that message and a long buffer", describe(request));
  request.length = 700;
  kernel.write(request.as_reply().by_rmpp(), 0, 0, 1);
  say("a long reply", describe(kernel.read(long_ms, 2000)));
  say("the end of those transfers", describe(kernel.read(short_ms)));
  kernel.remove(1);
  kernel.add({.of = segmented, .serves = true, .rmpp = 1, .flags = UMAD_USER_RMPP});
  kernel.write(record{segmented, method::set, 2, 1000}.by_rmpp(), long_ms);
  request = kernel.read();
  say("a long message to a user RMPP agent",
      fmt::format("{}, segment {}", describe(request), std::uint32_t{request.mad().rmpp.segment}));
}

void managing() {
  const device smi{{.of = mgmt_class::subnet_directed}, {}};
  smi.write(directed_get(smp_attribute::node_info, 0), long_ms);
  say("a zero-hop SMP", describe(smi.read()));
  smi.write(directed_get(smp_attribute::node_info, 1), long_ms);
  const record reply = smi.read();
  say("a one-hop SMP", describe(reply));
  say("its reply's source", describe_source(reply));
  smi.write(directed_get(smp_attribute::sm_info, 0), 20);
  say("a zero-hop SMInfo with no SM", describe(smi.read(short_ms)));
  record by_lid{mgmt_class::subnet, method::get, 2};
  by_lid.mad().header.attribute = raw(smp_attribute::node_info);
  smi.write(by_lid, short_ms, 0, 1);
  say("an SMP from an agent on QP1", describe(smi.read()));
  smi.write(directed_get(smp_attribute::node_info, 1), short_ms, 0, 1);
  say("a one-hop SMP from an agent on QP1", describe(smi.read()));
  smi.write(directed_get(smp_attribute::node_info, 0), long_ms, 0, 1);
  say("a zero-hop SMP from an agent on QP1", describe(smi.read()));
  record general{mgmt_class::performance, method::get, 3};
  general.mad().header.attribute = raw(attribute::class_port_info);
  smi.write(general, short_ms);
  say("another class from an agent on QP0", describe(smi.read()));
  smi.write(directed_get(smp_attribute::sm_info, 1), long_ms);
  say("a one-hop SMInfo with no SM", describe(smi.read()));

  std::array<char, PATH_MAX> path{};
  umad_get_issm_path(nullptr, 0, path.data(), path.size());
  const auto hold = [&path] { return ::open(path.data(), O_RDWR | O_NONBLOCK | O_CLOEXEC); };
  const int holder = hold();
  say("a second holder of IsSM", error_name(hold() < 0 ? errno : 0));
  ::close(holder);
  say("the next holder of IsSM", error_name(hold() < 0 ? errno : 0));
}

}  // namespace

int main() {
  if (umad_init() != 0 || umad_get_port(nullptr, 0, &own) != 0) return 2;
  {
    const device first{};
  }  // libibumad learns the size of a record's header from the first device that it opens.
  registering();
  writing();
  asking();
  classes_with_owners();
  transfers();
  managing();
}
