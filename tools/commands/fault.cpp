#include <fmt/core.h>

#include <span>
#include <vector>

#include "tools/cli/common_options.hpp"
#include "tools/cli/output.hpp"
#include "tools/commands/subcommands.hpp"

namespace madbind::tools {
namespace {

using sim::fabric;

struct fault_arguments {
  std::string node;
  std::uint8_t port = 0;
  std::string other_node;
  std::uint8_t other_port = 0;
  sim::scope packets;
  std::optional<double> probability;
  duration time{};
  bool undetected = false;
  std::string rate;
  std::string spec;
  guid node_guid{};
  lid destination{};
  std::uint16_t trap = 0;
  std::vector<std::uint8_t> details;
  std::string description;
  std::uint32_t peers = 8;
  sim::capacities capacities;
  sim::port_counter counter{};
  std::uint64_t value = 0;
  std::uint32_t depth = 0;

  [[nodiscard]] sim::scope scope() const {
    sim::scope placed = packets;
    placed.node = node;
    placed.port = port;
    return placed;
  }
};

std::string counter_names() {
  std::string names;
  for (std::uint8_t number = 0; !to_string(sim::port_counter{number}).empty(); ++number) {
    names.append(number == 0 ? "" : ", ").append(to_string(sim::port_counter{number}));
  }
  return names;
}

/// One kind of fault, and the arguments that it may have.
class fault_command {
public:
  using job = result<void> (*)(const fabric&, const fault_arguments&);

  fault_command(command& faults, const std::shared_ptr<std::string>& attach, const std::string& name,
                const std::string& help, const std::string& example, job apply)
      : own{faults.add(name, help, fmt::format("madbind fault {} {}", name, example))},
        given{own.performs<fault_arguments>([attach, apply](const fault_arguments& arguments) {
          apply(running_fabric(*attach), arguments).value();
          return 0;
        })} {
    add_attach(own, *attach);
  }

  fault_command& at_node() {
    own.text("NODE", "", "Its name, description or GUID", given.node).required();
    return *this;
  }
  fault_command& at_port() {
    at_node().own.number<std::uint8_t>("PORT", "", "The port's number", given.port).required();
    return *this;
  }
  fault_command& at_port_or_all() {
    at_node().own.number<std::uint8_t>("PORT", "", "The port's number. Without it, all of the node's cables",
                                       given.port, 1);
    return *this;
  }
  fault_command& with_kind(const std::string& a_class, const std::string& a_method) {
    own.number<std::uint8_t, mgmt_class>("--class", "CLASS", "Only in this management class, such as " + a_class,
                                         given.packets.mgmt_class);
    own.number<std::uint16_t, attribute>("--attribute", "N", "Only with this attribute, such as 0x15 for PortInfo",
                                         given.packets.attribute);
    own.number<std::uint8_t, method>("--method", "N", "Only with this method, such as " + a_method,
                                     given.packets.method);
    return *this;
  }
  fault_command& with_scope() {
    const option node = own.text("--node", "NODE", "Only what this node sends, and what is for it", given.node);
    own.number<std::uint8_t>("--port", "PORT",
                             "With --node: only on the link at this port, each time that it is crossed", given.port, 1)
        .needs(node);
    with_kind("0x03 for the SA", "0x02 for Set or 0x81 for GetResp");
    own.number<std::uint32_t>("--skip", "N", "Begin after N packets that match", given.packets.skip);
    own.number<std::uint32_t>("--count", "N", "End after N packets have been hit", given.packets.count, 1);
    return *this;
  }
  fault_command& with_node() {
    own.text("--node", "NODE", "Only at this node. Default: at every node that has no setting of its own", given.node);
    return *this;
  }
  fault_command& with_chance() {
    own.probability("P", "For each packet; 0 ends the fault", given.probability).required();
    return with_scope();
  }
  fault_command& with_time() {
    add_time(own, "TIME", "In ms, or with a unit: s, ms, us or ns; 0 ends the fault", given.time).required();
    return *this;
  }

