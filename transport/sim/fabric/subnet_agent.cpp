#include "transport/sim/fabric/subnet_agent.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstring>
#include <utility>

#include "transport/ib/fdr10.hpp"

namespace madbind::sim {
namespace {

using ib::extended_port_data;
using ib::extended_port_info;

constexpr std::uint32_t pkeys_per_block = 32;

constexpr attribute led_attribute{0x0031};
constexpr attribute error_correction_attribute{0x0033};

/// PortInfoExtended, which is all about forward error correction.
struct error_correction {
  static constexpr std::uint16_t none = 1;  ///< The modes are bits of a mask. `active` has the bit's number.
  static constexpr std::uint16_t firecode = 2;
  static constexpr std::uint16_t reed_solomon = 4;

  struct modes {
    wire::be16 supported;
    wire::be16 enabled;
  };

  wire::be32 capabilities;
  wire::be16 active;
  std::array<modes, 4> by_speed;  ///< From FDR to NDR.
};

unsigned protection_of(const port& end) noexcept { return port_bits::m_key_protection.in(end.info); }

/// One request to one node.
class service {
public:
  service(port& entry, wire::smp& smp, consequences& after, violation_log& log) noexcept
      : entry_{entry},
        node_{*entry.node},
        answer_{smp.data},
        given_{smp.data},
        attribute_{smp.header.attribute.value()},
        modifier_{smp.header.modifier},
        m_key_{smp.m_key},
        tid_{static_cast<std::uint32_t>(smp.header.tid)},
        sets_{smp.header.method == method::set},
        after_{after},
        log_{log} {
    answer_ = {};
  }

  mad_status serve() {
    switch (raw(attribute_)) {
      case raw(smp_attribute::node_description): return node_description();
      case raw(smp_attribute::node_info): return node_info();
      case raw(smp_attribute::port_info): return port_info();
      case raw(smp_attribute::guid_info): return guid_info();
      case raw(smp_attribute::pkey_table): return pkey_table();
      case raw(smp_attribute::sl_to_vl_table): return sl_to_vl_table();
      case raw(smp_attribute::vl_arbitration_table): return vl_arbitration_table();
      case raw(extended_port_info): return mellanox_port_info();
      case raw(led_attribute): return led_info();
      case raw(error_correction_attribute): return port_info_extended();
      default: break;
    }
    if (!node_.is_switch()) return mad_status::unsupported_attribute;
    switch (raw(attribute_)) {
      case raw(smp_attribute::switch_info): return switch_info();
      case raw(smp_attribute::linear_forwarding_table): return linear_table();
      case raw(smp_attribute::multicast_forwarding_table): return multicast_table();
      default: return mad_status::unsupported_attribute;
    }
  }

private:
  template <class Layout>
  Layout& answer() noexcept {
    return wire::view<Layout>(std::span<std::byte>{answer_});
  }
  template <class Layout>
  [[nodiscard]] const Layout& given() const noexcept {
    return wire::view<Layout>(std::span<const std::byte>{given_});
  }

  /// On a CA or router, port 0 is the one that the request came in by.
  port* port_numbered(std::uint32_t number) noexcept {
    if (number == 0 && !node_.is_switch()) return &entry_;
    return number < node_.ports.size() ? &node_.ports[number] : nullptr;
  }

  /// The port of a table that a CA keeps for each port, but can be asked for only by way of that port.
  port* table_port(std::uint32_t number) noexcept { return node_.is_switch() ? port_numbered(number) : &entry_; }

  mad_status past_capacity(std::string_view table, std::size_t entry, unsigned capacity) {
    if (sets_) {
      log_.note(violation_kind::table_overflow, "entry {} of the {} of {} is written, and it has {} entries", entry,
                table, node_.name(), capacity);
    }
    return mad_status::invalid_value;
  }

  /// A table block that the fabric only has to remember. Blocks that are as new take no memory.
  void stored_block(std::uint8_t port, std::uint32_t block, const table_block& as_new = {}) {
    const std::uint64_t key = table_key(attribute_, port, block);
    if (sets_ && given_ == as_new) node_.tables.erase(key);
    if (sets_ && given_ != as_new) node_.tables[key] = given_;
    const auto found = node_.tables.find(key);
    answer_ = found == node_.tables.end() ? as_new : found->second;
  }

