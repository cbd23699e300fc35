#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "transport/sim/topology/cabling.hpp"
#include "transport/sim/topology/dumps.hpp"
#include "transport/sim/topology/read.hpp"

namespace madbind::sim {
namespace {

/// One end of a cable, between braces.
struct listed_end {
  topology::node node{};
  std::uint8_t port_count = 0;
  guid port_guid{};
  madbind::lid lid{};
  std::uint8_t number = 0;
  bool is_sm = false;
};

template <std::unsigned_integral Number>
Number take_field(line_cursor& line, std::string_view name) {
  line.expect(name);
  line.expect(":");
  return line.hex<Number>("a hexadecimal number after " + std::string{name});
}

/// A description may hold braces, so it ends at the one that the LID and the port's number follow.
std::string_view take_description(line_cursor& line) {
  const std::string_view text = line.rest();
  if (!text.starts_with('{')) line.complain("a description in braces");
  for (std::size_t close = text.find('}'); close != absent; close = text.find('}', close + 1)) {
    line_cursor rest{text.substr(close + 1), line.where()};
    line_cursor ahead = rest;
    if (!ahead.take("LID:") || !base::parse_digits<std::uint16_t>(ahead.word(), 16) || !ahead.take("PN:")) continue;
    line = rest;
    return text.substr(1, close - 1);
  }
  reject(line.where(), "expected LID: and PN: after the description; is the line cut short?");
}

listed_end take_end(line_cursor& line) {
  listed_end made;
  line.expect("{");
  if (line.take("SW")) {
    made.node.type = node_type::switch_node;
  } else if (line.take("RTR") || line.take("RT")) {
    made.node.type = node_type::router;
  } else if (!line.take("CA")) {
    line.complain("SW, CA or Rt");
  }
  made.is_sm = line.take("-SM");
  made.port_count = take_field<std::uint8_t>(line, "Ports");
  made.node.system_guid = guid{take_field<std::uint64_t>(line, "SystemGUID")};
  made.node.guid = guid{take_field<std::uint64_t>(line, "NodeGUID")};
  made.port_guid = guid{take_field<std::uint64_t>(line, "PortGUID")};
  made.node.vendor_id = take_field<std::uint32_t>(line, "VenID") & 0xff'ffffU;
  // OpenSM writes the second end's in the upper half of 32 bits.
  const auto device = take_field<std::uint32_t>(line, "DevID");
  made.node.device_id = static_cast<std::uint16_t>(device > UINT16_MAX ? device >> 16 : device);
  take_field<std::uint32_t>(line, "Rev");
  made.node.description = take_description(line);
  made.lid = lid{take_field<std::uint16_t>(line, "LID")};
  made.number = take_field<std::uint8_t>(line, "PN");
  line.expect("}");
  if (made.port_count == 0) reject(line.where(), "a node has at least one port");
  return made;
}

std::string_view take_value(line_cursor& line, std::string_view name) {
  line.expect(name);
  if (line.at_end()) line.complain("a value");
  return line.word();
}

port_state state_named(std::string_view word, const source_line& where) {
  constexpr std::array<std::string_view, 4> words{"DWN", "INI", "ARM", "ACT"};
  const auto* found =
      std::ranges::find_if(words, [word](std::string_view known) { return base::same_word(known, word); });
  if (found == words.end()) reject(where, "expected ACT, ARM, INI or DWN after LOG=, but found " + base::quote(word));
  return static_cast<port_state>(found - words.begin() + 1);
}

/// The speed is that of one lane, in Gb/s.
std::optional<link_rate> rate_named(std::string_view width, std::string_view speed) {
  constexpr std::array<std::string_view, 9> speeds{"2.5", "5", "10", "FDR10", "14", "25", "50", "100", "200"};
  const auto* found =
      std::ranges::find_if(speeds, [speed](std::string_view known) { return base::same_word(known, speed); });
  if (found == speeds.end()) return std::nullopt;
  return parse_rate(fmt::format("{}{}", width, ib::name_of(static_cast<link_speed>(found - speeds.begin()))));
}

class subnet_list_reader {
public:
  explicit subnet_list_reader(const limits& bounds) : fabric_{bounds} {}

  void read(line_cursor line) {
    if (!line.has_token()) return;
    if (!line.rest().starts_with('{'))
      return fabric_.warn(line.where(),
                          "skipped, as it is not part of a subnet list: " + base::quote(without_keys(line.rest())));
    const port_ref near = add(take_end(line), line.where());
    const port_ref far = add(take_end(line), line.where());
    const std::string_view width = take_value(line, "PHY=");
    const port_state state = state_named(take_value(line, "LOG="), line.where());
    const std::optional<link_rate> rate = rate_named(width, take_value(line, "SPD="));
    if (!rate && !std::exchange(has_unknown_rate_, true))
      fabric_.warn(line.where(),
                   "this link's rate is not one that the file can name, so it is not known; likewise for any others");
    cables_.at(near).state = state;
    if (cables_.at(far).state == port_state::down) cables_.at(far).state = state;
    cables_.at(near).rate = cables_.at(far).rate = rate;
    if (cables_.add_cable(near, far, line.where())) {
      listed_once_.emplace(near, line.where());
    } else if (listed_once_.erase(far) != 0) {
      has_both_directions_ = true;
    }
  }

  topology finish() {
    if (has_both_directions_ && !listed_once_.empty()) {
      reject(listed_once_.begin()->second,
             "OpenSM lists each cable from both ends, but this one only here; is the file cut short?");
    }
    topology made = fabric_.finish();
    made.depth = inspect::depth::links;
    using enum inspect::aspect;
    made.lacks = {port_settings, partitions, subnet_manager, sa, multicast_members, paths};
    return made;
  }

private:
  port_ref add(listed_end end, const source_line& where) {
    std::optional<node_index> index = cables_.find(end.node.guid);
    if (!index) {
      end.node.ports.assign(end.port_count + 1U, {.state = port_state::down});
      end.node.ports[0].state = end.node.is_switch() ? port_state::active : port_state{};
      index = cables_.add_node(end.node, where);
    }
    const topology::node& node = fabric_.node(*index);
    if (node.type != end.node.type || node.port_count() != end.port_count)
      reject(where,
             fmt::format("the node {:#018x} has another type or number of ports on an earlier line", raw(node.guid)));
    const port_ref port = cables_.port_of(*index, end.number, where);
    topology::port& own = cables_.at(node.is_switch() ? port_ref{*index, 0} : port);
    own.guid = end.port_guid;
    own.lid = end.lid;
    own.is_sm = end.is_sm && is_unicast(end.lid);
    return port;
  }

  draft fabric_;
  cabling cables_{fabric_};
  std::map<port_ref, source_line> listed_once_;
  bool has_both_directions_ = false;
  bool has_unknown_rate_ = false;
};

}  // namespace

bool is_subnet_list(std::string_view start) {
  bool found = false;
  for_each_line(start, {}, [&found](line_cursor line) {
    if (!line.take("{")) return;
    line.word();
    found = found || line.take("Ports:");
  });
  return found;
}

topology read_subnet_list(std::string_view text, std::string_view name, const limits& bounds) {
  subnet_list_reader reader{bounds};
  for_each_line(text, name, [&reader](const line_cursor& line) { reader.read(line); });
  return reader.finish();
}

}  // namespace madbind::sim
