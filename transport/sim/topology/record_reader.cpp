#include "transport/sim/topology/record_reader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "transport/sim/topology/read.hpp"

namespace madbind::sim {
namespace {

using base::quote;

// "[3]", but not a prompt's "[root@host ~]" or a log's "[12:30:01]".
bool starts_port(std::string_view text) noexcept {
  if (!text.starts_with('[')) return false;
  const std::string_view inside = base::trim(text.substr(1, text.find(']') - 1));
  return !inside.empty() && inside.find_first_not_of("-0123456789") == absent;
}

bool is_heading(line_cursor line) noexcept {
  return line.take("Non-Chassis Nodes") || line.take("Chassis ") || line.take("Hostname:");
}

std::optional<node_type> take_node_type(line_cursor& line) noexcept {
  if (line.take("Switch")) return node_type::switch_node;
  if (line.take("Rt") || line.take("Router")) return node_type::router;
  if (line.take("Ca") || line.take("Hca")) return node_type::channel_adapter;
  return std::nullopt;
}

std::size_t find_word(std::string_view text, std::string_view word) noexcept {
  const auto found = std::ranges::search(text, word, {}, base::lower_case);
  return found.empty() ? absent : static_cast<std::size_t>(found.begin() - text.begin());
}

/// Where such a keyword ends a description that has no quotes. In capitals it needs a number after it.
std::size_t find_detail(std::string_view text, std::string_view keyword) noexcept {
  const std::size_t at = find_word(text, keyword);
  return at != absent && line_cursor{text.substr(at + keyword.size()), {}}.at_digit() ? at : text.find(keyword);
}

/// The name, if a number and a name in quotes come next.
std::optional<std::string_view> name_after_number(line_cursor rest) {
  if (!base::parse_digits<unsigned>(rest.up_to("\"")) || rest.rest().find('"', 1) == absent) return std::nullopt;
  return rest.quoted("a name");
}

/// A line that is spelled as the tools spell a header is meant as one. Any other could be prose.
bool is_header(line_cursor line) {
  const std::string_view text = line.rest();
  const bool is_usual =
      text.starts_with("Switch") || text.starts_with("Ca") || text.starts_with("Hca") || text.starts_with("Rt");
  if (!take_node_type(line)) return false;
  return is_usual ? line.at_digit() || line.rest().starts_with('"') : name_after_number(line).has_value();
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

/// A comment with a description in it. Descriptions may hold quotes, and nothing around them does.
struct described {
  std::string_view before;
  std::string_view description;
  std::string_view after;
};

std::optional<described> split_at_quotes(const line_cursor& comment, draft& fabric) {
  const std::string_view text = comment.rest();
  const std::size_t open = text.find('"');
  const std::size_t close = text.rfind('"');
  if (open == absent) return std::nullopt;
  if (open != close)
    return described{text.substr(0, open), text.substr(open + 1, close - open - 1), text.substr(close + 1)};
  fabric.warn(comment.where(), "the description has no closing quote; is the line cut short?");
  return described{text.substr(0, open), text.substr(open + 1), {}};
}

}  // namespace

void record_reader::read(line_cursor line) {
  const bool follows_blank_line = std::exchange(follows_blank_line_, line.at_end());
  if (line.at_end()) return;
  const bool is_port = starts_port(line.rest());
  if (is_port || line.rest().starts_with("@[")) {
    if (current_ == no_node) return fabric_.warn(line.where(), "skipped, as no node's header comes before this port");
    return is_port ? read_port(line) : read_alias(line);
  }
  if (line.take("#")) {
    // The ports of a node that has been commented out are not those of the node before.
    if (follows_blank_line && is_header(line)) end_record_if_header(line);
    read_comment(line);
  } else if (is_header(line)) {
    read_header(line);
  } else if (read_command(line) || directives_.read(line) || is_heading(line)) {
    current_ = no_node;
    if (is_heading(line)) is_in_chassis_ = !line.take("Non-Chassis");
  } else {
    end_record_if_header(line);
    fabric_.warn(line.where(),
                 fmt::format("skipped, as it is not part of a topology: {}", quote(without_keys(line.rest()))));
  }
}

/// A word, a number and a name in quotes end the record before them, even if they do not begin one.
void record_reader::end_record_if_header(line_cursor line) {
  const source_line where = line.where();
  line.word();
  const std::optional<std::string_view> name = name_after_number(line);
  if (!name) return;
  fabric_.note_near_miss(qualified(*name), where);
  current_ = no_node;
}

bool record_reader::read_command(line_cursor line) {
  const bool may_be_prose = !line.rest().starts_with("include") && !line.rest().ends_with('"');
  if (line_cursor rest = line; !may_be_prose && rest.take("include") && rest.rest().starts_with('"')) {
    include_(rest.quoted("a file name"), line.where());
    return true;
  }
  if (!base::same_word(line.word(), "do")) return false;
  fabric_.warn(line.where(), "ibsim's console commands are not run");
  return true;
}

void record_reader::read_comment(line_cursor line) {
  if (!line.take("Initiated from node")) return;
  const auto node = base::parse_guid_digits(line.word());
  const auto port = line.take("port") ? base::parse_guid_digits(line.word()) : std::nullopt;
  if (node) fabric_.set_vantage(guid{*node}, guid{port.value_or(0)}, line.where());
}

std::string_view record_reader::qualified(std::string_view name) {
  // A name that is a GUID is the same in capitals.
  const auto is_capital = [](char letter) { return letter != base::lower_case(letter); };
  if (guid_in_name(name) && (!is_capital(name[0]) || std::ranges::any_of(name.substr(1), is_capital))) {
    const char kind = static_cast<char>(base::lower_case(name[0]) - 'a' + 'A');
    name = fabric_.keep(fmt::format("{}-{:016x}", kind, raw(guid_in_name(name).value_or(guid{}))));
  }
  const std::string& module = directives_.module();
  if (module.empty()) return name;
  if (name.starts_with('@')) return fabric_.keep(module + std::string{name});
  return name.find_first_of("#@") == absent ? fabric_.keep(module + '#' + std::string{name}) : name;
}

void record_reader::read_header(line_cursor line) {
  const node_type type = take_node_type(line).value_or(node_type::channel_adapter);
  const auto ports = line.number<std::uint8_t>("the number of ports, from 1 to 255");
  if (ports == 0) reject(line.where(), "a node has at least one port");
  const std::string_view name = line.quoted("the node's name");
  if (name.empty()) reject(line.where(), "a node's name cannot be empty");

  node_notes notes{std::string{qualified(name)}, std::vector(ports + 1U, port_notes{directives_.default_rate()})};
  topology::node node{.type = type, .description = notes.name, .ports = std::vector<topology::port>(ports + 1U)};
  directives_.apply_to(node, notes, name, line.where());
  skip_to_comment(line, fabric_);
  if (line.take("#")) read_header_comment(line, node);
  current_ = fabric_.add_node(std::move(node), std::move(notes), line.where());
}

// "lid L lmc M", wherever the words stand.
void record_reader::read_addresses(line_cursor line, topology::port& port) {
  while (!line.at_end()) {
    const std::string_view key = line.word();
    const bool is_lid = base::same_word(key, "lid");
    if ((!is_lid && !base::same_word(key, "lmc")) || !line.at_digit()) continue;
    const std::string_view text = line.up_to(" \t,.:;)");
    const std::optional<std::uint16_t> value = base::parse_number<std::uint16_t>(text);
    if (!value || (!is_lid && *value > 7)) {
      fabric_.warn(line.where(), fmt::format("{} is left out, as it is not {}", quote(text),
                                             is_lid ? "a LID up to 65535" : "an LMC up to 7"));
    } else if (is_lid) {
      port.lid = lid{*value};
    } else {
      port.lmc = static_cast<std::uint8_t>(*value);
    }
  }
}

void record_reader::read_header_comment(line_cursor line, topology::node& node) {
  std::string_view description = line.rest();
  std::string_view details;
  if (const auto parts = line.rest().starts_with('"') ? split_at_quotes(line, fabric_) : std::nullopt) {
    description = parts->description;
    details = parts->after;
  } else if (description.empty()) {
    return;
  } else {
    const std::size_t end =
        std::min({find_detail(description, " base port "), find_detail(description, " enhanced port "),
                  find_detail(description, " lid "), description.size()});
    details = description.substr(end);
    description = description.substr(0, end);
  }
  node.description = description;
  if (!node.is_switch()) return;
  node.enhanced_port0 = find_word(details, "enhanced") != absent;
  read_addresses({details, line.where()}, node.ports[0]);
}

port_ref record_reader::read_own_port(line_cursor& line) {
  const std::uint8_t number = read_port_number(line);
  const topology::node& node = fabric_.node(current_);
  if (number == 0 || number > node.port_count()) {
    reject(line.where(), fmt::format("{} has ports 1 to {}, so there is no port {}",
                                     quote(fabric_.notes(current_).name), node.port_count(), number));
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
  topology::node& node = fabric_.node(current_);
  // A switch's ports have no GUIDs, but a director's export puts a label there.
  if (node.is_switch() && line.rest().starts_with('(')) line.up_to("\"");
  if (!node.is_switch()) node.ports[claim.near.number].guid = read_optional_guid(line, fabric_);
  claim.peer_name = qualified(line.quoted("the peer's name"));
  if (line.rest().starts_with('[')) claim.peer_port = read_port_number(line);
  claim.peer_port_guid = read_optional_guid(line, fabric_);

  rate_options options{fabric_, line.where()};
  while (!line.at_end() && !line.rest().starts_with('#')) {
    const std::string_view word = line.word();
    if (options.read(word)) continue;
    fabric_.warn(line.where(),
                 fmt::format("{} is left out, as it is not a rate such as 4xEDR, or w=, s=, e= or v=", quote(word)));
  }
  take_rate(options, claim);
  if (line.take("#")) read_port_comment(line, claim);
  fabric_.add_claim(claim);
}

/// What an earlier part of the line has said stays.
void record_reader::take_rate(const rate_options& options, link_claim& claim) {
  if (!claim.rate) claim.rate = options.over(directives_.default_rate());
  if (!claim.guessed_rate) claim.guessed_rate = options.guess(directives_.default_rate());
  if (std::uint8_t& lanes = fabric_.notes(current_).ports[claim.near.number].data_lanes; lanes == 0)
    lanes = options.data_lanes();
}

void record_reader::read_port_comment(line_cursor line, link_claim& claim) {
  const auto parts = split_at_quotes(line, fabric_);
  if (topology::node& node = fabric_.node(current_); !node.is_switch()) {
    // The first LID is this port's own. The second, after the peer's description if that is given, is the peer's.
    const std::string_view own = parts ? parts->before : line.rest().substr(0, find_detail(line.rest(), " lid "));
    if (base::starts_with_word(own, "lid")) read_addresses({own, line.where()}, node.ports[claim.near.number]);
  }
  rate_options options{fabric_, line.where()};
  for (line_cursor words{parts ? parts->after : line.rest(), line.where()}; !words.at_end();)
    options.read(words.word());
  take_rate(options, claim);
  if (!is_in_chassis_ || !parts || !claim.peer_name.starts_with("R-") || !guid_in_name(claim.peer_name)) return;
  topology::port peer;
  read_addresses({parts->after, line.where()}, peer);
  routers_[claim.peer_name].push_back({claim, parts->description, peer.lid});
}

void record_reader::add_routers_of_chassis() {
  for (const auto& [name, ports] : routers_) {
    if (fabric_.find(name)) continue;
    const std::size_t count =
        std::ranges::max(ports, {}, [](const router_port& next) { return next.claim.peer_port; }).claim.peer_port + 1U;
    const link_claim& first = ports.front().claim;
    const node_index index = fabric_.add_node({.type = node_type::router,
                                               .guid = guid_in_name(name).value_or(guid{}),
                                               .system_guid = fabric_.node(first.near.node).system_guid,
                                               .description = std::string{ports.front().description},
                                               .ports = std::vector<topology::port>(count)},
                                              {std::string{name}, std::vector<port_notes>(count)}, first.where);
    for (const auto& [claim, description, address] : ports) {
      fabric_.node(index).ports[claim.peer_port].lid = address;
      fabric_.add_claim({.where = claim.where,
                         .near = {index, claim.peer_port},
                         .peer_name = fabric_.keep(fabric_.notes(claim.near.node).name),
                         .peer_port = claim.near.number,
                         .rate = claim.rate});
    }
  }
}

}  // namespace madbind::sim
