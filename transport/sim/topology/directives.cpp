#include "transport/sim/topology/directives.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "transport/sim/topology/rate_options.hpp"

namespace madbind::sim {
namespace {

std::optional<node_type> type_of_guid_key(std::string_view key) noexcept {
  if (key.starts_with("switchguid")) return node_type::switch_node;
  if (key.starts_with("caguid") || key.starts_with("hcaguid")) return node_type::channel_adapter;
  if (key.starts_with("rtguid")) return node_type::router;
  return std::nullopt;
}

}  // namespace

guid read_optional_guid(line_cursor& line, draft& fabric) {
  if (!line.take("(")) return {};
  std::string_view text = line.up_to(")");
  line.expect(")");
  // ibdiagnet2 puts the port's label first: its cage, its PCI address, or a bare number.
  if (line.rest().starts_with('(')) {
    line.expect("(");
    text = line.up_to(")");
    line.expect(")");
  }
  if (text.find('/') != absent) return {};
  const std::optional<std::uint64_t> value = base::parse_guid_digits(text);
  if (!value) fabric.warn(line.where(), fmt::format("{} is left out, as it is not a GUID", base::quote(text)));
  return guid{value.value_or(0)};
}

void skip_to_comment(line_cursor& line, draft& fabric) {
  if (const std::string_view stray = line.up_to("#"); !stray.empty())
    fabric.warn(line.where(), fmt::format("{} is left out, as it has no meaning here", base::quote(stray)));
}

/// Zero, with a warning, for what is not a number of that many bits.
std::uint64_t directives::read_id(line_cursor& line, std::string_view what, unsigned bits) {
  const std::string_view text = line.up_to(" \t#(");
  const std::optional<std::uint64_t> value = base::parse_number<std::uint64_t>(text);
  if (value && *value <= UINT64_MAX >> (64 - bits)) return *value;
  fabric_.warn(line.where(), fmt::format("{} is left out, as it is not {} of {} bits", base::quote(text), what, bits));
  return 0;
}

void directives::read_guid(line_cursor& line, node_type type) {
  guid_source& source = guids_.at(raw(type) - 1U);
  const bool relative = line.take("+");
  line.take("=");
  const std::string_view text = line.up_to(" \t#(");
  const std::optional<std::uint64_t> value = base::parse_number<std::uint64_t>(text);
  const guid port_guid = read_optional_guid(line, fabric_);
  if (!value || (*value == 0 && !relative)) {
    return fabric_.warn(
        line.where(), fmt::format("{} is not a GUID, so the next node gets one as if it had none", base::quote(text)));
  }
  source = {relative ? source.base : *value, relative ? source.base + *value : *value, true, port_guid};
}

bool directives::read_capacity(std::string_view key, line_cursor& line) {
  const auto* field = std::ranges::find(capacity_fields, key, &capacity_field::key);
  if (field == capacity_fields.end()) return false;
  capacities changes;
  changes.*field->value = line.number<std::uint16_t>("a number up to 65535");
  if (changes.*field->value == 0) reject(line.where(), fmt::format("{} cannot be 0", key));
  const result<capacities> next = changed(capacities_, changes);
  if (!next) reject(line.where(), next.error().message());
  if (!line.at_end() && !line.rest().starts_with('#')) line.complain("# or the end of the line");
  capacities_ = *next;
  return true;
}

bool directives::read_setting(std::string_view key, line_cursor& line) {
  rate_options options{fabric_, line.where()};
  if (key == "vendid") {
    vendor_id_ = static_cast<std::uint32_t>(read_id(line, "a vendor ID", 24));
  } else if (key == "devid") {
    device_id_ = static_cast<std::uint16_t>(read_id(line, "a device ID", 16));
  } else if (key == "sysimgguid") {
    system_guid_ = guid{read_id(line, "a GUID", 64)};
  } else if (key == "width") {
    options.set_width(line.number<unsigned>("a width code"));
  } else if (key == "speed") {
    options.set_speed(line.number<unsigned>("a speed code"));
  } else if (key == "extspeed") {
    options.set_extended_speed(line.number<unsigned>("an extended speed code"));
  } else if (key == "module") {
    module_ = line.quoted("the module's name");
  } else if (key == "pdebug") {
    line.word();
  } else if (!read_capacity(key, line)) {
    return false;
  }
  default_rate_ = options.over(default_rate_).value_or(default_rate_);
  return true;
}

bool directives::read(line_cursor line) {
  std::string key{line.up_to("=+")};
  if (line.at_end()) return false;
  const bool has_capitals = std::ranges::any_of(key, [](char letter) { return letter != base::lower_case(letter); });
  std::ranges::transform(key, key.begin(), base::lower_case);
  // With capitals and no proper value, it is more likely part of a banner.
  line_cursor value{line.rest().substr(1), line.where()};
  if (has_capitals && !value.rest().starts_with('"') && !base::parse_number<std::uint64_t>(value.up_to("#(")))
    return false;
  if (const auto type = type_of_guid_key(key)) {
    read_guid(line, *type);
  } else if (!line.take("=") || !read_setting(key, line)) {
    return false;
  }
  skip_to_comment(line, fabric_);
  return true;
}

void directives::assign_guid(topology::node& node, std::string_view name, const source_line& where) {
  guid_source& source = guids_.at(raw(node.type) - 1U);
  const guid in_name = guid_in_name(name).value_or(guid{});
  if (in_name != guid{} && !source.stated) {
    node.guid = in_name;
    return;
  }
  node.guid_is_invented = !source.stated;
  node.guid = guid{source.next};
  if (in_name != guid{} && in_name != node.guid && in_name == source.port_guid) {
    if (!std::exchange(has_met_system_first_, true)) {
      fabric_.warn(where,
                   "by the node's name, its GUID is the one in brackets, and the first is its system's; lines "
                   "like it are read so too");
    }
    if (system_guid_ == guid{}) system_guid_ = node.guid;
    node.guid = in_name;
  } else if (in_name != guid{} && in_name != node.guid) {
    fabric_.warn(where, fmt::format("the node has the GUID {:#018x} that is stated before it, not the one in its name",
                                    raw(node.guid)));
  }
  if (node.is_switch()) node.ports[0].guid = source.port_guid;
  source = {.base = source.base, .next = source.next + (node.is_switch() ? 1 : node.ports.size())};
}

void directives::apply_to(topology::node& node, node_notes& notes, std::string_view name, const source_line& where) {
  node.vendor_id = std::exchange(vendor_id_, 0);
  node.device_id = device_id_;
  notes.capacities = std::exchange(capacities_, usual_capacities);
  assign_guid(node, name, where);
  node.system_guid = system_guid_ == guid{} ? node.guid : std::exchange(system_guid_, {});
}

}  // namespace madbind::sim
