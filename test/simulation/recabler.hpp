#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "common.hpp"

namespace madbind::simulation {

/// The faults that change what a world's fabric is made of, or pick their packets. Every host keeps its LID.
class recabler {
public:
  recabler(const sim::fabric& fabric, dice& random) : fabric_{fabric}, random_{random} {}

  /// `host` counts from 0.
  void strike(std::size_t host);
  /// Undoes what heal() does not.
  void calm_down();

private:
  struct socket {
    std::string node;
    std::uint8_t port;
  };

  void choose_fault(std::size_t host);
  void pick_packets(const std::string& name);
  void hook(const std::string& name);
  void move_cable(std::size_t host);
  void swap_card(const std::string& name);

  const sim::fabric& fabric_;
  dice& random_;
  std::array<socket, 3> sockets_{{{"leaf1", 1}, {"leaf1", 2}, {"leaf2", 1}}};
  bool is_striking_ = false;  ///< A fault causes traps, on which a hook must not begin another.
  bool has_third_leaf_ = false;
  std::uint64_t next_guid_ = 0x1000;
};

}  // namespace madbind::simulation