  command own;
  fault_arguments& given;
};

using adder = std::function<fault_command(const std::string& name, const std::string& help, const std::string& example,
                                          fault_command::job apply)>;
using given = const fault_arguments&;

result<void> add_part(const fabric& on, given a) {
  const result<std::vector<std::string>> warnings = on.add(a.spec);
  if (!warnings) return warnings.error();
  for (const std::string& warning : *warnings) say("warning: " + warning);
  return {};
}

result<void> change_device(const fabric& on, given a) {
  const sim::capacities& wanted = a.capacities;
  if ((wanted.data_lanes | wanted.mtu | wanted.pkeys | wanted.linear_table | wanted.multicast_table) == 0)
    throw usage_error{"give at least one of --vls, --mtu, --pkeys, --linear-table and --multicast-table"};
  return on.set_capacities(a.node, wanted);
}

void add_cable_faults(const adder& add) {
  add("unlink", "Pull a cable, or all of a node's", "leaf1 7", [](const fabric& on, given a) {
    return a.port == 0 ? on.unlink(a.node) : on.unlink(a.node, a.port);
  }).at_port_or_all();
  add("relink", "Put pulled cables back", "leaf1 7", [](const fabric& on, given a) {
    return a.port == 0 ? on.relink(a.node) : on.relink(a.node, a.port);
  }).at_port_or_all();
  fault_command link =
      add("link", "Put a new cable between two free ports", "host5 1 leaf2 3", [](const fabric& on, given a) {
        return on.link(a.node, a.port, a.other_node, a.other_port);
      }).at_port();
  link.own.text("PEER", "", "The node at the other end", link.given.other_node).required();
  link.own.number<std::uint8_t>("PEER_PORT", "", "Its port", link.given.other_port).required();
  fault_command part = add("add", "Have the nodes and cables of a topology join the fabric", "new-rack.topo", add_part);
  part.own.text("SPEC", "", "A topology file, or its lines. It may name nodes that are there", part.given.spec)
      .required();
  fault_command degrade =
      add("degrade", "Have a link train to a lower rate", "leaf1 7 1xSDR", [](const fabric& on, given a) {
        return on.degrade(a.node, a.port, a.rate);
      }).at_port();
  degrade.own.text("RATE", "", "Such as 1xSDR. Without it, the best that the link can do", degrade.given.rate);
}

void add_card_faults(const adder& add) {
  fault_command card = add("guid", "Swap a node's card for one with other GUIDs", "host5 0x0002c90300001230",
                           [](const fabric& on, given a) { return on.set_guid(a.node, a.node_guid); })
                           .at_node();
  card.own
      .checked("GUID", "", "The new node GUID. Those of its ports follow from it", "a GUID, such as 0x0002c90300001230",
               [&into = card.given.node_guid](const std::string& text) {
                 into = guid{base::parse_guid_digits(text).value_or(0)};
                 return into != guid{};
               })
      .required();
  fault_command device =
      add("device", "Swap a node's card for one with other capacities", "leaf1 --vls 2 --mtu 2048", change_device)
          .at_node();
  const auto capacity = [&device](const std::string& name, const std::string& help, std::uint16_t& into) {
    device.own.number<std::uint16_t>(name, "N", help, into, 1);
  };
  sim::capacities& wanted = device.given.capacities;
  capacity("--vls", "Data lanes: 1, 2, 4, 8 or 15", wanted.data_lanes);
  capacity("--mtu", "256, 512, 1024, 2048 or 4096", wanted.mtu);
  capacity("--pkeys", "P_Keys at each port, up to 128", wanted.pkeys);
  capacity("--linear-table", "A switch's unicast entries, up to 49152", wanted.linear_table);
  capacity("--multicast-table", "A switch's multicast entries, up to 16383", wanted.multicast_table);
}

void add_node_faults(const adder& add) {
  add("silence", "Have a node hang, with its links up", "host5", [](const fabric& on, given a) {
    return on.silence(a.node);
  }).at_node();
  add("resume", "Have a silenced node answer again", "host5", [](const fabric& on, given a) {
    return on.resume(a.node);
  }).at_node();
  add("reset", "Turn a node off and on", "spine1", [](const fabric& on, given a) {
    return on.reset(a.node);
  }).at_node();
  fault_command route = add("route", "Overwrite one entry of a switch's forwarding table", "leaf1 12 7",
                            [](const fabric& on, given a) { return on.set_route(a.node, a.destination, a.port); });
  route.own.text("SWITCH", "", "Its name, description or GUID", route.given.node).required();
  route.own.number<std::uint16_t>("LID", "", "The destination", route.given.destination).required();
  route.own.number<std::uint8_t>("PORT", "", "The exit; 255 is none", route.given.port).required();
  add("hide-speeds", "Have a node report no extended speeds unless bit 31 of PortInfo's modifier is set", "leaf1",
      [](const fabric& on, given a) { return on.hide_extended_speeds(a.node); })
      .at_node();
}

bool take_details(std::string text, std::vector<std::uint8_t>& into) {
  std::erase_if(text, [](char letter) { return letter == ' ' || letter == ':'; });
  into.clear();
  for (std::string_view rest = std::string_view{text}.substr(base::has_hex_prefix(text) ? 2 : 0); !rest.empty();
       rest.remove_prefix(2)) {
    const auto byte = rest.size() < 2 ? std::nullopt : base::parse_digits<std::uint8_t>(rest.substr(0, 2), 16);
    if (!byte) return false;
    into.push_back(*byte);
  }
  return !into.empty();
}

void add_events(const adder& add) {
  fault_command trap = add("trap", "Have a node raise a trap", "leaf1 129 --port 7", [](const fabric& on, given a) {
                         return on.raise_trap(a.node, a.trap, a.port, std::as_bytes(std::span{a.details}));
                       }).at_node();
  trap.own.number<std::uint16_t>("NUMBER", "", "128 to 131, 144, 145, or 256 to 259", trap.given.trap).required();
  trap.own.number<std::uint8_t>("--port", "PORT", "The port that it is about. Default: the first", trap.given.port, 1);
  trap.own.checked("--details", "HEX", "The first bytes of its DataDetails, of which the rest are then zero",
                   "pairs of hexadecimal digits, such as 0000:0005:07",
                   [&into = trap.given.details](const std::string& text) { return take_details(text, into); });
  fault_command rename =
      add("rename", "Give a node another description, with the trap that says so", "host5 'gpu5 mlx5_0'",
          [](const fabric& on, given a) { return on.rename(a.node, a.description); })
          .at_node();
  rename.own.text("TEXT", "", "Up to 64 bytes", rename.given.description).required();
  fault_command job = add("job-start", "Have each living host ask the SA for paths, all at once", "--peers 16",
                          [](const fabric& on, given a) { return on.start_job(a.peers); });
  job.own.number<std::uint32_t>("--peers", "N", "The paths that each host asks for. Default: 8", job.given.peers, 1);
}

void add_packet_faults(const adder& add) {
  add("loss", "Drop packets", "0.05 --class 0x03", [](const fabric& on, given a) {
    return on.set_loss(a.probability.value(), a.scope());
  }).with_chance();
  add("duplication", "Deliver packets twice", "0.05", [](const fabric& on, given a) {
    return on.set_duplication(a.probability.value(), a.scope());
  }).with_chance();
  add("reordering", "Hold packets back for up to a millisecond", "0.05", [](const fabric& on, given a) {
    return on.set_reordering(a.probability.value(), a.scope());
  }).with_chance();
  fault_command corruption =
      add("corruption", "Damage packets, so that a port drops them and counts errors", "0.01 --node leaf1 --port 7",
          [](const fabric& on, given a) {
            return a.undetected ? on.set_undetected_corruption(a.probability.value(), a.scope())
                                : on.set_corruption(a.probability.value(), a.scope());
          })
          .with_chance();
  corruption.own.flag("--undetected", "Flip one bit of the MAD, and deliver it", corruption.given.undetected);
  add("delay", "Delay packets, each way", "5ms",
      [](const fabric& on, given a) { return on.set_delay(a.time, a.scope()); })
      .with_time()
      .with_scope();
  add("packet-time", "Have each port take this long to send a packet", "1us", [](const fabric& on, given a) {
    return on.set_packet_time(a.time);
  }).with_time();
}

void add_agent_faults(const adder& add) {
  add("service-time", "Have a device take this long for each SMP or PerfMgt request, one at a time", "255us --method 2",
      [](const fabric& on, given a) {
        return on.set_service_time(a.time, a.node, {a.packets.mgmt_class, a.packets.method, a.packets.attribute});
      })
      .with_time()
      .with_node()
      .with_kind("0x04 for PerfMgt", "0x01 for Get or 0x02 for Set");
  add("relay-time", "Have a switch take this long to pass on each directed-route SMP", "20us",
      [](const fabric& on, given a) { return on.set_relay_time(a.time, a.node); })
      .with_time()
      .with_node();
  fault_command queue = add("smp-queue", "Have a busy device hold only so many SMPs, and drop the rest", "8",
                            [](const fabric& on, given a) { return on.set_smp_queue(a.depth, a.node); })
                            .with_node();
  queue.own.number<std::uint32_t>("N", "", "Those that wait, beside the one that it is working on", queue.given.depth)
      .required();
  fault_command replies =
      add("reply-buffer", "Have an adapter take this long over each reply to an SMP, and hold only so many", "10us 16",
          [](const fabric& on, given a) { return on.set_reply_buffer(a.time, a.depth, a.node); })
          .with_time()
          .with_node();
  replies.own.number<std::uint32_t>("N", "", "Those that wait; the rest are dropped", replies.given.depth).required();

  fault_command counter =
      add("counter", "Set one of a port's performance counters", "leaf1 7 symbol_errors 500",
          [](const fabric& on, given a) { return on.set_counter(a.node, a.port, a.counter, a.value); })
          .at_port();
  counter.own
      .checked("NAME", "", counter_names(), "one of " + counter_names(),
               [&into = counter.given.counter](const std::string& text) {
                 for (into = {}; !to_string(into).empty() && to_string(into) != text;) {
                   into = sim::port_counter{static_cast<std::uint8_t>(raw(into) + 1)};
                 }
                 return !to_string(into).empty();
               })
      .required();
  counter.own.number<std::uint64_t>("VALUE", "", "It goes on counting from there", counter.given.value).required();
}

}  // namespace

void add_fault(command& top) {
  command faults = top.add("fault", "Change a running simulated fabric",
                           "madbind run --sm -- sh -c 'madbind fault unlink leaf1 7; iblinkinfo --down'");
  const auto attach = std::make_shared<std::string>();
  add_attach(faults, *attach);
  const adder add = [&](const std::string& name, const std::string& help, const std::string& example,
                        fault_command::job apply) { return fault_command{faults, attach, name, help, example, apply}; };
  for (const auto group :
       {add_cable_faults, add_card_faults, add_node_faults, add_events, add_packet_faults, add_agent_faults})
    group(add);
  add("heal", "Undo every fault that lasts", "", [](const fabric& on, given) { return on.heal(); });
}

}  // namespace madbind::tools
