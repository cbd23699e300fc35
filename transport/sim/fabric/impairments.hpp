// The faults that hit single packets.
#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <optional>
#include <random>
#include <vector>

#include "transport/sim/fabric/fault.hpp"
#include "transport/sim/fabric/hardware.hpp"

namespace madbind::sim {

/// What has befallen a packet on its way.
struct fate {
  bool lost = false;
  bool corrupt = false;
  bool doubled = false;
  duration delay{};
};

class impairments {
public:
  struct rule {
    std::optional<mgmt_class> only{};
    std::array<double, 5> chances{};  ///< By mishap.
    duration delay{};
  };

  explicit impairments(std::uint64_t seed) : random_{seed} {}

  /// The rule for the link at a port, or with none for whole paths. It is made if there is none yet.
  rule& rule_for(port* link, std::optional<mgmt_class> only);
  void clear() noexcept;

  /// Both add to `so_far`, and may flip a bit of the packet.
  void on_path(packet& traveller, fate& so_far) {
    if (!of_paths_.empty()) apply(of_paths_, traveller, so_far);
  }
  void on_link(const port& exit, packet& traveller, fate& so_far) {
    if (!of_links_.empty()) apply_to_link(exit, traveller, so_far);
  }

private:
  void apply_to_link(const port& exit, packet& traveller, fate& so_far);
  void apply(const std::vector<rule>& rules, packet& traveller, fate& so_far);

  std::mt19937_64 random_;
  std::vector<rule> of_paths_;
  boost::unordered_flat_map<const port*, std::vector<rule>> of_links_;
};

}  // namespace madbind::sim
