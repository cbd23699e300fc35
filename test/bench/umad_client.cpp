// umad_client WINDOW SECONDS: a plain libibumad program that asks the nearest switch for its NodeInfo. It prints the
// round trips a second. With a WINDOW of 0 it binds, prints "idle" and waits.
#include <infiniband/umad.h>

#include <chrono>
#include <cstdint>
#include <cstring>
#include <iostream>
#include <span>
#include <string>
#include <vector>

#include <madbind/wire/smp.hpp>

int main(int argc, char** argv) {
  using namespace madbind;
  if (argc != 3 || umad_init() != 0) return 2;
  const int window = std::stoi(argv[1]);
  const std::chrono::duration<double> span{std::stod(argv[2])};
  const int port = umad_open_port(nullptr, 0);
  const int agent = umad_register(port, raw(mgmt_class::subnet_directed), 1, 0, nullptr);
  if (port < 0 || agent < 0) return 1;

  std::vector<std::byte> out(umad_size() + wire::mad_size);
  std::vector<std::byte> in(out.size());
  auto& request = wire::view<wire::smp>(std::span{out}.subspan(umad_size()));
  const auto& reply = wire::view<wire::smp>(std::span{in}.subspan(umad_size()));
  request.header = {1, mgmt_class::subnet_directed, 1, method::get, 0, 0, 1, 0, raw(smp_attribute::node_info), 0, 0};
  request.dr_slid = request.dr_dlid = raw(permissive_lid);
  request.initial_path[1] = 1;
  umad_set_addr(out.data(), raw(permissive_lid), 0, 0, 0);
  if (window == 0) std::cout << "idle\n" << std::flush;

  const auto start = std::chrono::steady_clock::now();
  std::uint32_t sent = 0;
  std::uint32_t answered = 0;
  for (bool more = true; more || answered < sent; ++answered) {
    while (more && sent - answered < static_cast<unsigned>(window)) {
      request.header.tid = ++sent;
      if (umad_send(port, agent, out.data(), wire::mad_size, 5000, 0) != 0) return 1;
    }
    int length = wire::mad_size;
    if (umad_recv(port, in.data(), &length, -1) < 0 || umad_status(in.data()) != 0) return 1;
    const bool in_order = (reply.header.tid & 0xffffffffU) == answered + 1;
    if (!in_order || wire::view<wire::node_info>(std::span{reply.data}).type != node_type::switch_node) return 1;
    if (answered % 1024 == 0) more = std::chrono::steady_clock::now() - start < span;
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  std::cout << static_cast<std::uint64_t>(answered / taken.count()) << '\n';
}
