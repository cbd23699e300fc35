#pragma once

#include <optional>
#include <string>
#include <vector>

#include <madbind/port.hpp>

#include "transport/umad/library.hpp"

namespace madbind::umad {

struct device_port {
  std::string device;
  std::uint8_t number = 0;
};

struct local_port {
  port_info info;
  /// Where its SMPs go: usually the same device, another on split adapters, and nowhere on Ethernet.
  std::optional<device_port> smi;
};

/// Sorted by device and number. The SMI half of a split adapter is not listed by itself.
result<std::vector<local_port>> list_ports(const library& umad);

/// `before` as it is now, or nothing if it cannot be read.
std::optional<port_info> read_again(const library& umad, const port_info& before);

}  // namespace madbind::umad
