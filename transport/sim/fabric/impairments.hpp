// The faults that hit single packets.
#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <random>
#include <variant>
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
  /// Whole paths, the link at a port, or a node at which packets start or end.
  using place = std::variant<std::monostate, const port*, const node*>;

  explicit impairments(std::uint64_t seed) : random_{seed} {}

  /// Each starts its skip and count afresh. Zero ends the fault there, whatever skip and count it was set with.
  void set_chance(const place& where, const scope& which, packet_fault what, double chance);
  void set_delay(const place& where, const scope& which, duration delay);
  /// For a cable that is about to be taken away.
  void forget_link(const port& either_end);
  void clear() noexcept;

  /// Whether no such packet can get to that node, for as long as the faults stay as they are.
  [[nodiscard]] bool loses_every(const wire::mad_header& like, const node& end) const;

  /// Each adds to `so_far`, and may flip a bit of the packet.
  void on_path(packet& traveller, fate& so_far) {
    if (!of_paths_.empty()) apply(of_paths_, traveller, so_far);
  }
  void on_link(const port& exit, packet& traveller, fate& so_far) {
    if (!of_links_.empty()) apply_to_link(exit, traveller, so_far);
  }
  void at_node(const node& end, packet& traveller, fate& so_far) {
    if (!of_nodes_.empty()) apply_to_node(end, traveller, so_far);
  }

private:
  static constexpr std::size_t delaying = raw(packet_fault::undetected_corruption) + 1;

  struct trigger {
    double chance = 0;
    std::uint32_t skipped = 0;
    std::uint32_t hits = 0;
  };

  struct rule {
    scope only{};
    std::array<trigger, delaying + 1> triggers{};  ///< By packet_fault, and last for the delay.
    duration delay{};
  };

  /// Null if the fault has ended.
  rule* arm(const place& where, scope which, std::size_t index, double chance);
  bool strikes(rule& next, std::size_t index);
  void apply_to_link(const port& exit, packet& traveller, fate& so_far);
  void apply_to_node(const node& end, packet& traveller, fate& so_far);
  void apply(std::vector<rule>& rules, packet& traveller, fate& so_far);

  std::mt19937_64 random_;
  std::vector<rule> of_paths_;
  boost::unordered_flat_map<const port*, std::vector<rule>> of_links_;
  boost::unordered_flat_map<const node*, std::vector<rule>> of_nodes_;
};

}  // namespace madbind::sim
