#include "transport/sim/topology/ports_report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <string>

#include "transport/sim/topology/rate_options.hpp"

namespace madbind::sim {
namespace {

constexpr std::string_view between_descriptions = "' - '";
std::optional<node_type> take_type(line_cursor& line) noexcept {
  if (line.take("SW")) return node_type::switch_node;
  if (line.take("CA")) return node_type::channel_adapter;
  if (line.take("RT")) return node_type::router;
  return std::nullopt;
}

/// Each way in which `both` could be a node's description and then its peer's, as the former.
std::vector<std::string_view> own_descriptions(std::string_view both) {
  std::vector<std::string_view> found;
  for (std::size_t at = both.find(between_descriptions); at != absent; at = both.find(between_descriptions, at + 1)) {
    found.push_back(both.substr(0, at));
  }
  return found;
}

}  // namespace

ports_report::end ports_report::read_end(line_cursor& line) {
  const std::optional<node_type> type = take_type(line);
  if (!type) line.complain("SW, CA or RT");
  // The order of a braced list's elements is that of their evaluation.
  const end found{*type, lid{line.number<std::uint16_t>("a LID")}, line.number<std::uint8_t>("a port number"),
                  guid{line.hex<std::uint64_t>("a GUID")}};
  if (found.number == 0) reject(line.where(), "ports are numbered from 1");
  return found;
}

bool ports_report::read(line_cursor line) {
  if (base::starts_with_word(line.rest(), "DR path ")) return true;  // The progress that -s prints.
  // The other format's "Ca 2" goes on with a name in double quotes.
  line_cursor start = line;
  if (!take_type(start) || !start.at_digit()) return false;
  if (start.word().find('"') != absent || !start.at_digit()) return false;

  entry next{
      .where = line.where(), .near = read_end(line), .far = {}, .rate = {}, .guessed_rate = {}, .descriptions = {}};
  std::string rate{line.word()};
  rate += line.word();
  if (line.take("-")) {
    rate_options options{fabric_, line.where()};
    if (!options.read(rate)) reject(line.where(), fmt::format("expected a rate, but found {}", base::quote(rate)));
    next.rate = options.over({});
    next.guessed_rate = options.guess({});
    next.far = read_end(line);
    line.expect("(");
  }
  const std::string_view text = line.rest();
  const std::size_t close = text.rfind('\'');
  const bool whole =
      text.starts_with('\'') && close != 0 && base::trim(text.substr(close + 1)) == (next.far ? ")" : "");
  if (!whole) line.complain(next.far ? "'DESCRIPTION' - 'PEER' )" : "a description in single quotes");
  next.descriptions = text.substr(1, close - 1);
  entries_.push_back(next);
  return true;
}

void ports_report::finish() const {
  struct seen {
    const entry* first;
    std::uint8_t ports;
    std::vector<std::string_view> descriptions;  ///< Those that fit every line of the node.
    node_index index = no_node;
  };
  std::map<guid, seen> nodes;
  for (const entry& line : entries_) {
    const auto possible = line.far ? own_descriptions(line.descriptions) : std::vector{line.descriptions};
    seen& node = nodes.try_emplace(line.near.guid, seen{&line, 0, possible}).first->second;
    node.ports = std::max(node.ports, line.near.number);
    std::erase_if(node.descriptions,
                  [&possible](std::string_view one) { return std::ranges::count(possible, one) == 0; });
    if (node.descriptions.empty() || node.first->near.type != line.near.type) {
      reject(line.where, fmt::format("the type or description of {:#018x} is missing, or not that on line {}",
                                     raw(line.near.guid), node.first->where.number));
    }
  }
  for (const entry& line : entries_) {
    seen& node = nodes.at(line.near.guid);
    if (node.index == no_node) {
      if (node.descriptions.size() > 1) reject(line.where, "a description has ' - ' in it, so its end cannot be told");
      topology::node made{.type = line.near.type,
                          .guid = line.near.guid,
                          .system_guid = line.near.guid,
                          .description = std::string{node.descriptions.front()}};
      made.ports.resize(node.ports + 1U);
      made.ports[made.is_switch() ? 0 : line.near.number] = {.guid = line.near.guid, .lid = line.near.lid};
      node.index = fabric_.add_node(
          std::move(made), {name_by_guid(line.near.type, line.near.guid), std::vector<port_notes>(node.ports + 1U)},
          line.where);
    }
    if (!line.far) continue;
    fabric_.add_claim({.where = line.where,
                       .near = {node.index, line.near.number},
                       .peer_name = fabric_.keep(name_by_guid(line.far->type, line.far->guid)),
                       .peer_port = line.far->number,
                       .rate = line.rate,
                       .guessed_rate = line.guessed_rate});
  }
}

}  // namespace madbind::sim
