#include "transport/sim/fabric/counters.hpp"

namespace madbind::sim {
namespace {

constexpr std::uint32_t offset_key(attribute in, tally which) noexcept {
  return std::uint32_t{raw(in)} << 8 | raw(which);
}

}  // namespace

port_counters::sparse& port_counters::rare() {
  if (!rare_) rare_ = std::make_unique<sparse>();
  return *rare_;
}

std::uint64_t port_counters::stored(std::uint32_t key) const {
  if (!rare_) return 0;
  const auto found = rare_->find(key);
  return found == rare_->end() ? 0 : found->second;
}

std::uint64_t port_counters::total(tally which) const {
  const auto less_other_levels = [this, which](std::uint64_t words) {
    for (unsigned level = 1; level < 16; ++level) words -= stored(raw(on_level(which, level)));
    return words;
  };
  switch (raw(which)) {
    case raw(port_counter::xmit_data): return sent_.words;
    case raw(port_counter::rcv_data): return received_.words;
    case raw(port_counter::xmit_packets): return sent_.packets;
    case raw(port_counter::rcv_packets): return received_.packets;
    case raw(tally::unicast_xmit_packets): return sent_.packets - stored(raw(tally::multicast_xmit_packets));
    case raw(tally::unicast_rcv_packets): return received_.packets - stored(raw(tally::multicast_rcv_packets));
    case raw(tally::xmit_data_on_sl0): return less_other_levels(sent_.words);
    case raw(tally::rcv_data_on_sl0): return less_other_levels(received_.words);
    default: return stored(raw(which));
  }
}

// An offset is the total less the value shown, modulo 2^64.
std::uint64_t port_counters::shown(attribute in, tally which) const {
  return total(which) - stored(offset_key(in, which));
}

void port_counters::show(attribute in, tally which, std::uint64_t value) {
  if (shown(in, which) != value) rare()[offset_key(in, which)] = total(which) - value;
}

}  // namespace madbind::sim
