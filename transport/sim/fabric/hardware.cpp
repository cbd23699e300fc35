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

bool has_rate(const port& end) noexcept { return end.peer != nullptr || end.has_own_rate; }

void describe_capabilities(port& end) noexcept {
  const node& owner = *end.node;
  constexpr std::uint32_t has_led = 0x200;
  constexpr std::uint16_t has_port_info_extended = 0x2;
  std::uint32_t first = has_led | capability::second_mask | capability::traps | capability::sl_mapping |
                        capability::system_image_guid | capability::capability_notice |
                        capability::other_changes_notice;
  first |=
      owner.is_switch() ? capability::multicast_top | capability::switch_pkey_trap : capability::client_reregistration;
  std::uint16_t second = has_port_info_extended;
  for (const port& link : owner.ports) {
    if (!has_rate(link)) continue;
    if (link.rate.speed >= link_speed::fdr) first |= capability::extended_speeds;
    if (link.rate.speed >= link_speed::hdr) second |= capability2::hdr | capability2::width_2x;
    if (link.rate.speed >= link_speed::ndr) second |= capability2::ndr;
    if (link.rate.speed >= link_speed::xdr) second |= capability2::extended_speeds2 | capability2::xdr;
    if (link.rate.lanes == 2) second |= capability2::width_2x;
  }
  end.info.capabilities |= first;
  end.info.capabilities2 = second;
}

void describe_end_port(port& end) noexcept {
  describe_capabilities(end);
  end.info.subnet_prefix = default_subnet_prefix;
  end.info.guid_capacity = guids_per_port;
  port_bits::response_time.set(end.info, 16);
}

std::uint8_t first_lane_for(const port& exit, unsigned service_level) noexcept {
  const unsigned lanes = std::min<unsigned>(ib::data_lanes_in(port_bits::vl_capacity.in(exit.info)), 8);
  return static_cast<std::uint8_t>(service_level & (lanes - 1));
}

std::optional<link_rate> fastest_link(const node& owner) noexcept {
  std::optional<link_rate> best;
  for (const port& link : owner.ports) {
    const link_rate so_far = best.value_or(link_rate{});
    if (has_rate(link)) best = {std::max(so_far.lanes, link.rate.lanes), std::max(so_far.speed, link.rate.speed)};
  }
  return best;
}

// Tools ask for FDR10 only on the devices that they know to have it, so a node that names none becomes one of those.
void make_fdr10_visible(node& made) noexcept {
  const auto is_fdr10 = [](const port& end) { return end.rate.speed == link_speed::fdr10; };
  if (made.device_id != 0 || made.vendor_id != 0 || std::ranges::none_of(made.ports, is_fdr10)) return;
  made.vendor_id = 0x2c9;
  made.device_id = made.is_switch() ? 0xc738 : 0x1003;
}

void give_power(node& made) {
  const link_rate fastest = fastest_link(made).value_or(link_rate{});
  const std::uint8_t largest_packet = raw(mtu_of(made.capacities.mtu).value_or(mtu::bytes_256));
  for (unsigned number = made.is_switch() ? 0 : 1; number < made.ports.size(); ++number) {
    port& end = made.ports[number];
    end.node = &made;
    end.number = static_cast<std::uint8_t>(number);
    if (!has_rate(end)) end.rate = fastest;
    describe_link(end);
    if (end.is_end_port()) describe_end_port(end);
    port_bits::link_down_default.set(end.info, physical_state::polling);
    const std::uint8_t lanes = lanes_code(end.data_lanes == 0 ? made.capacities.data_lanes : end.data_lanes);
    port_bits::neighbor_mtu.set(end.info, largest_packet);
    port_bits::mtu_capacity.set(end.info, largest_packet);
    port_bits::vl_capacity.set(end.info, lanes);
    port_bits::operational_vls.set(end.info, lanes);
    end.info.vl_arbitration_high_capacity = 8;
    end.info.vl_arbitration_low_capacity = 8;
    const bool up = end.peer != nullptr || number == 0;
    end.set_physical(up ? physical_state::link_up : physical_state::polling);
    // A base port 0 has no state machine of its own.
    const bool always_active = number == 0 && !made.enhanced_port0;
    end.set_state(up ? port_state::init : port_state::down);
    if (always_active) end.set_state(port_state::active);
  }
  if (!made.is_switch()) return;
  made.switch_info.linear_capacity = made.capacities.linear_table;
  made.switch_info.multicast_capacity = made.capacities.multicast_table;
  made.switch_info.partition_enforcement_capacity = made.capacities.pkeys;
  switch_bits::port_state_change.set(made.switch_info, true);
  switch_bits::optimized_sl_to_vl.set(made.switch_info, 1);
  switch_bits::can_enforce_inbound.set(made.switch_info, true);
  switch_bits::can_enforce_outbound.set(made.switch_info, true);
  switch_bits::enhanced_port0.set(made.switch_info, made.enhanced_port0);
}

