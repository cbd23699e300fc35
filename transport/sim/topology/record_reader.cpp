#include "transport/sim/topology/record_reader.hpp"

#include <fmt/core.h>

#include <utility>

#include "transport/sim/topology/rate_options.hpp"

namespace madbind::sim {
namespace {

using base::quote;

// "[3]", but not a prompt's "[root@host ~]" or a log's "[12:30:01]".
bool starts_port(std::string_view text) noexcept {
  if (!text.starts_with('[')) return false;
  const std::string_view inside = base::trim(text.substr(1, text.find(']') - 1));
  return !inside.empty() && inside.find_first_not_of("-0123456789") == absent;
}

bool is_heading(std::string_view text) noexcept {
  return text.starts_with("Non-Chassis Nodes") || text.starts_with("Chassis ") || text.starts_with("Hostname:");
}

std::optional<node_type> type_of_guid_key(std::string_view key) noexcept {
  if (key == "switchguid" || key == "switchguids") return node_type::switch_node;
  if (key == "caguid" || key == "hcaguid" || key == "hcaguids") return node_type::channel_adapter;
  if (key == "rtguid") return node_type::router;
  return std::nullopt;
}

std::uint8_t read_port_number(line_cursor& line) {
  line.expect("[");
  const auto number = line.number<std::uint8_t>("a port number up to 255");
  line.expect("]");
  if (line.take("[ext")) {
    line.number<unsigned>("an external port number");
    line.expect("]");
  }
  return number;
}

guid read_optional_guid(line_cursor& line) {
  if (!line.take("(")) return {};
  const guid id{line.hex<std::uint64_t>("a GUID")};
  line.expect(")");
  return id;
}

// "lid L lmc M", wherever the words stand.
void read_addresses(line_cursor line, topology::port& port) {
  while (!line.at_end()) {
    const std::string_view word = line.word();
    if (word == "lid" && line.at_digit()) port.lid = lid{line.number<std::uint16_t>("a LID up to 65535")};
    if (word == "lmc" && line.at_digit()) port.lmc = line.number<std::uint8_t>("an LMC up to 7");
  }
  if (port.lmc > 7) reject(line.where(), fmt::format("an LMC is at most 7, not {}", port.lmc));
}

/// A comment with a description in it. Descriptions may hold quotes, and nothing around them does.
struct described {
  std::string_view before;
  std::string_view description;
  std::string_view after;
};

std::optional<described> split_at_quotes(const line_cursor& comment) {
  const std::string_view text = comment.rest();
  const std::size_t open = text.find('"');
  const std::size_t close = text.rfind('"');
  if (open == absent) return std::nullopt;
  if (open == close) reject(comment.where(), "the description has no closing quote; is the line cut short?");
  return described{text.substr(0, open), text.substr(open + 1, close - open - 1), text.substr(close + 1)};
}

}  // namespace

void record_reader::read(line_cursor line) {
  if (line.at_end()) return;
  if (starts_port(line.rest())) return read_port(line);
  if (line.take("#")) return read_comment(line);
  if (line.rest().starts_with("@[")) return read_alias(line);
  if (read_header(line)) return;
  current_ = no_node;
  interruption_.reset();
  if (!read_directive(line) && !is_heading(line.rest())) skip_unknown(line);
}

void record_reader::skip_unknown(const line_cursor& line) {
  interruption_ = line.where();
  fabric_.warn(line.where(), fmt::format("skipped, as it is not part of a topology: {}", quote(line.rest())));
}

void record_reader::read_comment(line_cursor line) {
  if (!line.take("Initiated from node")) return;
  const auto node = base::parse_guid_digits(line.word());
  const auto port = line.take("port") ? base::parse_guid_digits(line.word()) : std::nullopt;
  if (node) fabric_.set_vantage(guid{*node}, guid{port.value_or(0)}, line.where());
}

std::string_view record_reader::qualified(std::string_view name) {
  if (module_.empty()) return name;
  if (name.starts_with('@')) return fabric_.keep(module_ + std::string{name});
  return name.find_first_of("#@") == absent ? fabric_.keep(module_ + '#' + std::string{name}) : name;
}

bool record_reader::read_header(line_cursor line) {
  topology::node node;
  if (line.take("Switch")) {
    node.type = node_type::switch_node;
  } else if (line.take("Rt")) {
    node.type = node_type::router;
  } else if (!line.take("Ca") && !line.take("Hca")) {
    return false;
  }
  if (!line.at_digit() && !line.rest().starts_with('"')) return false;
  const auto ports = line.number<std::uint8_t>("the number of ports, from 1 to 255");
  if (ports == 0) reject(line.where(), "a node has at least one port");
  const std::string_view name = line.quoted("the node's name");
  if (name.empty()) reject(line.where(), "a node's name cannot be empty");

  node.name = qualified(name);
  node.description = node.name;
  node.ports.resize(ports + 1U, {.rate = default_rate_});
  node.vendor_id = std::exchange(vendor_id_, 0);
  node.device_id = device_id_;
  node.capacities = std::exchange(capacities_, usual_capacities);
  assign_guid(node, name);
  node.system_guid = system_guid_ == guid{} ? node.guid : std::exchange(system_guid_, {});
  if (line.take("#")) {
    read_header_comment(line, node);
  } else if (!line.at_end()) {
    line.complain("# or the end of the line");
  }
  current_ = fabric_.add_node(std::move(node), line.where());
  return true;
}

void record_reader::assign_guid(topology::node& node, std::string_view name) {
  guid_source& source = guids_.at(raw(node.type) - 1U);
  if (const std::optional<guid> in_name = guid_in_name(name); in_name && !source.stated) {
    node.guid = *in_name;
    return;
  }
  node.guid_is_guess = !source.stated;
  node.guid = guid{source.next};
  if (node.is_switch()) node.ports[0].guid = source.port_guid;
  source = {.base = source.base, .next = source.next + (node.is_switch() ? 1 : node.ports.size())};
}

void record_reader::read_header_comment(line_cursor line, topology::node& node) {
  std::string_view description = line.rest();
  std::string_view details;
  if (const auto parts = line.rest().starts_with('"') ? split_at_quotes(line) : std::nullopt) {
    description = parts->description;
    details = parts->after;
  } else if (description.empty()) {
    return;
  } else {
    const std::size_t end = std::min({description.find(" base port "), description.find(" enhanced port "),
                                      description.find(" lid "), description.size()});
    details = description.substr(end);
    description = description.substr(0, end);
  }
  node.description = description;
  if (!node.is_switch()) return;
  node.enhanced_port0 = details.find("enhanced") != absent;
  read_addresses({details, line.where()}, node.ports[0]);
}

port_ref record_reader::read_own_port(line_cursor& line) {
  if (current_ == no_node && interruption_) {
    reject(line.where(),
           fmt::format("this port belongs to no node: line {} is not a node's header", interruption_->number));
  }
  if (current_ == no_node) reject(line.where(), "this port has no Switch, Ca, Hca or Rt line before it");
  const std::uint8_t number = read_port_number(line);
  const topology::node& node = fabric_.node(current_);
  if (number == 0 || number > node.port_count()) {
    reject(line.where(),
           fmt::format("{} has ports 1 to {}, so there is no port {}", quote(node.name), node.port_count(), number));
  }
  return {current_, number};
}

void record_reader::read_alias(line_cursor line) {
  line.expect("@");
  const port_ref port = read_own_port(line);
  const std::string_view alias = line.quoted("the alias");
  const std::string full = alias.find('@') == absent ? '@' + std::string{alias} : std::string{alias};
  fabric_.add_alias(qualified(fabric_.keep(full)), port, line.where());
}

void record_reader::read_port(line_cursor line) {
  link_claim claim{.where = line.where(), .near = read_own_port(line), .peer_name = {}, .rate = {}};
  const guid own_guid = read_optional_guid(line);
  if (topology::node& node = fabric_.node(current_); !node.is_switch()) node.ports[claim.near.number].guid = own_guid;
  claim.peer_name = qualified(line.quoted("the peer's name"));
  if (line.rest().starts_with('[')) claim.peer_port = read_port_number(line);
  claim.peer_port_guid = read_optional_guid(line);

  rate_options options{fabric_, line.where()};
  while (!line.at_end() && !line.rest().starts_with('#')) {
    const line_cursor before = line;
    if (!options.read(line.word())) before.complain("a rate such as 4xEDR, w=, s=, e=, v= or #");
  }
  claim.rate = options.over(default_rate_);
  fabric_.node(current_).ports[claim.near.number].data_lanes = options.data_lanes();
  if (line.take("#")) read_port_comment(line, claim);
  fabric_.add_claim(claim);
}

void record_reader::read_port_comment(line_cursor line, link_claim& claim) {
  const auto parts = split_at_quotes(line);
  if (topology::node& node = fabric_.node(current_); !node.is_switch()) {
    // The first LID is this port's own. The second, after the peer's description if that is given, is the peer's.
    const std::string_view own = parts ? parts->before : line.rest().substr(0, line.rest().find(" lid "));
    if (own.starts_with("lid")) read_addresses({own, line.where()}, node.ports[claim.near.number]);
  }
  rate_options options{fabric_, line.where()};
  for (line_cursor words{parts ? parts->after : line.rest(), line.where()}; !words.at_end();)
    options.read(words.word());
  if (!claim.rate) claim.rate = options.over(default_rate_);
  if (std::uint8_t& lanes = fabric_.node(current_).ports[claim.near.number].data_lanes; lanes == 0)
    lanes = options.data_lanes();
}

bool record_reader::read_capacity(std::string_view key, line_cursor& line) {
  const auto* field = std::ranges::find(capacity_fields, key, &capacity_field::key);
  if (field == capacity_fields.end()) return false;
  capacities changes;
  changes.*field->value = line.number<std::uint16_t>("a number up to 65535");
  if (changes.*field->value == 0) reject(line.where(), fmt::format("{} cannot be 0", key));
  const result<capacities> next = changed(capacities_, changes);
  if (!next) reject(line.where(), next.error().message());
  capacities_ = *next;
  return true;
}

void record_reader::read_guid_directive(line_cursor line, node_type type) {
  guid_source& source = guids_.at(raw(type) - 1U);
  const bool relative = line.take("+");
  line.take("=");
  const auto value = line.number<std::uint64_t>("a GUID");
  if (!relative) source.base = value;
  source.next = relative ? source.base + value : value;
  source.stated = true;
  source.port_guid = read_optional_guid(line);
  if (!line.at_end() && !line.take("#")) line.complain("# or the end of the line");
}

bool record_reader::read_directive(line_cursor line) {
  if (line_cursor rest = line; rest.take("include") && rest.rest().starts_with('"')) {
    include_(rest.quoted("a file name"), line.where());
    current_ = no_node;
    return true;
  }
  if (line.rest().starts_with("do ") || line.rest().starts_with("do\t")) {
    fabric_.warn(line.where(), "ibsim's console commands are not run");
    return true;
  }
  const std::size_t sign = line.rest().find_first_of("=+");
  if (sign == absent) return false;
  const std::string_view key = base::trim(line.rest().substr(0, sign));
  line.take(key);
  if (const auto type = type_of_guid_key(key)) {
    read_guid_directive(line, *type);
    return true;
  }
  if (!line.take("=")) return false;

  rate_options options{fabric_, line.where()};
  if (key == "vendid") {
    vendor_id_ = line.number<std::uint32_t>("a vendor ID");
    if (vendor_id_ > 0xffffff) reject(line.where(), "a vendor ID has 24 bits");
  } else if (key == "devid") {
    device_id_ = line.number<std::uint16_t>("a device ID of 16 bits");
  } else if (key == "sysimgguid") {
    system_guid_ = guid{line.number<std::uint64_t>("a GUID")};
  } else if (key == "width") {
    options.set_width(line.number<unsigned>("a width code"));
  } else if (key == "speed") {
    options.set_speed(line.number<unsigned>("a speed code"));
  } else if (key == "extspeed") {
    options.set_extended_speed(line.number<unsigned>("an extended speed code"));
  } else if (key == "module") {
    module_ = line.quoted("the module's name");
  } else if (!read_capacity(key, line)) {
    return key == "pdebug";
  }
  if (!line.at_end() && !line.take("#")) line.complain("# or the end of the line");
  default_rate_ = options.over(default_rate_).value_or(default_rate_);
  return true;
}

}  // namespace madbind::sim
