// sa_asker START-FILE RATE SECONDS LAST-LID path|table|all [DEVICE]
//
// A host that asks the SA for paths as Linux does for IPoIB: 11 tries, 100 ms apart and under one TID. It asks by Get,
// by GetTable, or for the table of all paths. It prints "ready", and waits for START-FILE to have a time. From then it
// begins RATE queries a second at random, whether or not earlier ones were answered; with 0 SECONDS, for ever. At the
// end it prints a line for each query: when it began, and the seconds until its answer, or -1 if none came.
#include <infiniband/umad.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <exception>
#include <fstream>
#include <iostream>
#include <random>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <madbind/address.hpp>
#include <madbind/wire/sa.hpp>

namespace {

using namespace madbind;

double now() { return std::chrono::duration<double>{std::chrono::system_clock::now().time_since_epoch()}.count(); }

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::runtime_error{otherwise};
}

class asker {
public:
  struct query {
    double began = 0;
    double took = -1;
    std::uint16_t dlid = 0;
  };

  asker(const std::string& kind, const char* device) : is_table_{kind != "path"}, is_for_all_{kind == "all"} {
    require(umad_init() == 0 && umad_get_port(device, 0, &own_) == 0, "there is no port");
    port_ = umad_open_port(device, 0);
    agent_ = umad_register(port_, raw(mgmt_class::subnet_admin), 2, 1, nullptr);
    require(port_ >= 0 && agent_ >= 0, "cannot register");
  }

  void ask(std::uint16_t dlid) {
    std::vector<std::byte> out(umad_size() + wire::mad_size);
    const method verb = is_table_ ? method::get_table : method::get;
    header_in(out).header = {
        1, mgmt_class::subnet_admin, 2, verb, 0, 0, 0, queries.size(), raw(sa_attribute::path_record), 0, 0};
    header_in(out).component_mask = is_for_all_ ? 0U : 0x30U;  // DLID and SLID.
    lids_in(out) = {dlid, static_cast<std::uint16_t>(own_.base_lid)};
    umad_set_addr(out.data(), static_cast<int>(own_.sm_lid), 1, 0, static_cast<int>(general_services_qkey));
    queries.push_back({.began = now(), .dlid = dlid});
    require(umad_send(port_, agent_, out.data(), wire::mad_size, 100, 10) == 0, "cannot send");
    ++open;
  }

  void receive(double seconds) {
    if (umad_poll(port_, static_cast<int>(std::ceil(seconds * 1000))) != 0) return;
    int length = static_cast<int>(in_.size() - umad_size());
    if (umad_recv(port_, in_.data(), &length, 0) < 0) {
      if (errno == ENOSPC) in_.resize(umad_size() + static_cast<std::size_t>(length));
      return;
    }
    query& ended = queries.at(header_in(in_).header.tid & 0xffffffffU);
    --open;
    if (umad_status(in_.data()) != 0) return;
    require(header_in(in_).header.status == 0 && (is_for_all_ || lids_in(in_)[0] == ended.dlid), "a wrong answer");
    ended.took = now() - ended.began;
  }

  [[nodiscard]] unsigned own_lid() const { return own_.base_lid; }

  std::vector<query> queries;
  std::size_t open = 0;

private:
  static wire::sa_header& header_in(std::span<std::byte> record) {
    return wire::view<wire::sa_header>(record.subspan(umad_size()));
  }
  // A PathRecord has its DLID and SLID after a service ID and two GIDs.
  static std::array<wire::be16, 2>& lids_in(std::span<std::byte> record) {
    return wire::view<std::array<wire::be16, 2>>(record.subspan(umad_size() + sizeof(wire::sa_header) + 40));
  }

  bool is_table_;
  bool is_for_all_;
  umad_port_t own_{};
  int port_ = -1;
  int agent_ = -1;
  std::vector<std::byte> in_ = std::vector<std::byte>(1024);
};

}  // namespace

int main(int argc, char** argv) try {
  require(argc == 6 || argc == 7, "see the top of sa_asker.cpp");
  asker host{argv[5], argv[6]};
  std::cout << "ready\n" << std::flush;
  double start = 0;
  while (!(std::ifstream{argv[1]} >> start)) std::this_thread::sleep_for(std::chrono::milliseconds{100});
  start = std::max(start, now());
  const double end = std::stod(argv[3]) == 0 ? HUGE_VAL : start + std::stod(argv[3]);

  std::mt19937 random{host.own_lid()};
  std::exponential_distribution<double> gap{std::stod(argv[2])};
  std::uniform_int_distribution<std::uint16_t> any_lid{1, static_cast<std::uint16_t>(std::stoul(argv[4]))};
  for (double next = start + gap(random); next < end || host.open > 0;) {
    if (const double wait = next < end ? next - now() : 1; wait > 0) {
      host.receive(wait);
    } else {
      host.ask(any_lid(random));
      next += gap(random);
    }
  }
  for (const asker::query& next : host.queries) std::cout << next.began - start << ' ' << next.took << '\n';
} catch (const std::exception& problem) {
  std::cerr << "sa_asker: " << problem.what() << '\n';
  return 1;
}
