// path_client DEVICE COUNT LAST-LID: a plain libibumad program that asks the SA for paths, one at a time, to each LID
// in turn. It exits with 1 at the first answer that is not the path.
#include <infiniband/umad.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <madbind/address.hpp>
#include <madbind/wire/sa.hpp>

int main(int argc, char** argv) {
  using namespace madbind;
  umad_port_t own{};
  if (argc != 4 || umad_init() != 0 || umad_get_port(argv[1], 1, &own) != 0) return 2;
  const int port = umad_open_port(argv[1], 1);
  const int agent = umad_register(port, raw(mgmt_class::subnet_admin), 2, 0, nullptr);
  if (port < 0 || agent < 0) return 1;

  std::vector<std::byte> out(umad_size() + wire::mad_size);
  std::vector<std::byte> in(out.size());
  auto& query = wire::view<wire::sa_header>(std::span{out}.subspan(umad_size()));
  const auto& reply = wire::view<wire::sa_header>(std::span{in}.subspan(umad_size()));
  // A PathRecord has its DLID and SLID after a service ID and two GIDs.
  const auto lids_in = [](std::span<std::byte> record) -> auto& {
    return wire::view<std::array<wire::be16, 2>>(record.subspan(umad_size() + sizeof(wire::sa_header) + 40));
  };
  query.header = {1, mgmt_class::subnet_admin, 2, method::get, 0, 0, 0, 0, raw(sa_attribute::path_record), 0, 0};
  query.component_mask = 0x30;  // DLID and SLID.
  lids_in(out)[1] = static_cast<std::uint16_t>(own.base_lid);
  umad_set_addr(out.data(), static_cast<int>(own.sm_lid), 1, 0, static_cast<int>(general_services_qkey));

  const std::uint64_t last_lid = std::stoul(argv[3]);
  for (std::uint64_t left = std::stoul(argv[2]); left > 0; --left) {
    query.header.tid = left;
    lids_in(out)[0] = static_cast<std::uint16_t>(1 + (left % last_lid));
    int length = wire::mad_size;
    if (umad_send(port, agent, out.data(), length, 5000, 0) != 0 || umad_recv(port, in.data(), &length, -1) < 0)
      return 1;
    if (umad_status(in.data()) != 0 || reply.header.status != 0 || lids_in(in) != lids_in(out)) return 1;
  }
}
