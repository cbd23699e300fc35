#include "transport/sim/fabric/performance_agent.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>

namespace madbind::sim {
namespace {

constexpr attribute samples_control{0x10};
constexpr attribute basic_counters{0x12};
constexpr attribute extended_counters{0x1d};
constexpr std::uint8_t all_ports = 0xff;

/// Where an attribute shows a counter, in bits. Its place in the list is its bit in CounterSelect.
struct field {
  unsigned offset;
  unsigned width;
  tally source;
};

constexpr field at(unsigned offset, unsigned width, port_counter source) noexcept {
  return {offset, width, tally_of(source)};
}

constexpr tally never_happens{63};

constexpr std::array basic_fields{at(32, 16, port_counter::symbol_errors),
                                  at(48, 8, port_counter::link_error_recoveries),
                                  at(56, 8, port_counter::link_downed),
                                  at(64, 16, port_counter::rcv_errors),
                                  at(80, 16, port_counter::rcv_remote_physical_errors),
                                  at(96, 16, port_counter::rcv_switch_relay_errors),
                                  at(112, 16, port_counter::xmit_discards),
                                  at(128, 8, port_counter::xmit_constraint_errors),
                                  at(136, 8, port_counter::rcv_constraint_errors),
                                  at(152, 4, port_counter::local_link_integrity_errors),
                                  at(156, 4, port_counter::excessive_buffer_overruns),
                                  at(176, 16, port_counter::vl15_dropped),
                                  at(192, 32, port_counter::xmit_data),
                                  at(224, 32, port_counter::rcv_data),
                                  at(256, 32, port_counter::xmit_packets),
                                  at(288, 32, port_counter::rcv_packets),
                                  at(320, 32, port_counter::xmit_wait)};

constexpr std::size_t extended_traffic_fields = 8;

// The errors follow the traffic, and have their bits in CounterSelect2.
constexpr auto extended_fields = [] {
  std::array<field, extended_traffic_fields + 13> fields{
      at(64, 64, port_counter::xmit_data),           at(128, 64, port_counter::rcv_data),
      at(192, 64, port_counter::xmit_packets),       at(256, 64, port_counter::rcv_packets),
      field{320, 64, tally::unicast_xmit_packets},   field{384, 64, tally::unicast_rcv_packets},
      field{448, 64, tally::multicast_xmit_packets}, field{512, 64, tally::multicast_rcv_packets}};
  for (unsigned index = extended_traffic_fields; index < fields.size(); ++index)
    fields.at(index) = {64 + (64 * index), 64, basic_fields.at(index - extended_traffic_fields).source};
  fields.back().source = tally_of(port_counter::xmit_wait);
  return fields;
}();

constexpr std::array receive_error_fields{field{32, 16, tally::local_physical_errors},
                                          field{48, 16, never_happens},
                                          field{64, 16, never_happens},
                                          field{80, 16, tally::dlid_mapping_errors},
                                          field{96, 16, tally::vl_mapping_errors},
                                          field{112, 16, tally::looping_errors}};

constexpr std::array discard_fields{field{32, 16, tally::inactive_discards}};

constexpr std::array<field, 16> fields_by_level(tally first) noexcept {
  std::array<field, 16> fields{};
  for (unsigned level = 0; level < fields.size(); ++level)
    fields[level] = {32 + (32 * level), 32, on_level(first, level)};
  return fields;
}
constexpr auto sent_by_level = fields_by_level(tally::xmit_data_on_sl0);
constexpr auto received_by_level = fields_by_level(tally::rcv_data_on_sl0);

std::optional<std::span<const field>> fields_of(attribute asked) noexcept {
  switch (raw(asked)) {
    case raw(basic_counters): return basic_fields;
    case 0x15: return receive_error_fields;
    case 0x16: return discard_fields;
    case raw(extended_counters): return extended_fields;
    case 0x36: return sent_by_level;
    case 0x37: return received_by_level;
    // These count flow control, errors of single lanes, and packets of the sampled opcode, which is no MAD's.
    case raw(samples_control):
    case 0x17:
    case 0x18:
    case 0x19:
    case 0x1a:
    case 0x1b:
    case 0x1c:
    case 0x1f: return std::span<const field>{};
    default: return std::nullopt;
  }
}

using counter_data = std::array<std::uint8_t, 192>;

std::uint64_t read(const counter_data& data, const field& where) noexcept {
  std::uint64_t value = 0;
  for (unsigned nibble = where.offset / 4; nibble < (where.offset + where.width) / 4; ++nibble) {
    value = value << 4 | (data[nibble / 2] >> (nibble % 2 == 0 ? 4 : 0) & 0xfU);
  }
  return value;
}

// Counters stop at their highest value.
void write(counter_data& data, const field& where, std::uint64_t value) noexcept {
  value = std::min(value, UINT64_MAX >> (64 - where.width));
  for (unsigned nibble = (where.offset + where.width) / 4; nibble-- > where.offset / 4; value >>= 4) {
    data[nibble / 2] |= static_cast<std::uint8_t>((value & 0xfU) << (nibble % 2 == 0 ? 4 : 0));
  }
}

/// A bit for each of the attribute's fields.
unsigned selection_in(const counter_data& given, attribute asked) noexcept {
  const unsigned first = unsigned{given[2]} << 8 | given[3];
  if (asked == extended_counters) return (unsigned{given[6]} << 8 | given[7]) << extended_traffic_fields | given[3];
  return asked == basic_counters ? unsigned{given[18]} << 16 | first : first;
}

std::span<port> selected_ports(port& entry, std::uint8_t number) noexcept {
  node& owner = *entry.node;
  const std::span<port> ports = owner.ports;
  if (number == all_ports && owner.is_switch()) return ports.subspan(owner.enhanced_port0 ? 0 : 1);
  if (number == 0 && !owner.is_switch()) return {&entry, 1};
  return number < ports.size() ? ports.subspan(number, 1) : std::span<port>{};
}

void describe_agent(const node& owner, counter_data& data) noexcept {
  constexpr std::uint16_t all_port_select = 0x0100;
  constexpr std::uint16_t extended_width_and_xmit_wait = 0x1200;
  data = {};
  auto& info = wire::view<wire::class_port_info>(wire::bytes_of(data));
  info.base_version = wire::base_version;
  info.class_version = 1;
  info.capabilities = extended_width_and_xmit_wait;
  if (owner.is_switch()) info.capabilities |= all_port_select;
  constexpr std::uint32_t extended_errors = 0x2;
  info.capabilities2_response_time = extended_errors << 5 | 16;
}

}  // namespace

mad_status serve_performance(port& entry, wire::mad& mad, violation_log& log) {
  if (mad.header.class_version != 1) return mad_status::bad_version;
  auto& data = wire::view<counter_data>(wire::bytes_of(mad).subspan(wire::data_offset(mgmt_class::performance)));
  const attribute asked{mad.header.attribute.value()};
  const bool sets = mad.header.method == method::set;
  if (asked == attribute::class_port_info && !sets) {
    describe_agent(*entry.node, data);
    return mad_status::ok;
  }
  const auto fields = fields_of(asked);
  if (!fields || (sets && asked == samples_control)) return mad_status::unsupported_attribute;
  const std::span<port> ports = selected_ports(entry, data[1]);
  if (ports.empty()) return mad_status::invalid_value;

  const counter_data given = std::exchange(data, {});
  std::copy_n(given.begin() + 1, asked == samples_control ? 1 : 3, data.begin() + 1);
  unsigned selected = sets ? selection_in(given, asked) : 0;
  std::uint64_t highest_given = 0;
  for (const field& next : *fields) {
    std::uint64_t sum = 0;
    for (port& counted : ports) {
      if ((selected & 1U) != 0) counted.counters.show(asked, next.source, read(given, next));
      sum += std::min(counted.counters.shown(asked, next.source), UINT64_MAX - sum);
    }
    if ((selected & 1U) != 0) highest_given = std::max(highest_given, read(given, next));
    write(data, next, sum);
    selected >>= 1;
  }
  if (highest_given != 0) {
    log.note(violation_kind::counter_value, "a counter of {} is set to {}; hardware would clear it",
             ports.front().name(), highest_given);
  }
  return mad_status::ok;
}

std::uint64_t extended_counter(const port& of, tally which) { return of.counters.shown(extended_counters, which); }

void set_counter(port& of, port_counter which, std::uint64_t value) {
  of.counters.show(basic_counters, tally_of(which), value);
  of.counters.show(extended_counters, tally_of(which), value);
}

}  // namespace madbind::sim
