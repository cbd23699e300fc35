#include "transport/sim/fabric/congestion_agent.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <span>
#include <utility>

namespace madbind::sim {
namespace {

using wire::be16;
using wire::be32;
using wire::be64;

constexpr attribute congestion_info{0x11};
constexpr attribute key_info{0x12};
constexpr attribute congestion_log{0x13};
constexpr attribute switch_setting{0x14};
constexpr attribute switch_port_setting{0x15};
constexpr attribute adapter_setting{0x16};
constexpr attribute control_table{0x17};
constexpr attribute timestamp{0x18};

constexpr std::uint8_t table_blocks = 2;
constexpr std::uint32_t ports_per_block = 32;

using setting = std::array<std::byte, 3 * sizeof(table_block)>;

struct congestion_mad {
  wire::mad_header header;
  be64 key;
  std::array<std::byte, 32> log_start;  ///< The log is longer than other attributes, and starts here.
  setting data;
};
static_assert(sizeof(congestion_mad) == wire::mad_size);

struct key_state {
  be64 key;
  be16 protection;  ///< Its top bit keeps Gets out too.
  be16 lease_seconds;
  be16 violations;
  be64 lease_ends;  ///< Not part of the attribute. Zero while no lease is running.
};

struct switch_state {
  be32 control_map;
  std::array<std::byte, 32> victim_mask;
  std::array<std::byte, 32> credit_mask;
  std::array<std::byte, 2> threshold_and_packet_size;
  std::array<std::byte, 4> starvation_threshold_and_delay;
  be16 marking_rate;
};

struct adapter_state {
  be16 port_control;
  be16 control_map;
  std::array<std::array<std::byte, 8>, 16> by_service_level;
};

template <class Layout>
Layout& as(setting& bytes) noexcept {
  return wire::view<Layout>(std::span<std::byte>{bytes});
}

/// One attribute block of one port, in the node's tables. One that is all zero takes no memory.
class kept_setting {
public:
  kept_setting(port& end, attribute about, std::uint32_t block = 0)
      : tables_{end.node->tables},
        first_key_{table_key(static_cast<attribute>(raw(mgmt_class::congestion_control) << 8 | raw(about)), end.number,
                             block * parts)} {
    for (std::uint32_t part = 0; part < parts; ++part) {
      if (const auto found = tables_.find(first_key_ + part); found != tables_.end())
        std::ranges::copy(found->second, piece(part).begin());
    }
  }

  void store() {
    for (std::uint32_t part = 0; part < parts; ++part) {
      table_block block{};
      std::ranges::copy(piece(part), block.begin());
      if (block == table_block{}) tables_.erase(first_key_ + part);
      if (block != table_block{}) tables_[first_key_ + part] = block;
    }
  }

  setting bytes{};

private:
  static constexpr std::uint32_t parts = sizeof(setting) / sizeof(table_block);

  std::span<std::byte> piece(std::uint32_t part) noexcept {
    return std::span{bytes}.subspan(part * sizeof(table_block), sizeof(table_block));
  }

