// A fabric's nodes and cables, with nothing of its state.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <madbind/error.hpp>
#include <madbind/limits.hpp>
#include <madbind/types.hpp>
#include <madbind/wire/smp.hpp>

namespace madbind::sim {

using node_index = std::uint32_t;
inline constexpr node_index no_node = UINT32_MAX;
inline constexpr unsigned most_ports = 255;

/// In rising order.
enum class link_speed : std::uint8_t { sdr, ddr, qdr, fdr10, fdr, edr, hdr, ndr, xdr };

inline constexpr std::array<std::string_view, 9> speed_names{"SDR", "DDR", "QDR", "FDR10", "FDR",
                                                             "EDR", "HDR", "NDR", "XDR"};

constexpr std::string_view name_of(link_speed speed) { return speed_names.at(raw(speed)); }

struct link_rate {
  std::uint8_t lanes = 4;
  link_speed speed = link_speed::sdr;

  friend bool operator==(const link_rate&, const link_rate&) = default;
};

constexpr double gigabits(link_rate rate) {
  constexpr std::array<double, speed_names.size()> of_one_lane{2.5, 5, 10, 10, 14, 25, 50, 100, 200};
  return rate.lanes * of_one_lane.at(raw(rate.speed));
}

/// As in "4xHDR".
std::optional<link_rate> parse_rate(std::string_view text);
std::string to_string(link_rate rate);

/// PortInfo's bit for each number of lanes, widest first.
inline constexpr std::array<std::pair<std::uint8_t, std::uint8_t>, 5> width_bits{
    {{12, 8}, {8, 4}, {4, 2}, {2, 16}, {1, 1}}};

/// FDR10 does not show there, and reads as QDR.
link_rate active_rate_in(const wire::port_info& info) noexcept;

struct port_ref {
  node_index node = no_node;
  std::uint8_t number = 0;

  friend bool operator==(const port_ref&, const port_ref&) = default;
};

struct topology {
  struct port {
    madbind::guid guid{};  ///< Zero on a switch's external ports.
    port_ref peer{};
    madbind::lid lid{};  ///< As saved; it may be zero, invalid or another port's too.
    std::uint8_t lmc = 0;
    link_rate rate{};

    [[nodiscard]] bool linked() const noexcept { return peer.node != no_node; }
  };

  struct node {
    node_type type = node_type::channel_adapter;
    bool enhanced_port0 = false;
    std::uint16_t device_id = 0;
    std::uint32_t vendor_id = 0;
    madbind::guid guid{};
    madbind::guid system_guid{};
    std::string name{};
    std::string description{};
    std::vector<port> ports{};  ///< By number. Only a switch uses element 0.

    [[nodiscard]] bool is_switch() const noexcept { return type == node_type::switch_node; }
    [[nodiscard]] unsigned port_count() const noexcept { return static_cast<unsigned>(ports.size() - 1); }
    /// The port whose GUID and LID stand for that one.
    [[nodiscard]] const port& end_port(std::uint8_t number) const { return ports[is_switch() ? 0 : number]; }
  };

  [[nodiscard]] const port& at(port_ref place) const { return nodes[place.node].ports[place.number]; }

  /// The node with that name, GUID or description, and the port to prefer there: the one whose GUID it was, else
  /// the first that is linked. Empty text is the vantage point, else the first channel adapter.
  [[nodiscard]] result<port_ref> find(std::string_view text) const;

  std::vector<node> nodes;
  port_ref vantage{};
  /// What was skipped or settled while reading, each with its file and line.
  std::vector<std::string> warnings;
};

/// `spec` is a generator such as "fat-tree:648", or the path of a file.
result<topology> load_topology(std::string_view spec, const limits& bounds);

}  // namespace madbind::sim