struct listed_port {
  port_ref peer;
  madbind::lid lid;
  std::uint8_t lmc;
};

// Saved LIDs are kept, so that an SM gives a replayed fabric the addresses of the real one, where they make sense.
void restore_lids(std::deque<listed_port>::const_iterator next, node_list& nodes) {
  std::vector<bool> taken(last_unicast_lid + 1);
  for (node& owner : nodes) {
    for (port& end : owner.ports) {
      const listed_port& saved = *next++;
      if (!end.is_end_port() || !is_unicast(saved.lid)) continue;
      const std::uint8_t lmc = raw(saved.lid) % (1U << saved.lmc) == 0 ? saved.lmc : 0;
      const auto first = taken.begin() + raw(saved.lid);
      const auto last = first + (1 << lmc);
      const auto has_it_too = [&](const port& plane) { return plane.is_plane_of(end) && plane.lid() == saved.lid; };
      if (std::find(first, last, true) != last && std::ranges::none_of(owner.ports, has_it_too)) continue;
      std::fill(first, last, true);
      end.info.lid = raw(saved.lid);
      port_bits::lmc.set(end.info, lmc);
    }
  }
}

}  // namespace

void enable_up_to(link_rate most, port& end) noexcept {
  wire::port_info& info = end.info;
  const auto narrow = [&](wire::bits<wire::port_info> enabled, link_speed first, unsigned count) {
    enabled.set(info, static_cast<std::uint8_t>(enabled.in(info)&speeds_up_to(most.speed, first, count)));
  };
  info.width_enabled &= widths_up_to(most.lanes, true);
  narrow(port_bits::speed_enabled, link_speed::sdr, 3);
  narrow(port_bits::speed_ext_enabled, link_speed::fdr, 4);
  narrow(port_bits::speed_ext2_enabled, link_speed::xdr, 1);
  end.fdr10_enabled = most.speed >= link_speed::fdr10;
}