  mad_status node_description() noexcept {
    if (sets_) return mad_status::unsupported_attribute;
    const std::string& text = node_.description;
    std::memcpy(answer_.data(), text.data(), std::min(text.size(), answer_.size()));
    return mad_status::ok;
  }

  mad_status node_info() noexcept {
    if (sets_) return mad_status::unsupported_attribute;
    answer<wire::node_info>() = {.base_version = 1,
                                 .class_version = 1,
                                 .type = node_.type,
                                 .port_count = static_cast<std::uint8_t>(node_.port_count()),
                                 .system_image_guid = raw(node_.system_guid),
                                 .node_guid = raw(node_.guid),
                                 .port_guid = raw(node_.end_port_for(entry_).guid),
                                 .partition_capacity = node_.capacities.pkeys,
                                 .device_id = node_.device_id,
                                 .revision = 0xa0,
                                 .local_port = entry_.number,
                                 .vendor_id = node_.vendor_id};
    return mad_status::ok;
  }

  mad_status port_info() {
    port* target = port_numbered(modifier_ & ~wire::knows_extended_speeds);
    if (target == nullptr) return mad_status::invalid_value;
    const bool knows_speeds = (modifier_ & wire::knows_extended_speeds) != 0;
    mad_status status = mad_status::ok;
    if (const auto& wanted = given<wire::port_info>(); sets_) {
      status = set_port_info(*target, knows_speeds ? wanted : without_extended_speeds(*target, wanted, log_), tid_,
                             after_, log_);
    }
    target->state_is_news = false;
    answer<wire::port_info>() = target->info;
    answer<wire::port_info>().local_port = entry_.number;
    if (!sets_ && protection_of(*target) != 0 && m_key_ != target->info.m_key) answer<wire::port_info>().m_key = 0;
    if (!knows_speeds && node_.hides_extended_speeds) {
      for (const auto field :
           {port_bits::speed_ext_active, port_bits::speed_ext_supported, port_bits::speed_ext_enabled})
        field.set(answer<wire::port_info>(), 0);
    }
    return status;
  }

  mad_status mellanox_port_info() noexcept {
    port* target = port_numbered(modifier_);
    if (target == nullptr) return mad_status::invalid_value;
    if (sets_) target->fdr10_enabled = (given<extended_port_data>().speed_enabled & extended_port_data::fdr10) != 0;
    const bool supported = target->rate.speed == link_speed::fdr10;
    answer<extended_port_data>() = {.state_change_enable = 0,
                                    .speed_supported = supported ? 1U : 0U,
                                    .speed_enabled = supported && target->fdr10_enabled ? 1U : 0U,
                                    .speed_active = target->fdr10_active ? 1U : 0U};
    return mad_status::ok;
  }

  mad_status led_info() noexcept {
    constexpr std::byte on{0x80};
    if (sets_) node_.led_is_on = (given_[0] & on) == on;
    answer_[0] = node_.led_is_on ? on : std::byte{0};
    return mad_status::ok;
  }

  mad_status port_info_extended() {
    const port* target = port_numbered(modifier_);
    if (target == nullptr) return mad_status::invalid_value;
    table_block as_new{};
    auto& usual = wire::view<error_correction>(std::span<std::byte>{as_new});
    usual.capabilities = 1;  // IsFECModeSupported.
    for (unsigned index = 0; index < usual.by_speed.size(); ++index) {
      using fec = error_correction;
      if (raw(target->rate.speed) < raw(link_speed::fdr) + index) break;
      const std::uint16_t modes = index == 0   ? fec::none | fec::firecode
                                  : index == 1 ? fec::none | fec::firecode | fec::reed_solomon
                                               : fec::reed_solomon;
      usual.by_speed.at(index) = {modes, modes};
    }
    const bool sets = std::exchange(sets_, false);
    stored_block(target->number, 0, as_new);
    auto& now = answer<error_correction>();
    error_correction wanted = now;
    for (std::size_t index = 0; sets && index < now.by_speed.size(); ++index) {
      const std::uint16_t enabled = given<error_correction>().by_speed.at(index).enabled;
      if ((enabled & ~now.by_speed.at(index).supported) != 0) return mad_status::invalid_value;
      if (enabled != 0) wanted.by_speed.at(index).enabled = enabled;  // Zero asks for no change.
    }
    now = wanted;
    if (sets) node_.tables[table_key(attribute_, target->number, 0)] = answer_;
    if (const link_speed speed = target->active_rate().speed; target->is_up() && speed >= link_speed::fdr) {
      const std::size_t index = raw(std::min(speed, link_speed::ndr)) - std::size_t{raw(link_speed::fdr)};
      now.active = static_cast<std::uint16_t>(std::bit_width(now.by_speed.at(index).enabled.value() | 1U) - 1);
    }
    return mad_status::ok;
  }