  std::map<std::uint64_t, table_block>& tables_;
  std::uint64_t first_key_;
};

// In a switch's and a CA's settings, the control map says which fields a Set is about.
void change_switch(switch_state& now, const switch_state& wanted) noexcept {
  const std::uint32_t map = wanted.control_map;
  now.control_map = now.control_map | (map & 0x1fU);
  if ((map & 0x01U) != 0) now.victim_mask = wanted.victim_mask;
  if ((map & 0x02U) != 0) now.credit_mask = wanted.credit_mask;
  if ((map & 0x04U) != 0) now.threshold_and_packet_size = wanted.threshold_and_packet_size;
  if ((map & 0x08U) != 0) now.starvation_threshold_and_delay = wanted.starvation_threshold_and_delay;
  if ((map & 0x10U) != 0) now.marking_rate = wanted.marking_rate;
}

void change_adapter(adapter_state& now, const adapter_state& wanted) noexcept {
  now.port_control = wanted.port_control;
  now.control_map = static_cast<std::uint16_t>(now.control_map | wanted.control_map);
  for (unsigned level = 0; level < now.by_service_level.size(); ++level) {
    if ((unsigned{wanted.control_map} >> level & 1U) != 0)
      now.by_service_level.at(level) = wanted.by_service_level.at(level);
  }
}

void change(attribute about, setting& now, setting& wanted) noexcept {
  if (about == switch_setting) return change_switch(as<switch_state>(now), as<switch_state>(wanted));
  if (about == adapter_setting) return change_adapter(as<adapter_state>(now), as<adapter_state>(wanted));
  now = wanted;
  if (about == key_info) as<key_state>(now).lease_ends = 0;
}

/// How many blocks of it the node keeps.
std::uint32_t blocks_of(attribute about, const node& owner) noexcept {
  switch (raw(about)) {
    case raw(key_info): return 1;
    case raw(switch_setting): return owner.is_switch() ? 1 : 0;
    case raw(switch_port_setting): return owner.is_switch() ? (owner.port_count() / ports_per_block) + 1 : 0;
    case raw(adapter_setting): return owner.is_switch() ? 0 : 1;
    case raw(control_table): return owner.is_switch() ? 0 : table_blocks;
    default: return 0;
  }
}

/// False if it is not one of those that can only be read.
bool describe(attribute about, const node& owner, congestion_mad& answer, time_point now) noexcept {
  const be32 ticks = static_cast<std::uint32_t>(now.time_since_epoch().count() / 1024);
  if (about == attribute::class_port_info) {
    auto& info = as<wire::class_port_info>(answer.data);
    info.base_version = wire::base_version;
    info.class_version = 2;
    info.capabilities2_response_time = 16;
  } else if (about == congestion_info) {
    answer.data[2] = std::byte{owner.is_switch() ? std::uint8_t{0} : table_blocks};
  } else if (about == congestion_log) {
    answer.log_start[0] = owner.is_switch() ? std::byte{1} : std::byte{2};
    wire::view<be32>(std::span{answer.log_start}.subspan(owner.is_switch() ? 4 : 8)) = ticks;
  } else if (about == timestamp) {
    as<be32>(answer.data) = ticks;
  } else {
    return false;
  }
  return true;
}

}  // namespace

bool passes_cc_key_check(port& entry, const wire::mad& mad, time_point now) {
  kept_setting kept{entry.node->end_port_for(entry), key_info};
  auto& state = as<key_state>(kept.bytes);
  const auto stamp = [](time_point when) { return static_cast<std::uint64_t>(when.time_since_epoch().count()); };
  const bool lease_is_over = state.lease_ends != 0 && stamp(now) >= state.lease_ends;
  const bool fits = state.key == 0 || state.key == wire::view<congestion_mad>(wire::bytes_of(mad)).key;
  if (lease_is_over) state.protection = 0;
  if (fits || lease_is_over) state.lease_ends = 0;
  const bool passes = fits || (mad.header.method == method::get && (state.protection & 0x8000U) == 0);
  if (!passes && state.violations != 0xffff) ++state.violations;
  if (!passes && state.lease_seconds != 0 && state.lease_ends == 0)
    state.lease_ends = stamp(now + std::chrono::seconds{state.lease_seconds.value()});
  kept.store();
  return passes;
}

mad_status serve_congestion_control(port& entry, wire::mad& mad, time_point now) {
  if (mad.header.class_version != 2) return mad_status::bad_version;
  auto& answer = wire::view<congestion_mad>(wire::bytes_of(mad));
  const attribute about{mad.header.attribute.value()};
  const bool sets = mad.header.method == method::set;
  setting given = std::exchange(answer.data, {});
  answer.log_start = {};
  if (!sets && describe(about, *entry.node, answer, now)) return mad_status::ok;

  const std::uint32_t blocks = blocks_of(about, *entry.node);
  if (blocks == 0) return mad_status::unsupported_attribute;
  if (mad.header.modifier >= blocks) return mad_status::invalid_value;
  kept_setting kept{entry.node->end_port_for(entry), about, mad.header.modifier};
  if (sets) {
    change(about, kept.bytes, given);
    kept.store();
  }
  answer.data = kept.bytes;
  if (about == key_info) as<key_state>(answer.data).lease_ends = 0;
  return mad_status::ok;
}

}  // namespace madbind::sim
