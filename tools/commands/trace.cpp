#include <fmt/ranges.h>

#include <array>
#include <utility>

#include <madbind/inspect/checks.hpp>
#include <madbind/inspect/traffic.hpp>
#include <madbind/smp/attributes.hpp>
#include <madbind/text.hpp>

#include "tools/cli/json.hpp"
#include "tools/cli/node_names.hpp"
#include "tools/cli/record_text.hpp"
#include "tools/cli/walking.hpp"
#include "tools/commands/counters/link_health.hpp"
#include "tools/commands/subcommands.hpp"

namespace madbind::tools {
namespace {

struct trace_arguments : walk_arguments {
  std::string from;
  std::string to;
  bool json = false;
};

inspect::port_ref end_named(const inspect::snapshot& fabric, const std::string& text) {
  const result<inspect::port_ref> found = fabric.find(text);
  if (found) return *found;
  const result<std::vector<inspect::port_ref>> server = inspect::name_index{fabric}.hosts_in(text);
  if (server && server->size() == 1) return server->front();
  say_gaps(fabric);
  if (!server || fabric.nodes[server->front().node].description == text) throw failure{found.error()};
  throw std::runtime_error{fmt::format("{} stands for {} ports; give the description or GUID of one, such as {}",
                                       base::quote(text), server->size(), fabric.name_of(server->front()))};
}

/// A LID need have no owner: where its route ends is then the question.
lid destination_named(const inspect::snapshot& fabric, const std::string& text) {
  const lid given = parse_lid(text).value_or(lid{});
  if (is_unicast(given)) return given;
  const inspect::port_ref port = end_named(fabric, text);
  if (!is_unicast(fabric.at(port).lid))
    throw std::runtime_error{fabric.name_of(port) + " has no LID; is a subnet manager running?"};
  return fabric.at(port).lid;
}

/// With the cable by which it comes to the first switch.
std::vector<inspect::port_ref> exits_of(const inspect::route& way) {
  std::vector<inspect::port_ref> exits{way.start};
  for (const inspect::route::hop& hop : way.hops) {
    if (hop.out_port != smp::no_route) exits.push_back({hop.node, hop.out_port});
  }
  return exits;
}

std::vector<cell> hop_cells(const inspect::snapshot& fabric, const inspect::route& way, std::size_t index,
                            const link_health& health) {
  const inspect::route::hop& hop = way.hops[index];
  const inspect::snapshot::node& node = fabric.nodes[hop.node];
  std::vector<std::uint64_t> slow;
  std::vector<std::uint64_t> with_errors;
  std::vector<std::string> marks;
  for (const auto& [side, number] : {std::pair{"in", hop.in_port}, {"out", hop.out_port}}) {
    const inspect::port_ref port{hop.node, number};
    if (number == smp::no_route || !fabric.at(port).linked()) continue;
    if (health.due_rate(port)) slow.push_back(number);
    if (health.has_errors(port)) with_errors.push_back(number);
    if (const std::string words = health.marks_of(port); !words.empty())
      marks.push_back(fmt::format("{}: {}", side, words));
  }
  return {shown(node.guid),
          node.description,
          shown(node.ports[0].lid),
          shown(hop.in_port),
          hop.out_port == smp::no_route ? cell{} : shown(hop.out_port),
          hop.may_adapt,
          std::move(slow),
          std::move(with_errors),
          way.is_partitioned,
          fmt::format("{}", fmt::join(marks, "; "))};
}

void print_route(const inspect::snapshot& fabric, const inspect::route& way, lid to, const link_health& health,
                 bool json) {
  const std::vector<std::string> remarks = health.remarks(SIZE_MAX);
  const std::array<column, 10> columns{{{"node_guid", "SWITCH GUID"},
                                        {"description", "DESCRIPTION"},
                                        {"lid", "LID"},
                                        {"in_port", "IN"},
                                        {"out_port", "OUT"},
                                        {"adaptive_routing", ""},
                                        {"slow_ports", ""},
                                        {"ports_with_errors", ""},
                                        {"partitioned", ""},
                                        {"", remarks.empty() ? "" : "LINKS"}}};
  const auto row = [&](std::size_t index) { return hop_cells(fabric, way, index, health); };
  if (json) return print_json_array(std::span{columns}.first(columns.size() - 1), way.hops.size(), row);
  print_text(fmt::format("from {}, LID {}\n", fabric.name_of(way.start), raw(fabric.at(way.start).lid)));
  if (!way.hops.empty()) print_table(columns, way.hops.size(), row);
  if (way.problem.empty()) print_text(fmt::format("to {}, LID {}\n", fabric.name_of(way.end), raw(to)));
  for (const std::string& line : remarks) print_text(line + '\n');
}

int trace_route(trace_arguments given) {
  const node_names names{std::exchange(given.names, {})};
  examined_fabric seen{given, true};
  inspect::snapshot& fabric = seen.fabric;
  // A node's own description still finds it after it is renamed.
  for (std::string* end : {&given.from, &given.to}) {
    const result<inspect::port_ref> port = fabric.find(*end);
    if (port && fabric.nodes[port->node].description == *end) *end = names.name_of(fabric.nodes[port->node].guid, *end);
  }
  names.rename(fabric);
  if (!fabric.has(inspect::aspect::routes))
    throw std::runtime_error{given.saved + " has no forwarding tables; give them with --tables"};
  const inspect::port_ref from = end_named(fabric, given.from);
  const lid to = destination_named(fabric, given.to);
  const inspect::route way = trace(fabric, from, to);
  const link_health health = seen.health_of(exits_of(way));
  print_route(fabric, way, to, health, given.json);
  finish_output();
  health.say_unread();
  if (way.is_partitioned) say("the two ends share no partition of which one is a full member, so they cannot talk");
  std::vector<std::string> adaptive;
  for (const inspect::route::hop& hop : way.hops) {
    if (hop.may_adapt) adaptive.push_back(base::quote(fabric.nodes[hop.node].description));
  }
  if (!adaptive.empty())
    say(fmt::format("not checked: adaptive_routing. If {} use it, this is one path of many",
                    fmt::join(adaptive, ", ")));
  if (!way.problem.empty()) {
    say_gaps(fabric);
    say(fmt::format("the route to LID {} fails: {}", raw(to), way.problem));
    return 1;
  }
  // It has arrived at a port with that LID, which is not enough if there are two.
  const result<inspect::port_ref> owner = fabric.find(to_string(to));
  if (!owner) say(owner.error().message());
  return owner ? 0 : 1;
}

}  // namespace

void add_trace(command& top) {
  command own = top.add("trace", "Show the route between two ports, by the switches' forwarding tables",
                        "madbind trace host1 host36\nmadbind trace 1 7 --json");
  auto& given = own.performs<trace_arguments>(trace_route);
  own.text("FROM", "", "A LID, GUID or description", given.from).required();
  own.text("TO", "", "The same", given.to).required();
  own.flag("--json", "Print one array, with an object for each switch", given.json);
  add_saved(own, given);
  add_node_name_map(own, given.names);
  add_walk_options(own, given);
}

}  // namespace madbind::tools