bool train(port& end) noexcept {
  if (end.peer == nullptr && end.number != 0) {
    untrain(end);
    return false;
  }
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

void untrain(port& end) noexcept {
  constexpr std::uint8_t four_lanes = 0x02;
  end.info.width_active = four_lanes;
  port_bits::speed_active.set(end.info, 1);
  port_bits::speed_ext_active.set(end.info, 0);
  port_bits::speed_ext2_active.set(end.info, 0);
  end.fdr10_active = false;
}

node make_node(const topology& layout, node_index index) {
  const topology::node& from = layout.nodes[index];
  const node_notes& notes = layout.notes[index];
  node made;
  made.index = index;
  made.type = from.type;
  made.guid = from.guid;
  made.system_guid = from.system_guid;
  made.vendor_id = from.vendor_id;
  made.device_id = from.device_id;
  made.enhanced_port0 = from.enhanced_port0;
  made.capacities = notes.capacities;
  made.given_name = notes.name;
  made.description = from.description.substr(0, sizeof(wire::node_description));
  made.ports.resize(from.ports.size());
  for (std::size_t number = made.is_switch() ? 0 : 1; number < made.ports.size(); ++number) {
    port& end = made.ports[number];
    end.rate = notes.ports[number].ability;
    end.data_lanes = notes.ports[number].data_lanes;
    if (notes.ports[number].has_slow_cable) end.cable.at_most = from.ports[number].rate;
    if (made.is_switch() && number != 0) continue;
    // A walk learns nothing of a port that it cannot reach. Its number goes where no vendor counts.
    const guid made_up = std::max(guid{raw(from.guid) ^ std::uint64_t{number} << 32}, guid{1});
    end.guid = from.ports[number].guid == guid{} ? made_up : from.ports[number].guid;
  }
  make_fdr10_visible(made);
  return made;
}

node_list power_on(topology& layout) {
  node_list nodes;
  std::deque<listed_port> listed;
  for (node_index index = 0; index < layout.nodes.size(); ++index) {
    nodes.push_back(make_node(layout, index));
    std::vector<topology::port>& ports = layout.nodes[index].ports;
    for (const topology::port& end : ports) listed.push_back({end.peer, end.lid, end.lmc});
    if (layout.depth == inspect::depth::cables) ports = std::vector<topology::port>{};
  }
  for (auto next = listed.cbegin(); node & owner : nodes) {
    for (port& end : owner.ports) {
      if (const port_ref peer = next++->peer; peer.node != no_node) end.peer = &nodes[peer.node].ports[peer.number];
    }
    give_power(owner);
  }
  for (node& owner : nodes) {
    for (port& end : owner.ports) train(end);
  }
  restore_lids(listed.cbegin(), nodes);
  return nodes;
}

void install(node fresh, node_list& nodes) {
  fresh.index = static_cast<node_index>(nodes.size());
  node& placed = nodes.emplace_back(std::move(fresh));
  give_power(placed);
  for (port& end : placed.ports) train(end);
}

std::optional<link_rate> ability_of(const port& end) noexcept {
  return has_rate(end) ? end.rate : fastest_link(*end.node);
}

void recable(port& end, port* peer, link_rate own) noexcept {
  end.peer = peer;
  end.cable = {};
  end.has_own_rate = true;
  if (std::exchange(end.rate, own) != own) describe_link(end);
  describe_capabilities(end.node->end_port_for(end));
}

void power_cycle(node& target) {
  for (port& end : target.ports) {
    const port before = std::exchange(end, {});
    end.guid = before.guid;
    end.peer = before.peer;
    end.rate = before.rate;
    end.has_own_rate = before.has_own_rate;
    end.data_lanes = before.data_lanes;
    end.cable = before.cable;
    end.host = before.host;
  }
  target.led_is_on = false;
  target.switch_info = {};
  target.linear_table = {};
  target.tables.clear();
  give_power(target);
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

std::string node::name() const { return fmt::format("{} ({:#018x})", base::quote(description), raw(guid)); }

link_rate port::active_rate() const noexcept {
  link_rate active = ib::active_rate_in(info);
  if (fdr10_active) active.speed = std::max(active.speed, link_speed::fdr10);
  return active;
}

std::bitset<256> node::multicast_exits(lid group) const {
  std::bitset<256> exits;
  if (switch_info.multicast_top != 0 && raw(group) > switch_info.multicast_top) return exits;
  const unsigned entry = raw(group) - (last_unicast_lid + 1U);
  if (entry >= switch_info.multicast_capacity) return exits;
  for (std::uint8_t position = 0; position * std::size_t{16} < ports.size(); ++position) {
    const auto block =
        tables.find(table_key(smp_attribute::multicast_forwarding_table, position, entry / groups_per_block));
    if (block == tables.end()) continue;
    const auto& masks = wire::view<group_masks>(std::span{block->second});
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