  mad_status switch_info() {
    wire::switch_info& now = node_.switch_info;
    const auto& wanted = given<wire::switch_info>();
    const bool legal = !sets_ || wanted.linear_top < now.linear_capacity;
    if (sets_ && legal) {
      now.linear_top = wanted.linear_top;
      now.multicast_top = wanted.multicast_top;
      now.default_port = wanted.default_port;
      now.default_multicast_primary_port = wanted.default_multicast_primary_port;
      now.default_multicast_other_port = wanted.default_multicast_other_port;
      switch_bits::life_time.set(now, switch_bits::life_time.in(wanted));
      // Writing a 1 clears it.
      if (switch_bits::port_state_change.in(wanted)) switch_bits::port_state_change.set(now, false);
    }
    answer<wire::switch_info>() = now;
    if (!legal) {
      log_.note(violation_kind::table_overflow, "LinearFDBTop of {} is set to {}, and its table has {} entries",
                node_.name(), wanted.linear_top.value(), now.linear_capacity.value());
    }
    return legal ? mad_status::ok : mad_status::invalid_value;
  }

  mad_status linear_table() {
    const std::size_t first = std::size_t{modifier_} * answer_.size();
    const unsigned capacity = node_.switch_info.linear_capacity;
    if (first >= capacity) return past_capacity("linear table", first, capacity);
    std::vector<std::uint8_t>& table = node_.linear_table;
    if (sets_) {
      if (first >= table.size()) {
        // Room for all that the SM has announced, so that the table is allocated once and no larger than needed.
        table.reserve(((node_.switch_info.linear_top / answer_.size()) + 1) * answer_.size());
        table.resize(first + answer_.size(), no_route);
      }
      for (std::size_t index = 0; after_.checks_loops && index < given_.size(); ++index) {
        if (given_[index] != std::byte{table[first + index]})
          after_.changed_routes.emplace_back(&node_, static_cast<lid>(first + index));
      }
      std::memcpy(&table[first], given_.data(), given_.size());
    }
    answer_.fill(std::byte{no_route});
    if (first < table.size()) std::memcpy(answer_.data(), &table[first], answer_.size());
    return mad_status::ok;
  }

  mad_status multicast_table() {
    const std::uint32_t position = modifier_ >> 28;
    if (position * 16 > node_.port_count()) return mad_status::invalid_value;
    const std::size_t first = std::size_t{modifier_ & 0x1ffU} * groups_per_block;
    const unsigned capacity = node_.switch_info.multicast_capacity;
    if (first >= capacity) return past_capacity("multicast table", first, capacity);
    stored_block(static_cast<std::uint8_t>(position), modifier_ & 0x1ffU);
    return mad_status::ok;
  }

  mad_status guid_info() {
    if (modifier_ >= guids_per_port / 8) return past_capacity("GUID table", std::size_t{modifier_} * 8, guids_per_port);
    port& end = node_.end_port_for(entry_);
    stored_block(end.number, modifier_);
    if (sets_) after_.changed_ports.push_back({&end, false});
    if (modifier_ == 0) answer<wire::be64>() = raw(end.guid);  // Entry 0 cannot be changed.
    return mad_status::ok;
  }

