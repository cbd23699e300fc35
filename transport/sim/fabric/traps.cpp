#include "transport/sim/fabric/traps.hpp"

namespace madbind::sim {
namespace {

enum class notice_type : std::uint8_t { urgent = 1, security = 2, informational = 4 };

template <class Details>
struct notice {
  std::uint8_t generic_type;
  wire::be24 producer;
  wire::be16 trap_number;
  wire::be16 issuer;
  wire::be16 toggle_count;
  Details details;
};

template <class Details>
wire::smp make_trap(const port& issuer, notice_type type, std::uint16_t number, const Details& details) {
  wire::smp trap{};
  trap.header.base_version = wire::base_version;
  trap.header.mgmt_class = mgmt_class::subnet;
  trap.header.class_version = 1;
  trap.header.method = method::trap;
  trap.header.attribute = raw(attribute::notice);
  wire::view<notice<Details>>(std::span<std::byte>{trap.data}) = {
      .generic_type = static_cast<std::uint8_t>(0x80 | raw(type)),
      .producer = raw(issuer.node->description->type),
      .trap_number = number,
      .issuer = issuer.info.lid,
      .toggle_count = 0,
      .details = details};
  return trap;
}

}  // namespace

wire::smp link_state_trap(const port& issuer) { return make_trap(issuer, notice_type::urgent, 128, issuer.info.lid); }

wire::smp capability_trap(const port& issuer) {
  struct details {
    wire::be16 reserved;
    wire::be16 lid;
    wire::be16 other_changes;
    wire::be32 capabilities;
    wire::be16 change_flags;
    wire::be16 capabilities2;
  };
  return make_trap(issuer, notice_type::informational, 144,
                   details{0, issuer.info.lid, 0, issuer.info.capabilities, 0, issuer.info.capabilities2});
}

}  // namespace madbind::sim
