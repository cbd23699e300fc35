#include <fmt/ranges.h>

#include <array>
#include <utility>

#include <madbind/inspect/checks.hpp>
#include <madbind/smp/attributes.hpp>
#include <madbind/text.hpp>

#include "tools/cli/json.hpp"
#include "tools/cli/node_names.hpp"
#include "tools/cli/record_text.hpp"
#include "tools/cli/walking.hpp"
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
  if (!found) say_gaps(fabric);
  return found.value();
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

int trace_route(trace_arguments given) {
  const node_names names{std::exchange(given.names, {})};
  inspect::snapshot fabric = walk_or_load(given, inspect::depth::routes, {inspect::aspect::multicast_routes});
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

  constexpr std::array<column, 6> columns{{{"node_guid", "SWITCH GUID"},
                                           {"description", "DESCRIPTION"},
                                           {"lid", "LID"},
                                           {"in_port", "IN"},
                                           {"out_port", "OUT"},
                                           {"adaptive_routing", ""}}};
  const auto row = [&](std::size_t index) -> std::vector<cell> {
    const inspect::route::hop& hop = way.hops[index];
    const inspect::snapshot::node& node = fabric.nodes[hop.node];
    return {shown(node.guid),
            node.description,
            shown(node.ports[0].lid),
            shown(hop.in_port),
            hop.out_port == smp::no_route ? cell{} : shown(hop.out_port),
            hop.may_adapt};
  };
  if (given.json) {
    print_json_array(columns, way.hops.size(), row);
  } else {
    print_text(fmt::format("from {}, LID {}\n", fabric.name_of(way.start), raw(fabric.at(from).lid)));
    if (!way.hops.empty()) print_table(columns, way.hops.size(), row);
    if (way.problem.empty()) print_text(fmt::format("to {}, LID {}\n", fabric.name_of(way.end), raw(to)));
  }
  finish_output();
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