  mad_status pkey_table() {
    port* target = table_port(modifier_ >> 16);
    if (target == nullptr) return mad_status::invalid_value;
    const std::size_t first = std::size_t{modifier_ & 0xffffU} * pkeys_per_block;
    const unsigned capacity = node_.capacities.pkeys;
    if (first >= capacity) return past_capacity("P_Key table", first, capacity);
    using block = std::array<wire::be16, pkeys_per_block>;
    for (std::size_t index = 0; index < pkeys_per_block; ++index) {
      const pkey wanted{given<block>()[index].value()};
      if (first + index >= capacity) {
        if ((raw(wanted) & 0x7fffU) == 0) continue;
        (void)past_capacity("P_Key table", first + index, capacity);  // The rest of the block is taken, as usual.
        break;
      }
      if (sets_ && wanted != target->pkey_at(first + index)) {
        if (target->pkeys.empty()) target->pkeys.push_back(default_pkey);
        target->pkeys.resize(std::max(target->pkeys.size(), first + index + 1));
        target->pkeys[first + index] = wanted;
      }
      answer<block>()[index] = raw(target->pkey_at(first + index));
    }
    if (sets_ && target->is_end_port()) after_.changed_ports.push_back({target, false});
    return mad_status::ok;
  }

  mad_status sl_to_vl_table() {
    std::fill(given_.begin() + 8, given_.end(), std::byte{0});
    if (!node_.is_switch()) {
      stored_block(entry_.number, 0, entry_.lanes_at_power_on());
      return mad_status::ok;
    }
    const std::uint32_t input = modifier_ >> 8 & 0xffU;
    const std::uint32_t output = modifier_ & 0xffU;
    const std::uint32_t last = node_.port_count();
    if (input > last || output > last) return mad_status::invalid_value;
    const bool all_inputs = sets_ && (modifier_ & 0x10000U) != 0;
    const bool all_outputs = sets_ && (modifier_ & 0x20000U) != 0;
    for (std::uint32_t out = all_outputs ? 1 : output; out <= (all_outputs ? last : output); ++out) {
      const table_block as_new = node_.ports[out].lanes_at_power_on();
      for (std::uint32_t in = all_inputs ? 0 : input; in <= (all_inputs ? last : input); ++in) {
        stored_block(static_cast<std::uint8_t>(out), in, as_new);
      }
    }
    return mad_status::ok;
  }

  mad_status vl_arbitration_table() {
    const port* target = table_port(modifier_ & 0xffffU);
    const std::uint32_t block = modifier_ >> 16;
    if (target == nullptr || block < 1 || block > 4) return mad_status::invalid_value;
    // Blocks 1 and 2 are the low-priority table, and 3 and 4 the high one. An entry is a lane and a weight.
    const unsigned capacity =
        block <= 2 ? target->info.vl_arbitration_low_capacity : target->info.vl_arbitration_high_capacity;
    for (std::size_t index = 0; sets_ && index < given_.size() / 2; ++index) {
      const std::size_t entry = index + (block % 2 == 0 ? given_.size() / 2 : 0);
      if (entry < capacity || given_[(2 * index) + 1] == std::byte{0}) continue;
      (void)past_capacity("VL arbitration table", entry, capacity);
      break;
    }
    stored_block(target->number, block);
    return mad_status::ok;
  }

  port& entry_;
  node& node_;
  table_block& answer_;
  table_block given_;
  attribute attribute_;
  std::uint32_t modifier_;
  std::uint64_t m_key_;
  std::uint32_t tid_;
  bool sets_;
  consequences& after_;
  violation_log& log_;
};

}  // namespace

bool passes_m_key_check(port& end, const wire::smp& smp, time_point now) noexcept {
  if (now >= end.m_key_lease_ends) port_bits::m_key_protection.set(end.info, 0);
  const bool fits = end.info.m_key == 0 || end.info.m_key == smp.m_key;
  if (fits || now >= end.m_key_lease_ends) end.m_key_lease_ends = never;
  if (fits || (smp.header.method == method::get && protection_of(end) < 2)) return true;
  if (end.info.m_key_lease_period != 0) {
    end.m_key_lease_ends =
        std::min(end.m_key_lease_ends, now + std::chrono::seconds{end.info.m_key_lease_period.value()});
  }
  return false;
}

mad_status serve_smp(port& entry, wire::smp& smp, consequences& after, violation_log& log) {
  if (smp.header.class_version != 1) return mad_status::bad_version;
  return service{entry, smp, after, log}.serve();
}

}  // namespace madbind::sim
