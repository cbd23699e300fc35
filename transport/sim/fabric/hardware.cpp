#include "transport/sim/fabric/hardware.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include <madbind/detail/pkeys.hpp>

#include "transport/base/text.hpp"

namespace madbind::sim {
namespace {

namespace capability2 = wire::capability2;

std::uint8_t widths_up_to(std::uint8_t lanes, bool with_2x) noexcept {
  std::uint8_t mask = 0;
  for (const auto& [width, bit] : width_bits) {
    if (width == lanes || (width < lanes && (width != 2 || with_2x))) mask |= bit;
  }
  return mask;
}

// The bits for every speed from `first` up to `best`, of which there are at most `count`.
std::uint8_t speeds_up_to(link_speed best, link_speed first, unsigned count) noexcept {
  if (best < first) return 0;
  return static_cast<std::uint8_t>((1U << std::min(raw(best) - raw(first) + 1U, count)) - 1);
}

void describe_link(port& end) noexcept {
  wire::port_info& info = end.info;
  const std::uint8_t speeds = speeds_up_to(end.rate.speed, link_speed::sdr, 3);
  const std::uint8_t extended = speeds_up_to(end.rate.speed, link_speed::fdr, 4);
  info.width_supported = widths_up_to(end.rate.lanes, end.rate.speed >= link_speed::hdr);
  info.width_enabled = info.width_supported;
  port_bits::speed_supported.set(info, speeds);
  port_bits::speed_enabled.set(info, speeds);
  port_bits::speed_ext_supported.set(info, extended);
  port_bits::speed_ext_enabled.set(info, extended);
  const std::uint8_t extended2 = speeds_up_to(end.rate.speed, link_speed::xdr, 1);
  port_bits::speed_ext2_supported.set(info, extended2);
  port_bits::speed_ext2_enabled.set(info, extended2);
}

void describe_capabilities(port& end, const topology::node& node) noexcept {
  constexpr std::uint32_t has_led = 0x200;
  constexpr std::uint16_t has_port_info_extended = 0x2;
  std::uint32_t first = has_led | capability::second_mask | capability::traps | capability::sl_mapping |
                        capability::system_image_guid | capability::capability_notice;
  first |= node.is_switch() ? capability::multicast_top : capability::client_reregistration;
  std::uint16_t second = has_port_info_extended;
  for (const topology::port& link : node.ports) {
    if (link.rate.speed >= link_speed::fdr) first |= capability::extended_speeds;
    if (link.rate.speed >= link_speed::hdr) second |= capability2::hdr | capability2::width_2x;
    if (link.rate.speed >= link_speed::ndr) second |= capability2::ndr;
    if (link.rate.speed >= link_speed::xdr) second |= capability2::extended_speeds2 | capability2::xdr;
    if (link.rate.lanes == 2) second |= capability2::width_2x;
  }
  end.info.capabilities |= first;
  end.info.capabilities2 = second;
}

void describe_end_port(port& end, const topology::node& node) noexcept {
  describe_capabilities(end, node);
  end.info.subnet_prefix = default_subnet_prefix;
  end.info.guid_capacity = guids_per_port;
  port_bits::response_time.set(end.info, 16);
}

std::uint8_t first_lane_for(const port& exit, unsigned service_level) noexcept {
  const unsigned lanes = std::min<unsigned>(base::data_lanes_in(port_bits::vl_capacity.in(exit.info)), 8);
  return static_cast<std::uint8_t>(service_level & (lanes - 1));
}

bool has_rate(const topology::port& end) noexcept { return end.linked() || end.has_own_rate; }

std::optional<link_rate> fastest_link(const topology::node& node) noexcept {
  std::optional<link_rate> best;
  for (const topology::port& link : node.ports) {
    const link_rate so_far = best.value_or(link_rate{});
    if (has_rate(link)) best = {std::max(so_far.lanes, link.rate.lanes), std::max(so_far.speed, link.rate.speed)};
  }
  return best;
}

void build(node& made, node_list& all) {
  const topology::node& spec = *made.description;
  const link_rate fastest = fastest_link(spec).value_or(link_rate{});
  for (unsigned number = spec.is_switch() ? 0 : 1; number < spec.ports.size(); ++number) {
    const topology::port& saved = spec.ports[number];
    port& end = made.ports[number];
    end.node = &made;
    end.number = static_cast<std::uint8_t>(number);
    end.guid = saved.guid;
    end.rate = has_rate(saved) ? saved.rate : fastest;
    end.has_own_rate = saved.has_own_rate;
    if (saved.linked()) end.peer = &all[saved.peer.node].ports[saved.peer.number];

    describe_link(end);
    if (end.is_end_port()) describe_end_port(end, spec);
    port_bits::link_down_default.set(end.info, physical_state::polling);
    const std::uint8_t lanes = lanes_code(saved.data_lanes == 0 ? spec.capacities.data_lanes : saved.data_lanes);
    port_bits::neighbor_mtu.set(end.info, mtu_code(spec.capacities.mtu));
    port_bits::mtu_capacity.set(end.info, mtu_code(spec.capacities.mtu));
    port_bits::vl_capacity.set(end.info, lanes);
    port_bits::operational_vls.set(end.info, lanes);
    end.info.vl_arbitration_high_capacity = 8;
    end.info.vl_arbitration_low_capacity = 8;
    const bool up = saved.linked() || number == 0;
    end.set_physical(up ? physical_state::link_up : physical_state::polling);
    // A base port 0 has no state machine of its own.
    const bool always_active = number == 0 && !spec.enhanced_port0;
    end.set_state(up ? port_state::init : port_state::down);
    if (always_active) end.set_state(port_state::active);
  }
  if (!spec.is_switch()) return;
  made.switch_info.linear_capacity = spec.capacities.linear_table;
  made.switch_info.multicast_capacity = spec.capacities.multicast_table;
  made.switch_info.partition_enforcement_capacity = spec.capacities.pkeys;
  switch_bits::port_state_change.set(made.switch_info, true);
  switch_bits::optimized_sl_to_vl.set(made.switch_info, 1);
  switch_bits::can_enforce_inbound.set(made.switch_info, true);
  switch_bits::can_enforce_outbound.set(made.switch_info, true);
  switch_bits::enhanced_port0.set(made.switch_info, spec.enhanced_port0);
}

// Saved LIDs are kept, so that an SM gives a replayed fabric the addresses of the real one, where they make sense.
void restore_lids(node_list& nodes) {
  std::vector<bool> taken(highest_unicast_lid + 1);
  for (node& owner : nodes) {
    for (port& end : owner.ports) {
      const topology::port& saved = owner.description->ports[end.number];
      if (!end.is_end_port() || !is_unicast(saved.lid)) continue;
      const std::uint8_t lmc = raw(saved.lid) % (1U << saved.lmc) == 0 ? saved.lmc : 0;
      const auto first = taken.begin() + raw(saved.lid);
      const auto last = first + (1 << lmc);
      if (std::find(first, last, true) != last) continue;
      std::fill(first, last, true);
      end.info.lid = raw(saved.lid);
      port_bits::lmc.set(end.info, lmc);
    }
  }
}

}  // namespace

bool train(port& end) noexcept {
  wire::port_info& own = end.info;
  // Where a saved fabric had two ends that disagree, so does its replay.
  const port& other = end.peer == nullptr || (end.peer->rate != end.rate && !end.has_own_rate) ? end : *end.peer;
  const link_rate most = end.cable.at_most.value_or(link_rate{12, link_speed::xdr});
  const unsigned widths = own.width_enabled & other.info.width_enabled & widths_up_to(most.lanes, true);
  const auto shared = [&](wire::bits<wire::port_info> enabled, link_speed first, unsigned count) {
    return static_cast<std::uint8_t>(enabled.in(own)&enabled.in(other.info) & speeds_up_to(most.speed, first, count));
  };
  const std::uint8_t speeds = shared(port_bits::speed_enabled, link_speed::sdr, 3);
  const std::uint8_t extended =
      shared(port_bits::speed_ext_enabled, link_speed::fdr, 4) & port_bits::speed_ext_supported.in(own);
  const auto* width =
      std::ranges::find_if(width_bits, [widths](const auto& entry) { return (widths & entry.second) != 0; });
  if (width == width_bits.end() || speeds == 0) return false;

  own.width_active = width->second;
  port_bits::speed_active.set(own, std::bit_floor(speeds));
  port_bits::speed_ext_active.set(own, std::bit_floor(extended));
  port_bits::speed_ext2_active.set(own, shared(port_bits::speed_ext2_enabled, link_speed::xdr, 1));
  end.fdr10_active = end.rate.speed == link_speed::fdr10 && most.speed >= link_speed::fdr10 && speeds >= 4 &&
                     other.rate.speed == link_speed::fdr10 && end.fdr10_enabled && other.fdr10_enabled;
  return true;
}

node_list power_on(const topology& layout) {
  node_list nodes;
  power_on_more(layout, nodes);
  restore_lids(nodes);
  return nodes;
}

void power_on_more(const topology& layout, node_list& nodes) {
  const std::size_t first = nodes.size();
  nodes.resize(layout.nodes.size());
  for (node_index index = 0; index < nodes.size(); ++index) {
    nodes[index].index = index;
    nodes[index].description = &layout.nodes[index];
    nodes[index].ports.resize(layout.nodes[index].ports.size());
  }
  for (std::size_t index = first; index < nodes.size(); ++index) build(nodes[index], nodes);
  for (std::size_t index = first; index < nodes.size(); ++index) {
    for (port& end : nodes[index].ports) train(end);
  }
}

std::optional<link_rate> ability_of(const topology::node& owner, std::uint8_t number) noexcept {
  return has_rate(owner.ports[number]) ? owner.ports[number].rate : fastest_link(owner);
}

void recable(port& end, node_list& nodes) noexcept {
  const topology::node& spec = *end.node->description;
  const topology::port& saved = spec.ports[end.number];
  end.peer = saved.linked() ? &nodes[saved.peer.node].ports[saved.peer.number] : nullptr;
  end.cable = {};
  end.has_own_rate = saved.has_own_rate;
  if (std::exchange(end.rate, saved.rate) != saved.rate) describe_link(end);
  describe_capabilities(end.node->end_port_for(end), spec);
}

void power_cycle(node& target, node_list& nodes) {
  for (port& end : target.ports) {
    const port before = std::exchange(end, {});
    end.cable = before.cable;
    end.host = before.host;
  }
  target.led_is_on = false;
  target.switch_info = {};
  target.linear_table = {};
  target.tables.clear();
  build(target, nodes);
  for (port& end : target.ports) {
    if (end.peer == nullptr) train(end);
    if (end.peer != nullptr) end.set_state(port_state::down);
  }
}

std::optional<std::uint16_t> port::index_of(pkey partition) const noexcept {
  return detail::pkey_index(pkeys.empty() ? std::span{&default_pkey, 1} : std::span<const pkey>{pkeys}, partition);
}

std::optional<std::uint16_t> port::index_admitting(pkey key) const noexcept {
  const auto index = index_of(key);
  return index && (detail::is_full_member(key) || detail::is_full_member(pkey_at(*index))) ? index : std::nullopt;
}

table_block port::lanes_at_power_on() const noexcept {
  table_block table{};
  for (unsigned level = 0; level < 16; level += 2)
    table[level / 2] = static_cast<std::byte>(first_lane_for(*this, level) << 4 | first_lane_for(*this, level + 1));
  return table;
}

std::uint8_t port::lane_for(std::uint8_t in_port, std::uint8_t service_level) const {
  const auto stored = node->tables.find(table_key(smp_attribute::sl_to_vl_table, number, in_port));
  if (stored == node->tables.end()) return first_lane_for(*this, service_level);
  const std::byte pair = stored->second[service_level / 2U];
  return std::to_integer<std::uint8_t>(pair >> (service_level % 2 == 0 ? 4 : 0) & std::byte{0xf});
}

std::string port::name() const { return number == 0 ? node->name() : fmt::format("{} port {}", node->name(), number); }

std::string node::name() const {
  return fmt::format("{} ({:#018x})", base::quote(description->description), raw(description->guid));
}

link_rate port::active_rate() const noexcept {
  link_rate active = active_rate_in(info);
  if (fdr10_active) active.speed = std::max(active.speed, link_speed::fdr10);
  return active;
}

std::bitset<256> node::multicast_exits(lid group) const {
  constexpr unsigned groups_per_block = 32;
  std::bitset<256> exits;
  if (switch_info.multicast_top != 0 && raw(group) > switch_info.multicast_top) return exits;
  const unsigned entry = raw(group) - (highest_unicast_lid + 1U);
  if (entry >= switch_info.multicast_capacity) return exits;
  for (std::uint8_t position = 0; position * std::size_t{16} < ports.size(); ++position) {
    const auto block =
        tables.find(table_key(smp_attribute::multicast_forwarding_table, position, entry / groups_per_block));
    if (block == tables.end()) continue;
    const auto& masks = wire::view<std::array<wire::be16, groups_per_block>>(std::span{block->second});
    exits |= std::bitset<256>{masks[entry % groups_per_block].value()} << (position * std::size_t{16});
  }
  return exits;
}

gid gid_at(const port& end, std::uint8_t index) {
  if (index == 0) return {end.info.subnet_prefix, end.guid};
  const auto block = end.node->tables.find(table_key(smp_attribute::guid_info, end.number, index / 8U));
  if (block == end.node->tables.end()) return {};
  const std::uint64_t alias = wire::view<wire::be64>(std::span{block->second}.subspan(std::size_t{index} % 8 * 8));
  return alias == 0 ? gid{} : gid{end.info.subnet_prefix, guid{alias}};
}

}  // namespace madbind::sim
