#pragma once

#include <boost/container/flat_map.hpp>
#include <cstdint>
#include <memory>

#include <madbind/sim_report.hpp>

#include "transport/capture/packet.hpp"

namespace madbind::sim {

/// Everything that a port counts. The values below 64 are those of port_counter.
enum class tally : std::uint8_t {
  local_physical_errors = 64,
  dlid_mapping_errors = 65,
  looping_errors = 66,
  inactive_discards = 67,
  multicast_xmit_packets = 68,
  multicast_rcv_packets = 69,
  unicast_xmit_packets = 70,
  unicast_rcv_packets = 71,
  vl_mapping_errors = 72,
  xmit_data_on_sl0 = 96,  ///< As `rcv_data_on_sl0`, it is followed by the other 15 service levels.
  rcv_data_on_sl0 = 112,
};

constexpr tally tally_of(port_counter counter) noexcept { return tally{raw(counter)}; }
constexpr tally on_level(tally first, unsigned service_level) noexcept {
  return tally{static_cast<std::uint8_t>(raw(first) + service_level)};
}

/// Totals only grow. Each attribute shows a total from its own starting point, so each can be reset by itself.
class port_counters {
public:
  void count_sent(const capture::packet& sent) {
    count(sent_, sent, tally::multicast_xmit_packets, tally::xmit_data_on_sl0);
  }
  void count_received(const capture::packet& received) {
    count(received_, received, tally::multicast_rcv_packets, tally::rcv_data_on_sl0);
  }
  void add(tally which, std::uint64_t amount = 1) { rare()[raw(which)] += amount; }
  void add(port_counter which) { add(tally_of(which)); }

  [[nodiscard]] std::uint64_t shown(attribute in, tally which) const;
  void show(attribute in, tally which, std::uint64_t value);

private:
  struct traffic {
    std::uint64_t packets = 0;
    std::uint64_t words = 0;
  };
  /// Totals under their tally, and offsets under their attribute and tally. Most ports have neither.
  using sparse = boost::container::flat_map<std::uint32_t, std::uint64_t>;

  void count(traffic& usual, const capture::packet& passing, tally multicast, tally on_sl0) {
    ++usual.packets;
    usual.words += passing.words();
    if (is_multicast(passing.destination)) add(multicast);
    if (passing.service_level != 0) add(on_level(on_sl0, passing.service_level), passing.words());
  }

  sparse& rare();
  [[nodiscard]] std::uint64_t stored(std::uint32_t key) const;
  [[nodiscard]] std::uint64_t total(tally which) const;

  traffic sent_;
  traffic received_;
  std::unique_ptr<sparse> rare_;
};

}  // namespace madbind::sim
